"""From a fused graph to steps, each a job on places in memory."""

from collections.abc import Mapping
from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np

from clconv.core.device import Device
from clconv.core.elements import DType, is_float, sum_type
from clconv.core.epilogue import ACTIVATIONS, Epilogue
from clconv.core.expression import Expression
from clconv.core.formula import OPERATIONS, Formula, Term
from clconv.core.job import Job
from clconv.core.layout import LAYOUTS, Embedding
from clconv.core.options import Shape
from clconv.families.conv.job import ConvProblem, conv_job
from clconv.families.elementwise.formula import FormulaJob
from clconv.families.elementwise.map import MapJob, Strided
from clconv.families.gemm.job import GemmJob
from clconv.families.norm.job import Grouping, StatisticsJob
from clconv.families.norm.layer_job import LayerNormJob
from clconv.families.pool.job import PoolJob
from clconv.families.reduce.job import ReduceJob
from clconv.families.resample.job import ResampleJob
from clconv.families.softmax.job import SoftmaxJob
from clconv.graph import nodes
from clconv.graph.nodes import Node, in_order
from clconv.graph.places import Block, Place, c_order, channels_last, parts_of
from clconv.graph.placing import FEW_CHANNELS, homes

_COPY = Expression(Formula((Term("copy", ("source0",)),)))
_FIRST, _LAST = LAYOUTS["channels_first"], LAYOUTS["channels_last"]


class Step(NamedTuple):
    #: What it does, with all that was fused into it.
    text: str
    #: Those of the node that it serves.
    name: str
    shape: Shape
    job: Job
    #: By the names of the job's operands.
    places: Mapping[str, Place]

    @property
    def blocks(self) -> list[Block]:
        return [place.block for place in self.places.values()]


def steps_of(outputs: list[tuple[Node, Place]], device: Device) -> list[Step]:
    """An input's block is the call's operand of its name."""
    order = in_order(node for node, _ in outputs)
    writer = _Writer(order, homes(order, outputs, device), device)
    for node in order:
        writer.add(node)
    for node, place in outputs:
        writer.move(node, place)
    return writer.steps


class _Writer:
    def __init__(self, order: list[Node], homes: dict[Node, Place], device: Device) -> None:
        self.steps: list[Step] = []
        self._places, self._device = homes, device
        self._copies: dict[tuple[Node, Shape, DType], Place] = {}
        #: The statistics that the step which writes a node can take of it.
        self._taken = {
            node.inputs[0]: node
            for node in order
            if isinstance(node.op, nodes.Statistics) and _takes_statistics(node.inputs[0], homes)
        }

    def add(self, node: Node) -> None:
        op = node.op
        if isinstance(op, nodes.Input):
            self._places[node] = Place.new(node.shape, node.dtype, c_order(node.ndim), op.name)
        elif isinstance(op, nodes.View):
            (x,) = node.inputs
            view = self._place(x).viewed(node) or self._dense(x, c_order(x.ndim)).viewed(node)
            assert view
            self._places[node] = view
        elif isinstance(op, nodes.Concat):
            for one, part in zip(node.inputs, parts_of(node, op.axis, self._places[node])):
                self.move(one, part)
        elif isinstance(op, nodes.Apply):
            places = [self._operand(one, node.dtype, op.expression) for one in node.inputs]
            self._apply(node, op.expression, self._places[node], places, self._taken.get(node))
        elif isinstance(op, nodes.Conv):
            self._conv(node, op)
        elif isinstance(op, nodes.Pool):
            self._pool(node, op)
        elif isinstance(op, nodes.Statistics):
            self._statistics(node)
        elif isinstance(op, nodes.MatMul):
            self._matmul(node)
        elif isinstance(op, nodes.Reduce):
            self._reduce(node, op)
        elif not isinstance(op, nodes.Constant):
            self._strided(node, op)

    def move(self, node: Node, target: Place) -> None:
        """Copies a node to `target`, unless it was written there."""
        if node.size and (source := self._place(node, target.dtype)) != target:
            self._apply(node, _COPY, target, [source])

    def _step(self, text: str, node: Node, job: Job, **places: Place) -> None:
        self.steps.append(Step(text, node.name, node.shape, job, places))

    def _place(self, node: Node, constant_type: DType | None = None) -> Place:
        if isinstance(node.op, nodes.Constant):
            return self._dense(node, c_order(node.ndim), constant_type)
        return self._places[node]

    def _dense(self, node: Node, order: Shape, dtype: DType | None = None) -> Place:
        """The node where a kernel that takes no pitches can read it: its own place, or a copy."""
        dtype, own = node.dtype if dtype is None else dtype, self._places.get(node)
        if own and own.dtype == dtype and own.is_dense(order) and self._is_aligned(own):
            return own
        if (node, order, dtype) not in self._copies:
            self._copies[node, order, dtype] = copy = Place.new(node.shape, dtype, order)
            if isinstance(node.op, nodes.Constant):
                with np.errstate(over="ignore"):
                    copy.block.values = np.require(
                        node.op.array.transpose(order), dtype, ["C", "A"]
                    )
            else:
                self.move(node, copy)
        return self._copies[node, order, dtype]

    def _like(self, node: Node, other: Place) -> Place:
        """The node with the pitches of `other`: its own place, or a copy."""
        place = self._places.get(node)
        if not (place and place.pitches == other.pitches and self._is_aligned(place)):
            self.move(node, place := other.twin())
        return place

    def _is_aligned(self, place: Place) -> bool:
        return place.start % self._device.alignment == 0

    def _images(self, node: Node, dtype: DType) -> tuple[Place, Embedding]:
        """With channels last."""
        place = self._places.get(node)
        if not (place and place.dtype == dtype and place.embedding and self._is_aligned(place)):
            place = self._dense(node, channels_last(node.ndim), dtype)
        return place, _embedding(place)

    def _operand(self, node: Node, dtype: DType, expression: Expression) -> Place:
        """A source of a formula whose result has `dtype`."""
        if is_float(dtype) and (is_float(node.dtype) or isinstance(node.op, nodes.Constant)):
            return self._place(node, sum_type(dtype))
        if expression == _COPY or node.dtype == dtype:
            return self._place(node)
        return self._dense(node, c_order(node.ndim), sum_type(dtype) if is_float(dtype) else dtype)

    def _apply(
        self,
        node: Node,
        expression: Expression,
        target: Place,
        sources: list[Place],
        statistics: Node | None = None,
    ) -> None:
        sources = [one.broadcast(target.shape) for one in sources]
        to, *read = (Strided(one.dtype, one.pitches) for one in (target, *sources))
        job: Job
        if all(is_float(one.dtype) for one in (to, *read)):
            taken = _statistics_job(statistics, target) if statistics else None
            job = FormulaJob(expression, target.shape, to, tuple(read), taken)
        else:
            text = OPERATIONS[expression.formula.terms[0].operation].whole_text
            job = MapJob(text, read[0].dtype, target.shape, to, tuple(read))
        places = dict(zip(job.inputs, sources))
        places |= {"statistics": self._places[statistics]} if statistics else {}
        text = f"{expression.formula}{' + statistics' * bool(statistics)}"
        self._step(text, node, job, target=target, **places)

    def _conv(self, node: Node, op: nodes.Conv) -> None:
        x, w, *rest = node.inputs
        dtype, target, own = node.dtype, self._places[node], self._places.get(x)
        is_planar = own and own.dtype == dtype and own.is_dense(c_order(x.ndim))
        if own and is_planar and x.shape[1] <= FEW_CHANNELS and self._is_aligned(own):
            source = own
        else:
            source, _ = self._images(x, dtype)
        # A transposed convolution is the input gradient of a problem that goes the other way.
        way = -1 if op.transposed else 1
        places = dict(zip("xy"[::way], (source, target)))
        # As the model has them, so that a CPU needs no second copy.
        places["w"] = self._dense(w, c_order(w.ndim), dtype)
        if op.has_bias:
            places["bias"] = self._dense(rest[0], c_order(1), dtype)
        if op.has_residual:
            places["residual"] = self._like(rest[-1], target)
        problem = ConvProblem(
            x.shape[0], places["x"].shape[1], places["y"].shape[1], op.groups, op.window, _FIRST,
            dtype, False, op.padding_mode, (_embedding(places["x"]), _embedding(places["y"])),
        )  # fmt: skip
        is_fixed = all(isinstance(one.op, nodes.Constant) for one in (w, *rest[: op.has_bias]))
        kind = "grad_input" if op.transposed else "forward"
        job = conv_job(problem, kind, "auto", _epilogue(op), keeps_filters=is_fixed)
        job = replace(job, is_frugal=is_fixed and self._device.schedule == "vector")
        if taken := self._taken.get(node):
            job = replace(job, grouping=_statistics_job(taken, target).grouping)
            places["statistics"] = self._places[taken]
        fused: list[str] = [name for name in ("bias", "residual") if name in places]
        fused += [str(op.activation.formula)] if op.activation else []
        name = f"{'conv_transpose' if op.transposed else 'conv'} {_sides(op.window.taps)}"
        self._step(" + ".join([name, *fused, *["statistics"] * bool(taken)]), node, job, **places)

    def _pool(self, node: Node, op: nodes.Pool) -> None:
        (images, channels, *_), (x, lies) = node.shape, self._images(node.inputs[0], node.dtype)
        job = PoolJob(
            op.kind, images, channels, op.window, _LAST, node.dtype,
            count_include_pad=op.count_include_pad, gap=lies.channels - channels,
        )  # fmt: skip
        self._step(f"{op.kind}_pool {_sides(op.window.taps)}", node, job, x=x, y=self._places[node])

    def _statistics(self, node: Node) -> None:
        (x,) = node.inputs
        if self._taken.get(x) is not node:
            source, _ = self._images(x, x.dtype)
            job = _statistics_job(node, source)
            self._step("statistics", x, job, source=source, statistics=self._places[node])

    def _matmul(self, node: Node) -> None:
        (a, a_swapped), (b, b_swapped) = (self._matrices(one, node.dtype) for one in node.inputs)
        a_shape = a.shape
        if len(b.shape) == 2 and not a_swapped and a.shape[-1]:
            # One tall product shares its second factor among all the rows.
            a_shape = (node.size // node.shape[-1], a.shape[-1])
        job = GemmJob(a_shape, b.shape, a_swapped, b_swapped, node.dtype, reads_output=False)
        self._step("matmul", node, job, a=a, b=b, c=self._places[node])

    def _matrices(self, node: Node, dtype: DType) -> tuple[Place, bool]:
        """Dense, and whether by columns."""
        *batch, rows, columns = by_rows = c_order(node.ndim)
        own, by_columns = self._places.get(node), (*batch, columns, rows)
        swapped = bool(own and own.is_dense(by_columns) and not own.is_dense(by_rows))
        return self._dense(node, by_columns if swapped else by_rows, dtype), swapped

    def _reduce(self, node: Node, op: nodes.Reduce) -> None:
        source, target = self._place(node.inputs[0]), self._places[node]
        job = ReduceJob("sum", source.shape, source.pitches, op.axes, source.dtype, source.dtype)
        if op.kind in ("sum", "mean"):
            job = replace(job, dtype=node.dtype, divisor=job.terms if op.kind == "mean" else 1)
        else:
            finds = op.kind.startswith("arg")
            fold = "max" if op.kind.endswith("max") else "min"
            job = replace(job, fold=fold, values=not finds, places=finds)  # type: ignore[arg-type]
        self._step(op.kind, node, job, source=source, **dict.fromkeys(job.outputs, target))

    def _strided(self, node: Node, op: nodes.Softmax | nodes.LayerNorm | nodes.Resample) -> None:
        """The jobs that take the pitches of one source and one target."""
        source, target = self._place(node.inputs[0], node.dtype), self._places[node]
        lie = (source.pitches, target.pitches, node.dtype)
        places = {"source": source, "target": target}
        if isinstance(op, nodes.Softmax):
            text = "log_softmax" if op.logarithm else "softmax"
            self._step(text, node, SoftmaxJob(node.shape, op.axis, *lie, op.logarithm), **places)
        elif isinstance(op, nodes.Resample):
            self._step(
                "resample", node, ResampleJob(source.shape, op.tables, *lie, op.fill), **places
            )
        else:
            scale, shift = (self._dense(one, c_order(1), node.dtype) for one in node.inputs[1:])
            job = LayerNormJob(node.shape, node.ndim - 1, *lie, op.epsilon)
            self._step("layer_norm", node, job, scale=scale, shift=shift, **places)


def _takes_statistics(node: Node, homes: Mapping[Node, Place]) -> bool:
    is_formula = isinstance(node.op, nodes.Apply) and all(
        is_float(one.dtype) for one in node.inputs
    )
    return (is_formula or isinstance(node.op, nodes.Conv)) and bool(homes[node].embedding)


def _statistics_job(node: Node, images: Place) -> StatisticsJob:
    assert isinstance(node.op, nodes.Statistics)
    count, channels, *size = images.shape
    pitch = _embedding(images).channels
    return StatisticsJob(count, prod(size), channels, pitch, images.dtype, Grouping(*node.op))


def _embedding(place: Place) -> Embedding:
    return place.embedding or Embedding(_FIRST, place.shape[1])


def _epilogue(op: nodes.Conv) -> Epilogue:
    """An activation that every kernel has needs no build of its own."""
    name = str(op.activation.formula) if op.activation else None
    if op.activation and name in ACTIVATIONS and not op.activation.constants:
        return Epilogue(op.has_bias, name, residual=op.has_residual)
    return Epilogue(op.has_bias, residual=op.has_residual, expression=op.activation)


def _sides(taps: Shape) -> str:
    return "x".join(map(str, taps))
