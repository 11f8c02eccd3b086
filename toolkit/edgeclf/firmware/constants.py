"""Python values as C initializers."""

import re
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeclf.firmware.ops import Fields

_WIDTH, _INDENT = 100, "    "
_PLAIN = re.compile(rb"[^ !#-&(-)+->@-\[\]-~]")
"""All but printable ASCII; and of that, what can end a string or a comment, or start a trigraph."""


def string(text: str) -> str:
    """A literal of the UTF-8 bytes. Octal escapes end after three digits, unlike hex ones."""
    return '"' + _PLAIN.sub(lambda byte: b"\\%03o" % ord(byte[0]), text.encode()).decode() + '"'


def numbers(values: NDArray[Any]) -> str:
    """Indented lines of numbers, or of structs for a structured array."""
    if values.dtype.names:
        rows = values[values.dtype.names[0]].tolist()
        texts = ["{" + ", ".join(map(str, row)) + "}" for row in rows]
    else:
        texts = list(map(str, values.reshape(-1).tolist()))
    across = (_WIDTH - len(_INDENT)) // (max(map(len, texts)) + 2)
    lines = (", ".join(texts[i : i + across]) for i in range(0, len(texts), across))
    return "\n".join(f"{_INDENT}{line}," for line in lines)


def arrays(name: str, fields: Fields) -> Iterator[tuple[str, NDArray[Any]]]:
    """Each array at any depth, under the name that `members` gives it."""
    for key, value in fields.items():
        if isinstance(value, dict):
            yield from arrays(name, value)
        elif isinstance(value, np.ndarray):
            yield f"{name}_{key}", value


def members(name: str, fields: Fields) -> str:
    """The indented inside of a designated initializer, with a line for each inner struct."""

    def member(key: str, value: Any) -> str:
        if isinstance(value, dict):
            value = "{" + ", ".join(member(*item) for item in value.items()) + "}"
        elif isinstance(value, np.ndarray):
            value = f"{name}_{key}"
        return f".{key}\0=\0{'NULL' if value is None else value}"

    lines = (
        textwrap.fill(
            member(*item) + ",", _WIDTH, initial_indent=_INDENT, subsequent_indent=_INDENT * 2
        )
        for item in fields.items()
    )
    return "\n".join(lines).replace("\0", " ")
