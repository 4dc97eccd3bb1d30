"""Finding and rendering the kernel templates."""

from collections.abc import Hashable
from functools import cache
from pathlib import Path

from mako.lookup import TemplateLookup

from clconv.codegen.signature import Signature, c_type

_PACKAGE = Path(__file__).resolve().parents[1]
# By path, not by import: an import finds another copy's kernels when a checkout shadows it.
KERNELS = _PACKAGE / "kernels" if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parent / "kernels"


@cache
def _lookup() -> TemplateLookup:
    return TemplateLookup([str(KERNELS)], strict_undefined=True)


@cache
def header() -> str:
    return (KERNELS / "cluda.h").read_text()


def render(template: str, params: Hashable, signature: Signature) -> str:
    """One self-contained OpenCL program."""
    body = _lookup().get_template(f"/{template}.mako").render(p=params, k=signature, c_type=c_type)
    return f"{header()}\n{signature.types}\n{body}"
