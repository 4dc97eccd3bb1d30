"""A small product whose result is known exactly, for trying an atom on a device's tensor cores."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clconv.core.device import Device
from clconv.core.elements import FLOAT32, DType
from clconv.core.job import Operand
from clconv.core.layout import LAYOUTS
from clconv.core.plan import Plan, Pointer
from clconv.schedules.tiled.product import Contraction, TiledProduct
from clconv.schedules.tiled.results import Result
from clconv.schedules.tiled.tensor_cores import TensorCores
from clconv.schedules.tiled.walks import Digit, View, bounds_of

#: More than any tile each way, and terms that go round the stages and end within a step.
_CELLS, _CHANNELS, _FILTERS, _TAPS = 267, 56, 136, 3
#: An integer of 13 bits, and the nearest of 11. Cutting it short would give 4096.
_TOO_LONG, _ROUNDED = 4099, 4100


@dataclass(frozen=True)
class SelfTest:
    """A padded 1-D convolution of small integers. Its image lies along the terms and its filters
    across them, so it takes every instruction that the atom has."""

    atom: TensorCores
    reads_output = False

    @property
    def _dtype(self) -> DType:
        return self.atom.dtype.dtype

    @property
    def inputs(self) -> dict[str, Operand]:
        shapes = {"x": (_CELLS, _CHANNELS), "w": (_TAPS * _CHANNELS, _FILTERS)}
        return {name: Operand(shape, self._dtype) for name, shape in shapes.items()}

    @property
    def outputs(self) -> dict[str, Operand]:
        return {"y": Operand((_CELLS, _FILTERS), FLOAT32)}

    def arrays(self) -> tuple[dict[str, NDArray[Any]], NDArray[Any]]:
        """The inputs, and the result that they must give."""
        rng = np.random.default_rng(0)
        x, w = (rng.integers(-8, 9, operand.shape) for operand in self.inputs.values())
        given = {"x": x.astype(self._dtype), "w": w.astype(self._dtype)}
        if self.atom.rounds:
            given["x"][0, 0], x[0, 0] = _TOO_LONG, _ROUNDED
        padded = np.pad(x, ((1, 1), (0, 0)))
        return given, np.hstack([padded[tap : tap + _CELLS] for tap in range(_TAPS)]) @ w

    def plan(self, device: Device) -> Plan:
        image = LAYOUTS["channels_last"].tensor(1, _CHANNELS, (_CELLS,))
        bounds = bounds_of(image, [(0, 0), (0, 0), (-1, _CELLS)])
        x, w = (Pointer(name, self._dtype) for name in self.inputs)
        terms = Digit(_CHANNELS, 1), bounds.digit(2, _TAPS, 1)
        windows = View(
            x, (bounds.digit(2, _CELLS, 1),), terms, (0, 0), bounds.place((0, 0, -1)), bounds
        )
        filters = View(w, (Digit(_FILTERS, 1),), (Digit(_TAPS * _CHANNELS, _FILTERS),))
        y = View(Pointer("y", FLOAT32), (Digit(_CELLS, _FILTERS),), filters.rows)
        contraction = Contraction(windows, filters, Result(y, x), (1, 1))
        return TiledProduct(contraction, self.atom, device).plan(f"self-test/{self.atom.name}")
