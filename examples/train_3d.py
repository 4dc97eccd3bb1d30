"""Trains a small 3-D network with the gradient functions, on the device and with no framework.

    python examples/train_3d.py

Each volume is noise with a rod along one of its three axes; the network learns which.
"""

import sys

import numpy as np

import clconv

SIDE, CLASSES, BATCH, STEPS = 8, 3, 32, 100
FILTERS = [(8, 1, 3, 3, 3), (16, 8, 3, 3, 3), (CLASSES, 16, 1, 1, 1)]
RATE, MOMENTUM = 0.01, 0.9


def volumes(rng, count):
    x = rng.standard_normal((count, 1, SIDE, SIDE, SIDE), "float32")
    labels = rng.integers(CLASSES, size=count)
    for volume, axis in zip(x, labels):
        i, j = rng.integers(1, SIDE - 2, 2)
        np.moveaxis(volume[0], axis, 0)[:, i : i + 2, j : j + 2] += 2
    return x, labels


class Network:
    """conv, ReLU, max pool; conv, ReLU, global maximum; and a 1 x 1 x 1 conv to the scores."""

    def __init__(self, rng, context):
        self.parameters = []
        for shape in FILTERS:
            w = rng.standard_normal(shape, "float32") * float(1 / np.prod(shape[1:])) ** 0.5
            self.parameters += [context.array(w), context.zeros(shape[0], "float32")]

    def forward(self, x):
        w1, b1, w2, b2, w3, b3 = self.parameters
        first = clconv.conv(x, w1, b1, padding=1, activation="relu")
        pooled = clconv.max_pool(first, 2)
        second = clconv.conv(pooled, w2, b2, padding=1, activation="relu")
        features = clconv.max_pool(second, second.shape[2:])
        self.saved = x, first, pooled, second, features
        return clconv.conv(features, w3, b3)

    def backward(self, d_scores):
        """The gradients, in the order of `parameters`."""
        w1, _, w2, _, w3, _ = self.parameters
        x, first, pooled, second, features = self.saved
        d_features = clconv.conv_grad_input(d_scores, w3, features.shape)
        d_second = clconv.max_pool_grad(second, d_features, second.shape[2:]) * (second > 0)
        d_pooled = clconv.conv_grad_input(d_second, w2, pooled.shape, padding=1)
        d_first = clconv.max_pool_grad(first, d_pooled, 2) * (first > 0)
        for source, dy, w in ((x, d_first, w1), (pooled, d_second, w2), (features, d_scores, w3)):
            yield clconv.conv_grad_weight(source, dy, w.shape, padding="same")
            yield clconv.conv_grad_bias(dy, w.shape)


def cross_entropy(scores, labels):
    """The mean loss, and its gradient for the scores."""
    odds = np.exp(scores - scores.max(1, keepdims=True)).reshape(-1, CLASSES)
    odds /= odds.sum(1, keepdims=True)
    truth = np.eye(CLASSES, dtype="float32")[labels]
    return -np.log(odds[truth > 0]).mean(), ((odds - truth) / len(labels)).reshape(scores.shape)


def main():
    rng, context = np.random.default_rng(0), clconv.get_default_context()
    network = Network(rng, context)
    velocities = [context.zeros(p.shape, p.dtype) for p in network.parameters]
    for step in range(STEPS):
        x, labels = volumes(rng, BATCH)
        loss, d_scores = cross_entropy(np.asarray(network.forward(context.array(x))), labels)
        gradients = list(network.backward(context.array(d_scores)))
        for parameter, velocity, gradient in zip(network.parameters, velocities, gradients):
            velocity *= MOMENTUM
            velocity += gradient
            parameter -= RATE * velocity
        if step % 25 == 0:
            print(f"step {step:3}  loss {loss:.3f}")

    x, labels = volumes(rng, 8 * BATCH)
    guesses = np.asarray(network.forward(context.array(x))).argmax(1).ravel()
    accuracy = (guesses == labels).mean()
    print(f"{accuracy:.1%} of {len(labels)} new volumes are right; chance is {1 / CLASSES:.1%}")
    if accuracy < 0.9:
        sys.exit("wrong: the network did not learn")


if __name__ == "__main__":
    main()
