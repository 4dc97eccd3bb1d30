"""Which line of which template each part of a rendered program came from.

A ``#line`` directive goes wrong after any loop, so text is rendered with a tag before each part.
"""

import re
from typing import Any, NamedTuple

from mako import parsetree
from mako.lexer import Lexer

_TAG = re.compile("\x01([^\x02]*)\x02([0-9]+)\x03")


class Origin(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


def _tag(file: str, line: int) -> str:
    return f"\x01{file}\x02{line}\x03"


def tag_lines(text: str, file: str, first: int = 1) -> str:
    """`text`, which starts on line `first` of `file`, with a tag on each line that is not blank."""
    return "\n".join(
        _tag(file, number) + line if line.strip() else line
        for number, line in enumerate(text.split("\n"), first)
    )


class TaggingLexer(Lexer):  # type: ignore[misc]
    def append_node(self, kind: type, *args: Any, **kwargs: Any) -> None:
        if kind is parsetree.Text:
            args = (tag_lines(args[0], self.filename, self.matched_lineno),)
        elif kind is parsetree.Expression:
            line = kwargs.get("lineno") or self.matched_lineno
            super().append_node(parsetree.Text, _tag(self.filename, line))
        super().append_node(kind, *args, **kwargs)


def origins(tagged: str, line: int, column: int) -> list[Origin]:
    """The origins of a rendered line up to `column`, the last first. Both count from one."""
    lines = tagged.split("\n")
    if not 1 <= line <= len(lines):
        return []
    found: list[Origin] = []
    hidden = 0
    for tag in _TAG.finditer(lines[line - 1]):
        if tag.start() - hidden < column or not found:
            found.append(Origin(tag[1], int(tag[2])))
        hidden += len(tag[0])
    if found:
        return found[::-1]
    # The line is part of a longer expression.
    return [Origin(file, int(at)) for file, at in _TAG.findall("\n".join(lines[:line]))[-1:]]
