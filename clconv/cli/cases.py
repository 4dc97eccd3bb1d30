"""The rows of ``clconv check`` and of the bandwidth table of ``clconv bench``."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Case:
    """A call of ``clconv.<function>``, to be compared with ``clconv.reference.<function>``."""

    function: str
    note: str
    arguments: tuple[Any, ...]
    options: Mapping[str, Any] = field(default_factory=dict)
