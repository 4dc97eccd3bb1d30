"""The cost model's constants can be fitted."""

from dataclasses import replace

from candidates import make_job
from tiled_checks import H100, KINDS

from clconv.families.conv.direct.tiled import candidates as direct
from clconv.families.conv.winograd.tiled import candidates as winograd
from clconv.families.registry import ranked
from clconv.schedules.tiled import rates


def estimates():
    tf32 = replace(H100, tf32=True)
    jobs = [make_job(kind, 8, 16, 8, (96, 96), (3, 3), padding=1) for kind in KINDS]
    jobs.append(make_job("grad_input", 8, 8, 8, (96, 96), (3, 3), stride=2, groups=8))
    found = [one for job in jobs for one in direct.candidates(job, H100)]
    rivalled = make_job("forward", 1, 256, 256, (6, 7, 10), (3, 3, 3), algorithm="auto")
    found += ranked(rivalled, tf32)
    found += winograd.candidates(make_job("forward", 1, 64, 64, (96, 96), (3, 3), stride=2), H100)
    for layout in ("channels_first", "channels_last"):
        job = make_job("forward", 8, 64, 64, (96, 96), (3, 3), padding=1, layout=layout)
        found += direct.candidates(job, tf32)
    return [one.seconds for one in found]


def test_every_rate_is_a_float_that_moves_an_estimate(monkeypatch):
    before, idle = estimates(), []
    for name in filter(str.isupper, dir(rates)):
        assert isinstance(getattr(rates, name), float), name
        for factor in (1000, 0.001):
            with monkeypatch.context() as patch:
                patch.setattr(rates, name, getattr(rates, name) * factor)
                if estimates() != before:
                    break
        else:
            idle.append(name)
    assert not idle
