"""Folders of templates, filled in."""

import math
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from edgeclf.firmware import constants


def render(name: str, folder: Path, prefix: str, **values: Any) -> None:
    """Write each template under `templates/NAME/` into `folder`."""
    folder.mkdir(exist_ok=True)
    for path in _environment().list_templates(filter_func=lambda p: p.startswith(f"{name}/")):
        text = (
            _environment().get_template(path).render(values, prefix=prefix, PREFIX=prefix.upper())
        )
        (folder / Path(path).stem).write_text(text, encoding="ascii", newline="\n")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__name__.rpartition(".")[0]),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals |= {
        "constants": constants,
        "values_of": lambda port: math.prod(port.shape),
        "bytes_of": lambda port: math.prod(port.shape) * np.dtype(port.dtype).itemsize,
    }
    return environment
