"""The errors that a user can act on, and names as messages show them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class InputError(Exception):
    """Bad usage or input. The message names the file or value, what was expected, and the fix."""


def some(names: Sequence[object], most: int = 5) -> str:
    """The first few of `names`, for a message."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + more


def valid_text(name: str) -> str:
    """A file's name need not be valid Unicode, which JSON, terminals and databases require."""
    return name.encode(errors="backslashreplace").decode()


def explain(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError):
        return (
            f"This needs {error.name}, which a light install leaves out; "
            "install edgeclf with all its dependencies."
        )
    return str(error)


def describe(error: "ValidationError") -> str:
    """One line that names each offending key."""
    return "; ".join(
        f"{'.'.join(map(str, problem['loc'])) or 'the file'}: "
        + problem["msg"].removeprefix("Value error, ")
        for problem in error.errors()[:3]
    )
