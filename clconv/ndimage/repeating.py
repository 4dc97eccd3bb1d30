"""Erosions and dilations that are repeated more often than one job holds, or until they settle."""

from collections.abc import Callable, Sequence
from typing import Any

from pyopencl.array import Array as DeviceArray

from clconv.core.options import integer
from clconv.ndimage.recipes import binary
from clconv.ndimage.recipes.arguments import BadValue
from clconv.ndimage.recipes.binary import Morph
from clconv.ndimage.running import Result, apply, checked, result_array
from clconv.ops.arguments import Array, Context, Input
from clconv.ops.cutting import memory_limit
from clconv.ops.progress import no_progress_bar

#: One job holds so many iterations.
BATCH = 16
#: The images of truths that are alive at once, at most.
_IMAGES = 10


def repeated(
    morphs: Sequence[Morph], iterations: Any, input: Input, mask: Input | None, output: Result,
    context: Context,
) -> Any:  # fmt: skip
    """Each of `morphs` so many times, or until nothing changes if that is less than one."""
    times = integer("iterations", iterations)
    if 1 <= times <= BATCH:
        return apply(binary.morphed, input, output, context, morphs, times, mask=mask)
    rounds = _Rounds(morphs, input, mask, output, context)
    state, allowed = rounds.truths("input"), None if mask is None else rounds.truths("mask")
    for morph in morphs:
        state = rounds.run(morph, times, state, allowed)
    return rounds.finish(state)


def filled(morph: Morph, input: Input, output: Result, context: Context) -> Any:
    """All but the false cells that `morph` reaches from outside the image."""
    rounds = _Rounds([morph], input, None, output, context)
    outside = rounds.run(morph, 0, rounds.truths("input", "0"), rounds.truths("input", "!a"))
    return rounds.finish(outside, "!a")


class _Rounds:
    """Keeps its images on the device if they fit, and else streams them in each round."""

    def __init__(
        self, morphs: Sequence[Morph], input: Input, mask: Input | None, output: Result,
        context: Context,
    ) -> None:  # fmt: skip
        # All the arguments are checked before the first round.
        found, images, self._context = checked(
            binary.morphed, (morphs, 1), input, mask, output, context
        )
        self._images, self._out = images, result_array(found, images, output, self._context)
        on_device = [one for one in (*images.values(), output) if isinstance(one, DeviceArray)]
        sizes = [one.nbytes for one in (*images.values(), self._out)]
        fits = max(sizes) <= self._context.device.max_buffer
        fits &= sum(sizes) + _IMAGES * self._out.size <= memory_limit(self._context)
        self._stays = bool(on_device) or (fits and self._context.memory.is_separate)

    def truths(self, name: str, formula: str = "a") -> Array:
        image = self._images[name]
        out = self._context.empty(image.shape, bool) if self._stays else None
        result: Array = apply(binary.of_truths, image, out, self._context, formula)
        return result

    def finish(self, state: Array, formula: str = "a") -> Any:
        return apply(binary.of_truths, state, self._out, self._context, formula)

    def run(self, morph: Morph, times: int, state: Array, mask: Array | None) -> Array:
        def after(image: Array, count: int) -> Any:
            return apply(binary.morphed, image, None, self._context, [morph], count, mask=mask)

        def one_round(image: Array) -> Any:
            return apply(binary.round_of, image, None, self._context, morph, mask=mask)

        with no_progress_bar():
            if morph.has_centre(state.ndim) and not 1 <= times < state.size:
                return _settled(state, one_round, may_cycle=False)
            if times < 1:
                return _settled(state, lambda image: after(image, 1), may_cycle=True)
            while times > BATCH:
                before, state, times = state, after(state, BATCH), times - BATCH
                # What a batch leaves alone, every further batch does.
                times = times if _differ(before, state) else times % BATCH or BATCH
            result: Array = after(state, times)
            return result


def _differ(first: Any, second: Any) -> bool:
    return bool((first != second).any())


def _settled(state: Array, advance: Callable[[Array], Array], may_cycle: bool) -> Array:
    """A cycle is found by Brent's method: it meets a state that was saved at a power of two."""
    saved, rounds = None, 0
    while _differ(following := advance(state), state):
        if saved is not None and not _differ(following, saved):
            raise BadValue(
                "the image never settles, because the structure lacks its centre; "
                "give a number of iterations"
            )
        state, rounds = following, rounds + 1
        if may_cycle and rounds.bit_count() == 1:
            saved = state
    return state
