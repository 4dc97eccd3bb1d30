"""The tuning file: measured winners, by device, driver and kernel source. See docs/tuning.md."""

import hashlib
import json
import os
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock
from mako.exceptions import TemplateLookupException
from platformdirs.unix import Unix

from clconv.codegen.render import source_files
from clconv.core.device import Device
from clconv.core.elements import DType
from clconv.core.job import Job
from clconv.core.plan import Candidate, Plan
from clconv.families.registry import family_of, tuning_of, unlisted

FORMAT = 1
#: The first release kept one digest, of all its kernels. Its winners on a CPU stand.
_FIRST_RELEASE = "50f76bfb00227ebe"
#: A writer holds the lock for milliseconds, so one that keeps it this long has been stopped.
_LOCK_SECONDS = 20


class Winner(NamedTuple):
    label: str
    #: Those of its section.
    driver: str
    kernels: str
    #: The templates that were timed. A bias or a scale may add a small launch to those.
    templates: Sequence[str]


class DamagedFileError(ValueError):
    pass


def tuning_path() -> Path:
    if chosen := os.environ.get("CLCONV_TUNING"):
        return Path(chosen).expanduser()
    # The same place on every system, where users already have their files.
    return Unix("clconv").user_cache_path / "tuning.json"


def problem_key(job: Job) -> str:
    return tuning_of(job).key(job)


def winner_key(job: Job, device: Device) -> str:
    """Under TF32 a problem has other candidates, and so a winner of its own."""
    is_tf32 = tuning_of(job).multiplies and device.tensor_format(_result_type(job)) == "tf32"
    return problem_key(job) + " tf32" * is_tf32


def _result_type(job: Job) -> DType:
    return next(iter(job.outputs.values())).dtype


def stored_plan(
    job: Job, device: Device, candidates: Iterable[Candidate], warns: bool = True
) -> Plan | None:
    """The candidate that won when this problem was timed with this device, driver and source."""
    winners = _winners_of(job, device, warns)
    if not winners:
        return None
    by_label = {candidate.label: candidate for candidate in candidates}
    is_stale = False
    for winner in reversed(winners):
        if not (candidate := by_label.get(winner.label) or unlisted(job, device, winner.label)):
            continue
        still_serves = winner.kernels == _FIRST_RELEASE and device.schedule == "vector"
        is_current = still_serves or winner.kernels == digest(winner.templates)
        if winner.driver == device.identity and is_current:
            return candidate.plan()
        is_stale = True
    if is_stale and warns:
        warnings.warn(
            f"the tuning of {device.name} in {tuning_path()} is stale: the driver or clconv's "
            "kernels have changed since. Running untuned; `clconv tune` measures again",
            RuntimeWarning,
            stacklevel=2,
        )
    return None


def store(job: Job, device: Device, plan: Plan, seconds: float) -> None:
    """Adds a winner and keeps all else. A damaged file is set aside, not overwritten."""
    path = tuning_path().resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    # Or two tuners would lose each other's winners.
    with FileLock(f"{path}.lock", timeout=_LOCK_SECONDS):
        try:
            document = _read(path)
        except FileNotFoundError:
            document = {"format": FORMAT, "sections": []}
        except DamagedFileError as error:
            handle, aside = tempfile.mkstemp(".damaged", path.name + ".", path.parent)
            os.close(handle)
            path.replace(aside)
            warnings.warn(f"{error}; it is kept as {aside}", RuntimeWarning, stacklevel=2)
            document = {"format": FORMAT, "sections": []}
        templates = sorted({step.template for step in plan.steps})
        key = {"device": device.name, "driver": device.identity, "kernels": digest(templates)}
        sections, problem = document["sections"], winner_key(job, device)
        # Of a problem's winners the last that is valid serves, so this one goes after the others.
        last = max((at for at, one in enumerate(sections) if problem in one["winners"]), default=0)
        section = next((one for one in sections[last:] if key.items() <= one.items()), None)
        if section is None:
            sections.append(section := {**key, "winners": {}})
        rounded = float(f"{seconds:.4g}")
        section["winners"][problem] = {
            "plan": plan.label,
            "seconds": rounded,
            "templates": templates,
        }
        _write(path, document)


def not_stored(error: Exception) -> str:
    """The warning for an error of `store`."""
    hint = ". CLCONV_TUNING can name another file" * isinstance(error, OSError)
    return f"the winner is not stored: {error}{hint}"


def digest(templates: Iterable[str]) -> str:
    """Of these and what they import, so that other kernels may change. Empty if one is gone."""
    try:
        files = {path for template in templates for path in source_files(template)}
    except TemplateLookupException:
        return ""
    return hashlib.sha256(b"".join(sorted(map(_file_digest, files)))).hexdigest()[:16]


@cache
def _file_digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_text(encoding="utf-8").encode()).digest()


def _winners_of(job: Job, device: Device, warns: bool) -> Sequence[Winner]:
    if not (family_of(job).tuning and device.identity):
        return ()
    path = tuning_path()
    try:
        status = path.stat()
    except OSError:
        return ()
    version = (status.st_mtime_ns, status.st_size, status.st_ino)
    return _winners(path, version, device.name, warns).get(winner_key(job, device), ())


@lru_cache(maxsize=8)
def _winners(path: Path, version: object, device_name: str, warns: bool) -> dict[str, list[Winner]]:
    """For each problem, in the order of the file."""
    try:
        sections = [one for one in _read(path)["sections"] if one["device"] == device_name]
    except (OSError, ValueError) as error:
        if warns:
            warnings.warn(f"{error}; running untuned", RuntimeWarning, stacklevel=2)
        return {}
    found = defaultdict(list)
    for section in sections:
        for problem, winner in section["winners"].items():
            label, templates = winner["plan"], winner.get("templates", ())
            found[problem].append(Winner(label, section["driver"], section["kernels"], templates))
    return found


def _read(path: Path) -> dict[str, Any]:
    try:
        document: dict[str, Any] = json.loads(path.read_bytes())
        found = int(document["format"])
        for section in document["sections"] if found <= FORMAT else ():
            names = [section[key] for key in ("device", "driver", "kernels")]
            for winner in section["winners"].values():
                names += [winner["plan"], *winner.get("templates", ())]
            if not all(isinstance(name, str) for name in names):
                raise TypeError("a name is not a string")
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
        raise DamagedFileError(f"the tuning file {path} is damaged ({error!r})") from None
    if found > FORMAT:
        raise ValueError(
            f"the tuning file {path} has format {found}, from a later clconv; this one reads "
            f"{FORMAT}. Set CLCONV_TUNING to use another file"
        )
    return document


def _write(path: Path, document: dict[str, Any]) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with draft.open("w", encoding="utf-8") as file:
            json.dump(document, file, indent=1)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
