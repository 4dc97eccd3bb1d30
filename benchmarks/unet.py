"""A 3-D U-Net in PyTorch beside its conversion, in inference and training, as a Markdown table.

python benchmarks/unet.py [--tiny]
"""

import argparse
import copy
from functools import partial

import torch
from comparing import medians, verified
from torch import nn

import clconv
import clconv.torch

FORMATS = {"contiguous": torch.contiguous_format, "channels_last_3d": torch.channels_last_3d}


class UNet(nn.Module):
    """Two 3^3 convolutions at each of three levels, down and up again."""

    def __init__(self, widths, activation, pool):
        super().__init__()

        def block(channels, filters):
            first, second = (nn.Conv3d(n, filters, 3, padding=1) for n in (channels, filters))
            return nn.Sequential(first, activation(), second, activation())

        rising = widths[-2::-1]
        self.down = nn.ModuleList(map(block, (1, *widths), widths))
        self.pool = pool(2)
        self.enlarge = nn.ModuleList(nn.ConvTranspose3d(2 * n, n, 2, stride=2) for n in rising)
        self.up = nn.ModuleList(block(2 * n, n) for n in rising)
        self.head = nn.Conv3d(widths[0], 2, 1)

    def forward(self, x):
        skips = []
        for block in self.down:
            x = block(self.pool(x) if skips else x)
            skips.append(x)
        for enlarge, block, skip in zip(self.enlarge, self.up, skips[-2::-1]):
            x = block(torch.cat([skip, enlarge(x)], 1))
        return self.head(x)


def pair(widths, activation, pool, memory_format):
    original = UNet(widths, activation, pool).to(memory_format=memory_format)
    return original, clconv.torch.convert(copy.deepcopy(original))


@torch.no_grad()
def infer(model, x):
    return model(x).numpy()


def gradients(model, x, labels):
    model.zero_grad()
    nn.functional.cross_entropy(model(x), labels).backward()
    return {name: parameter.grad.numpy() for name, parameter in model.named_parameters()}


def train(model, optimizer, x, labels):
    gradients(model, x, labels)
    optimizer.step()


def gradient_error(widths, memory_format, x, labels):
    """On a smooth network, since ReLU and max amplify any rounding, and against float64, since
    PyTorch's own sums over a volume round too."""
    original, converted = pair(widths, nn.SiLU, nn.AvgPool3d, memory_format)
    got, want = gradients(converted, x, labels), gradients(original.double(), x.double(), labels)
    return max(verified(f"the gradient of {name}", got[name], want[name], 1e-4) for name in want)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--format", choices=FORMATS, action="append", help="by default, both")
    parser.add_argument("--tiny", action="store_true", help="only check that the script works")
    options = parser.parse_args()
    widths, side = ((4, 8, 16), 8) if options.tiny else ((32, 64, 128), 64)
    torch.manual_seed(0)
    volume = torch.randn(1, 1, side, side, side)
    labels = (volume[:, 0] > 0.5).long()
    print(f"{side}^3, {widths} channels, float32, on {clconv.get_default_context().device.name}\n")
    print("| Format | Work | PyTorch, ms | clconv, ms | Speed-up | Error |\n" + "|---" * 6 + "|")
    for name in options.format or FORMATS:
        x = volume.to(memory_format=FORMATS[name])
        models = pair(widths, partial(nn.ReLU, inplace=True), nn.MaxPool3d, FORMATS[name])
        inference = [partial(infer, model, x) for model in models]
        steps = [
            partial(train, m, torch.optim.SGD(m.parameters(), 1e-3), x, labels) for m in models
        ]
        errors = (
            verified("the output", inference[1](), inference[0](), 1e-4),
            gradient_error(widths, FORMATS[name], x, labels),
        )
        for work, runners, error in zip(("inference", "training step"), (inference, steps), errors):
            medians(*runners, repeats=1)
            slow, fast = medians(*runners, options.repeats)
            times = f"{1e3 * slow:.0f} | {1e3 * fast:.0f} | {slow / fast:.2f}x"
            print(f"| {name} | {work} | {times} | {error:.0e} |")


if __name__ == "__main__":
    main()
