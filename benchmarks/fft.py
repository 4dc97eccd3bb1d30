"""clconv.signal beside SciPy and scikit-image, host array to host array, as Markdown tables.

pip install scikit-image scipy
python benchmarks/fft.py [peers] [methods] [growth] [--scale 0.8] [--tiny]
"""

import argparse
from functools import partial

import numpy as np
import scipy.fft
import scipy.signal
import skimage.restoration
from comparing import PAUSE, medians, verified

import clconv
from clconv import signal
from clconv.bench.timing import alternate
from clconv.signal.layer import Layer, Pairing
from clconv.tuning.choice import best_plans

#: The shapes of an image and of a filter.
CASES = (
    ((127, 251, 259), (31, 15, 15)),
    ((3001, 2999), (81, 81)),
    ((6_000_011,), (3001,)),
)
DECONVOLVED, ITERATIONS = ((48, 128, 128), (31, 63, 63)), 10
SWEPT, SIDES = (97, 131, 127), (3, 5, 7, 9, 11, 15, 21, 31, 63)
#: Past this side the direct sum takes seconds, and is timed once.
SLOW_SIDE = 21


def named(*shapes):
    return " with ".join(" x ".join(f"{n:,}" for n in shape) for shape in shapes)


def peers(noise, repeats):
    """SciPy's transforms get all the cores. Errors are against its float64, in the largest cell."""
    print("| Call | Shapes | Peer, ms | clconv, ms | Speed-up | Error | The peer's |")
    print("|---|---|---|---|---|---|---|")
    rows = [
        (scipy.signal.fftconvolve, signal.fftconvolve, noise(*shapes), {"mode": "same"}, 2e-6)
        for shapes in CASES
    ]
    rows.append((scipy.signal.oaconvolve, signal.oaconvolve, *rows[-1][2:]))
    image, psf = map(np.square, noise(*DECONVOLVED))
    functions = skimage.restoration.richardson_lucy, signal.richardson_lucy
    rows.append(
        (*functions, (image, psf / psf.sum()), {"num_iter": ITERATIONS, "clip": False}, 1e-4)
    )
    for theirs, own, arrays, options, tolerance in rows:
        peer, ours = (partial(function, *arrays, **options) for function in (theirs, own))
        with scipy.fft.set_workers(-1):
            want = theirs(*(one.astype(float) for one in arrays), **options)
            errors = [verified(own.__name__, call(), want, tolerance) for call in (ours, peer)]
            slow, fast = medians(peer, ours, repeats)
        figures = f"{1e3 * slow:.0f} | {1e3 * fast:.1f} | {slow / fast:.1f}x"
        shapes = named(*(one.shape for one in arrays))
        print(f"| `{own.__name__}` | {shapes} | {figures} | {errors[0]:.0e} | {errors[1]:.0e} |")


def methods(noise, repeats):
    print(
        "| Shapes | direct, ms | fft, ms | auto, ms | auto over the better |\n|---|---|---|---|---|"
    )
    for side in SIDES:
        image, weights = noise(SWEPT, (side,) * 3)
        calls = {
            method: partial(signal.convolve, image, weights, "same", method)
            for method in ("direct", "fft", "auto")
        }
        verified(f"a side of {side}", calls["fft"](), calls["direct"](), 1e-4)
        time = partial(alternate, seconds=0, pause=PAUSE / 10)
        times = time({"direct": calls.pop("direct")}, runs=1) if side > SLOW_SIDE else {}
        times.update(time(calls, runs=repeats))
        figures = " | ".join(f"{1e3 * seconds:.1f}" for seconds in times.values())
        loss = times["auto"] / min(times["direct"], times["fft"])
        print(f"| {named(image.shape, weights.shape)} | {figures} | {loss:.2f} |")


def growth(noise, repeats):
    print("| Shapes | ms | Scratch, MB |\n|---|---|---|")
    (depth, *rest), taps = CASES[0]
    for factor in (1, 10):
        image, weights = noise((depth * factor, *rest), taps)
        call = partial(signal.fftconvolve, image, weights, "same")
        call()
        seconds = alternate({"": call}, seconds=0, runs=repeats)[""]
        layer = Layer(Pairing.of(image.shape, weights.shape, "same", (0, 1, 2)))
        plans = best_plans(layer.job("fft", image.dtype), clconv.get_default_context().device)
        scratch = sum(next(plans).workspace)
        print(
            f"| {named(image.shape, weights.shape)} | {1e3 * seconds:.0f} | {scratch / 1e6:.1f} |"
        )


def main():
    tables = {table.__name__: table for table in (peers, methods, growth)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", metavar=" | ".join(tables))
    parser.add_argument("--scale", type=float, default=1, help="times each length of each image")
    parser.add_argument("--repeats", type=int, default=11)
    parser.add_argument("--tiny", action="store_true", help="only check that the script works")
    options, rng = parser.parse_args(), np.random.default_rng(0)

    def noise(image, taps):
        scales = (0.1, 0.15) if options.tiny else (options.scale, 1)
        shapes = ([max(round(n * by), 2) for n in one] for one, by in zip((image, taps), scales))
        return [rng.standard_normal(shape, "float32") for shape in shapes]

    print(f"on {clconv.get_default_context().device.name}")
    for name in options.tables or tables:
        print()
        tables[name](noise, options.repeats)


if __name__ == "__main__":
    main()
