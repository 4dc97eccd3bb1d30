"""The public names and signatures of a module, as lines to compare with tests/data/public-api."""

import importlib
import inspect
from pathlib import Path

PINNED = Path(__file__).parent / "data" / "public-api"


def bare_signature(function):
    signature = inspect.signature(function)
    parameters = [one.replace(annotation=one.empty) for one in signature.parameters.values()]
    return str(signature.replace(parameters=parameters, return_annotation=signature.empty))


def public_lines(module_name):
    module = importlib.import_module(module_name)
    for name in sorted(module.__all__):
        value = getattr(module, name)
        yield name + (bare_signature(value) if inspect.isfunction(value) else "")
        if not inspect.isclass(value):
            continue
        ours = [kind for kind in value.__mro__ if kind.__module__.startswith("clconv")]
        for member in sorted({member for kind in ours for member in vars(kind)}):
            public = not member.startswith("_") or member in ("__init__", "__call__")
            if public and ":meta private:" not in (getattr(value, member).__doc__ or ""):
                found = getattr(value, member)
                is_function = inspect.isfunction(found) or inspect.ismethod(found)
                yield f"{name}.{member}" + (bare_signature(found) if is_function else "")


def assert_pinned(module_name):
    """A released line stays for good. Add a new one to the file on purpose."""
    assert (
        list(public_lines(module_name)) == (PINNED / f"{module_name}.txt").read_text().splitlines()
    )
