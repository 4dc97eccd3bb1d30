"""Forcing the tiled schedule's candidates."""

from dataclasses import replace

from candidates import check_candidate

from clconv.core.device import KNOWN_DEVICES
from clconv.core.plan import Candidate
from clconv.families.conv.correlation import correlation
from clconv.families.conv.direct.tiled import candidates as direct
from clconv.families.conv.job import PASSES
from clconv.families.conv.winograd.matrices import AxisTile
from clconv.families.conv.winograd.split import split_taps
from clconv.families.conv.winograd.tiled import candidates as winograd
from clconv.families.conv.winograd.tiled.guard import Guard

H100 = KNOWN_DEVICES["h100"]
GPUS = [device for device in KNOWN_DEVICES.values() if device.schedule == "tiled"]
KINDS = list(PASSES)
GENERIC, MEDIUM = "direct/tiled generic", "direct/tiled 128x64 by 8x8"


def epilogue(kind):
    """Everything that the pass can do to a finished sum."""
    return {"accumulate": True} if kind == "grad_weight" else {"bias": True, "relu": True}


def named(job, label, device=H100):
    (found,) = (one for one in direct.candidates(job, device) if one.label == label)
    return found


def with_tile(job, outputs, device=H100):
    """Winograd with so many outputs on each axis, whether or not it is on the shortlist."""
    window = job.problem.window.as_3d()
    taps = split_taps(window.taps, window.stride, window.dilation)
    tile = tuple(map(AxisTile, (1,) * (3 - len(outputs)) + outputs, taps))
    guard = None if job.kind == "grad_weight" else Guard(correlation(job), device)
    whole = winograd.WinogradPass(job, tile, guard, device)
    return Candidate("winograd", whole.seconds, lambda: whole.plan("winograd"))


def check(ctx, job, label):
    check_candidate(ctx, job, named(job, label, ctx.device))


def widened(candidate):
    """The same plan with 64-bit indices."""

    def wide(plan):
        body = tuple(replace(step, wide=True) for step in plan.body)
        return replace(plan, body=body, preparation=plan.preparation and wide(plan.preparation))

    return replace(candidate, plan=lambda: wide(candidate.plan()))
