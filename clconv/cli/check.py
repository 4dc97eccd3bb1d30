"""Run every kind of kernel on the device, and compare it with the NumPy reference."""

import argparse
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

import clconv.ndimage
from clconv import reference
from clconv.arrays.context import GpuContext
from clconv.cli.atoms import atoms_in_use, every_tensor_atom
from clconv.cli.options import add_device_flags, open_context
from clconv.core.case import Case, relative_error
from clconv.core.elements import FLOAT64, element
from clconv.core.job import Operand
from clconv.driver.profile import PlanRun, profile
from clconv.errors import GpuArrayException, UnsupportedException
from clconv.families.registry import families
from clconv.graph.cases import CASES, MadeModel
from clconv.graph.runner import Runner
from clconv.schedules.tiled.tensor_cores import TensorCores


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_device_flags(parser)
    parser.add_argument(
        "--only", nargs="+", default=[""], metavar="TEXT", help="rows with this text"
    )


def _computed(case: Case, context: GpuContext) -> Any:
    if not case.method_reference:
        return attrgetter(case.function)(clconv)(*case.arguments, **case.options, context=context)
    array, *others = case.arguments
    return getattr(context.array(array), case.function)(*others, **case.options).get()


def verdict(case: Case, context: GpuContext) -> tuple[bool, str]:
    """Whether the case passes, and its error or why it does not run."""
    if not context.device.has_double and any(
        isinstance(one, np.ndarray) and one.dtype == FLOAT64 for one in case.arguments
    ):
        return True, "skipped: the device has no float64"
    try:
        with profile() as runs:
            got = _computed(case, context)
    except (GpuArrayException, MemoryError) as error:
        return False, f"FAILED: {error}"
    meaning = case.method_reference or case.own_reference or getattr(reference, case.function)
    return _compared(got, meaning(*case.arguments, **case.meaning), runs, context)


def network_verdict(note: str, context: GpuContext) -> tuple[bool, str]:
    """The same for one of the networks in `CASES`."""
    function, shape = CASES[note]
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    model = MadeModel(function, Operand(x.shape, x.dtype))
    try:
        with profile() as runs:
            got = Runner(model, None, context).run(context, {"x": x})
    except (GpuArrayException, MemoryError) as error:
        return False, f"FAILED: {error}"
    return _compared(tuple(got), model.reference(x), runs, context)


def atom_verdict(atom: TensorCores, context: GpuContext) -> tuple[bool, str]:
    with context.lock:
        fault = context.tensor_fault(atom)
    if isinstance(fault, UnsupportedException):
        return True, f"skipped: {fault}"
    return not fault, f"FAILED: {fault}" if fault else "ok, exact"


def _compared(got: Any, want: Any, runs: list[PlanRun], context: GpuContext) -> tuple[bool, str]:
    pairs = list(zip(got, want)) if isinstance(got, tuple) else [(got, want)]
    errors = [relative_error(*pair) for pair in pairs]
    on_cores = any(name == TensorCores.template for run in runs for name, _ in run.kernels)
    limits = [
        context.device.tolerance(one.dtype) if on_cores else element(one.dtype).tolerance
        for one, _ in pairs
    ]
    passed = all(error <= limit for error, limit in zip(errors, limits))
    text = f"{'ok' if passed else 'FAILED'}, relative error {max(errors):.1e}"
    return passed, text + ", on tensor cores" * on_cores


def run(args: argparse.Namespace) -> int:
    context, rng = open_context(args), np.random.default_rng(0)
    rows = [
        ("self-test", f"{atom.name} on {atom.dtype}", partial(atom_verdict, atom))
        for atom in every_tensor_atom(context.device)
    ]
    rows += [
        (case.function, case.note, partial(verdict, case))
        for family in families().values()
        for case in (family.cases(rng) if family.cases else ())
    ]
    rows += [("Network", note, partial(network_verdict, note)) for note in CASES]
    cases = [row for row in rows if any(text in " ".join(row[:2]) for text in args.only)]
    if not cases:
        raise ValueError(f"no row has any of {args.only} in its name")
    print(f"{context!r}".strip("<>"), atoms_in_use(context), sep="\n")
    failed = 0
    for function, note, judge in cases:
        passed, text = judge(context)
        failed += not passed
        print(f"{function:26} {note:36} {text}", flush=True)
    print(f"{len(cases) - failed} passed, {failed} failed")
    return 1 if failed else 0
