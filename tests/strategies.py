"""Hypothesis strategies for convolution problems."""

from types import SimpleNamespace

import numpy as np
from hypothesis import strategies as st

from clconv import reference
from clconv.core.elements import float_limits
from clconv.core.layout import LAYOUTS
from clconv.core.window import PADDING_MODES


@st.composite
def problems(draw, dtypes=("float32",), modes=PADDING_MODES, stride=3, taps=(1, 2, 3), pad=5):
    """x, w, dy and the options of a small convolution."""
    rank = draw(st.integers(1, 3))

    def axes(elements):
        return tuple(draw(st.lists(elements, min_size=rank, max_size=rank)))

    layout, groups = LAYOUTS[draw(st.sampled_from(sorted(LAYOUTS)))], draw(st.integers(1, 3))
    window, dilation = axes(st.sampled_from(taps)), axes(st.integers(1, 2))
    spare = axes(st.integers(0, (40, 12, 5)[rank - 1]))
    size = tuple((k - 1) * e + 1 + more for k, e, more in zip(window, dilation, spare))
    options = {
        "stride": axes(st.integers(1, stride)),
        "padding": axes(st.tuples(st.integers(0, pad), st.integers(0, pad))),
        "dilation": dilation,
        "groups": groups,
        "flip": draw(st.booleans()),
        "padding_mode": draw(st.sampled_from(modes)),
        "layout": layout.name,
    }
    batch, depth, width = (draw(st.integers(1, most)) for most in (3, 5, 18))
    rng, dtype = np.random.default_rng(draw(st.integers(0, 99))), draw(st.sampled_from(dtypes))
    x = rng.standard_normal(layout.join(batch, depth * groups, size)).astype(dtype)
    w = rng.standard_normal(layout.join(width * groups, depth, window)).astype(dtype)
    dy = rng.standard_normal(reference.conv(x, w, **options).shape).astype(dtype)
    return SimpleNamespace(x=x, w=w, dy=dy, options=options)


REAL_DATA = (
    "mask", "flat blocks", "offset", "fill", "masked fill", "sparse NaN", "infinity", "decay",
    "tiny",
)  # fmt: skip


def realistic(noise, kind, seed):
    """Normal values, changed to look like one kind of real data."""
    rng, kinds = np.random.default_rng(seed), float_limits(noise.dtype)
    values, fill = noise.astype(np.float64), min(1e20, float(kinds.max) / 1000)

    def block():
        """Whole on some axes, as a mask is across channels."""
        ends = [sorted(rng.integers(0, n + 1, 2)) if n > 3 else (0, n) for n in noise.shape]
        return tuple(slice(a, b + 1) if rng.random() < 0.7 else slice(None) for a, b in ends)

    def scatter(choices):
        cells = rng.integers(0, values.size, 1 + values.size // 20000)
        values.flat[cells] = rng.choice(choices, cells.size)

    if kind in ("mask", "masked fill"):
        inside = np.zeros(noise.shape, bool)
        inside[block()] = True
        values *= inside
    if kind in ("fill", "masked fill"):
        scatter([fill, -fill / 1e3, 1e4 if kinds.bits > 16 else 50])
    if kind == "flat blocks":
        for level in (0, 255, -3):
            values[block()] = level
    elif kind == "offset":
        values[block()] += 1000 if kinds.bits > 16 else 20
    elif kind == "sparse NaN":
        scatter([np.nan])
    elif kind == "infinity":
        scatter([np.inf, -np.inf])
    elif kind == "decay":
        # As probabilities do, and their gradients.
        values *= np.exp(-3.0 * (np.indices(noise.shape).sum(0) % 9))
    elif kind == "tiny":
        values *= float(kinds.smallest_normal) ** 0.6
    return values.astype(noise.dtype)
