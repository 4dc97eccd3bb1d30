"""Labels a photograph with a pretrained ResNet-18, using clconv alone.

    pip install huggingface_hub safetensors pillow scikit-image
    python examples/resnet18.py [photograph]

The weights are timm's resnet18.a1_in1k (Wightman, Touvron and Jegou, arXiv:2110.00476). The
default photograph is scikit-image's Chelsea the cat, by Stefan van der Walt, under CC0.
One image goes to the device and 1,000 scores come back; everything between stays there.
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from safetensors.numpy import load_file

import clconv

MODEL = "timm/resnet18.a1_in1k"
#: timm's files do not name the ImageNet classes; this model's do, in the same order.
NAMES_FROM = "microsoft/resnet-50"
#: Tabby, tiger cat, Persian, Siamese and Egyptian cat.
CATS = range(281, 286)
LAYOUT = "channels_last"


class ResNet18:
    def __init__(self, weights, context):
        self.weights, self.context = weights, context
        self.stem = self.layer("conv1", "bn1", stride=2, activation="relu")
        self.blocks = [self.block(f"layer{stage}.{i}") for stage in range(1, 5) for i in range(2)]
        self.classifier = context.array(weights["fc.weight"].T), context.array(weights["fc.bias"])

    def layer(self, conv, norm, **options):
        """A convolution, with the batch normalisation after it folded into its filters."""
        gain, shift, mean, variance = (
            self.weights[f"{norm}.{name}"]
            for name in ("weight", "bias", "running_mean", "running_var")
        )
        scale = gain / np.sqrt(variance + 1e-5)
        filters = self.weights[f"{conv}.weight"].transpose(0, 2, 3, 1) * scale[:, None, None, None]
        w, bias = self.context.array(filters), self.context.array(shift - mean * scale)
        return clconv.Convolution(w, bias, padding="half", layout=LAYOUT, **options)

    def block(self, name):
        shrinks = f"{name}.downsample.0.weight" in self.weights
        return (
            self.layer(f"{name}.conv1", f"{name}.bn1", stride=1 + shrinks, activation="relu"),
            self.layer(f"{name}.conv2", f"{name}.bn2"),
            self.layer(f"{name}.downsample.0", f"{name}.downsample.1", stride=2)
            if shrinks
            else lambda x: x,
        )

    def __call__(self, images):
        x = clconv.max_pool(self.stem(images), 3, stride=2, padding=1, layout=LAYOUT)
        for first, second, shortcut in self.blocks:
            x = np.maximum(second(first(x)) + shortcut(x), 0)
        features = clconv.avg_pool(x, x.shape[1:3], layout=LAYOUT).reshape(len(x), -1)
        w, bias = self.classifier
        return clconv.gemm(features, w) + bias


def configuration(model):
    return json.loads(Path(hf_hub_download(model, "config.json")).read_text())


def prepared(photograph, recipe):
    """A batch of one image, cropped and scaled as in the model's training."""
    side = recipe["input_size"][-1]
    bleed = (1 - recipe["crop_pct"]) / 2
    square = ImageOps.fit(photograph.convert("RGB"), (side, side), Image.Resampling.BICUBIC, bleed)
    return ((np.asarray(square) / 255 - recipe["mean"]) / recipe["std"]).astype("float32")[None]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photograph", nargs="?", type=Path, help="by default, a cat")
    path = parser.parse_args().photograph
    if path is None:
        from skimage.data import chelsea

        photograph = Image.fromarray(chelsea())
    else:
        photograph = ImageOps.exif_transpose(Image.open(path))

    context = clconv.get_default_context()
    network = ResNet18(load_file(hf_hub_download(MODEL, "model.safetensors")), context)
    images = context.array(prepared(photograph, configuration(MODEL)["pretrained_cfg"]))
    (scores,) = np.asarray(network(images))

    odds = np.exp(scores - scores.max())
    odds /= odds.sum()
    names = configuration(NAMES_FROM)["id2label"]
    for index in np.argsort(-odds)[:5]:
        print(f"{odds[index]:6.1%}  {names[str(index)]}")
    if path is None and not odds[CATS].sum() > 0.8:
        sys.exit("wrong: the photograph is of a cat")


if __name__ == "__main__":
    main()
