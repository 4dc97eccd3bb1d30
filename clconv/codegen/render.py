"""Finding and rendering the kernel templates."""

import re
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from mako.exceptions import RichTraceback
from mako.lookup import TemplateLookup
from mako.template import Template

from clconv.codegen.origins import TaggingLexer, tag_lines
from clconv.codegen.signature import Signature, c_type
from clconv.errors import BuildError

_PACKAGE = Path(__file__).resolve().parents[1]
# By path, not by import: an import finds another copy's kernels when a checkout shadows it.
KERNELS = _PACKAGE / "kernels" if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parent / "kernels"
#: A template is named by its path under one of these folders of `KERNELS`.
_ROOTS = ("families", "schedules", "")
_HEADER = "cluda.h"
_OPTIONAL_PART = "/* Halves and atomics."
_OPTIONAL_NAMES = re.compile(r"ga_half|ga_float2half|\b(load|store)_half|atom_")
#: Further parts of the dialect, each with the names for which a program gets it.
_EXTRA_HEADERS = {
    # A template, as `source_files` reads it, has an expression in place of the codec's name.
    "bfloat.h": re.compile(r"\bv(load|store|storea)_(bfloat|\$\{)"),
    "warp.h": re.compile(r"\bGA_(WARP_(STATE|PARAM)|CP_ASYNC|LDMATRIX|MMA_|CVT_TF32)"),
}
_IMPORT = re.compile(r'<%\w+[^>]* file="/([^"]+)\.mako"')
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]cluda\.h[">]', re.MULTILINE)


@dataclass(frozen=True)
class Source:
    """One self-contained OpenCL program."""

    #: The kernel function.
    name: str
    text: str
    #: Renders `text` again with the origin of each part; only a failed build needs that.
    tagged: Callable[[], str]
    #: The text of the origins that are not files.
    originals: Mapping[str, str]

    def after(self, prelude: str) -> "Source":
        return replace(self, text=prelude + self.text, tagged=lambda: prelude + self.tagged())


@cache
def _lookup(folder: Path, tagged: bool) -> TemplateLookup:
    lexer = TaggingLexer if tagged else None
    return TemplateLookup(
        [str(folder / root) for root in _ROOTS], strict_undefined=True, lexer_cls=lexer
    )


@cache
def _header(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def _extra_headers(code: str) -> list[Path]:
    return [KERNELS / name for name, used in _EXTRA_HEADERS.items() if used.search(code)]


def template_path(name: str) -> Path:
    return Path(_lookup(KERNELS, False).get_template(f"/{name}.mako").filename)


def source_files(name: str) -> set[Path]:
    """A template's file, those that it imports, however indirectly, and the dialect's headers."""
    path = template_path(name)
    text = path.read_text(encoding="utf-8")
    imported = map(source_files, _IMPORT.findall(text))
    return {KERNELS / _HEADER, path, *_extra_headers(text)}.union(*imported)


def render(template: str, params: Hashable, signature: Signature) -> str:
    """The text of `template_source`."""
    return template_source(template, params, signature).text


def template_source(template: str, params: Hashable, signature: Signature) -> Source:
    """The program of a file under kernels/."""

    def body(tagged: bool) -> str:
        found = _lookup(KERNELS, tagged).get_template(f"/{template}.mako")
        return f"{signature.types}\n{found.render(p=params, k=signature, c_type=c_type)}"

    return _source(signature.name, body, {})


def plain_source(text: str, name: str) -> Source:
    """A kernel as written for pygpu. It may use the names that we add to the dialect for itself."""
    label = f"<source of {name}>"
    code = _INCLUDE.sub("", text)
    source = _source(name, lambda tagged: tag_lines(code, label) if tagged else code, {label: text})
    return source.after("#define CLUDA_PYGPU_NAMES_ONLY\n")


def user_template_source(text: str, name: str, params: Any) -> Source:
    """A Mako template, which gets `params` as ``p`` and, if that is a mapping, by its keys."""
    label = f"<template of {name}>"
    names = {"c_type": c_type, "p": params, **(params if isinstance(params, Mapping) else {})}

    def body(tagged: bool) -> str:
        try:
            template = Template(
                _INCLUDE.sub("", text),
                filename=label,
                lookup=_lookup(KERNELS, tagged),
                strict_undefined=True,
                lexer_cls=TaggingLexer if tagged else None,
            )
            return str(template.render(**names))
        except Exception as error:
            line = "" if isinstance(error, NameError) else f", line {RichTraceback().lineno}"
            raise BuildError(f"{label}{line} did not render: {error!r}") from error

    return _source(name, body, {label: text})


def _source(name: str, body: Callable[[bool], str], originals: Mapping[str, str]) -> Source:
    code, dialect = body(False), _header(KERNELS / _HEADER)
    if not _OPTIONAL_NAMES.search(code):
        dialect = dialect.partition(_OPTIONAL_PART)[0] + "#endif\n"
    headers = {KERNELS / _HEADER: dialect} | {path: _header(path) for path in _extra_headers(code)}

    def tagged() -> str:
        parts = [tag_lines(text, str(path)) for path, text in headers.items()]
        return "\n".join([*parts, body(True)])

    return Source(name, "\n".join([*headers.values(), code]), tagged, originals)
