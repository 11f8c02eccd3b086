"""A user's model, of any format, as float TFLite.

The conversion runs as a program of its own, since the converter can abort its process.
"""

import logging
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import TypeAdapter

from edgeclf.contract import Scaling
from edgeclf.errors import InputError, explain
from edgeclf.graph.precision import precision
from edgeclf.graph.read import read_graph
from edgeclf.runtimes.rehearsal import rehearse

if TYPE_CHECKING:
    from edgeclf.training.saved import Saved

SUFFIXES = (".keras", ".h5", ".hdf5", ".tflite")
_REFUSED, _SECONDS = 2, 900


@dataclass(frozen=True)
class UserModel:
    """A `.keras`, `.h5` or float `.tflite` file, or a SavedModel folder, and what is known of it.

    `scaling` is found from the data if it states no range. `labels` is a file of class names in
    the model's order. `size` is (height, width), for a model that leaves them free. Code in the
    model runs only with `allow_code`, or with `custom_layers`, a Python file that defines it.
    """

    path: Path
    scaling: Scaling | None = None
    labels: Path | None = None
    size: tuple[int, int] | None = None
    allow_code: bool = False
    custom_layers: Path | None = None

    @property
    def name(self) -> str:
        return self.path.resolve().name if self.path.is_dir() else self.path.stem

    @property
    def trusted(self) -> bool:
        return self.allow_code or self.custom_layers is not None

    @cached_property
    def saved(self) -> "Saved":
        """What a Keras file says of itself. A damaged one can crash HDF5, hence the rehearsal."""
        from edgeclf.training.saved import read_saved

        rehearse(str(self.path), partial(read_saved, self.path))
        return read_saved(self.path)

    @contextmanager
    def named_by_content(self) -> Iterator[str]:
        """Keras picks its reader by the suffix, and before 2.13 wrote HDF5 into `.keras` files."""
        suffix = ".keras" if zipfile.is_zipfile(self.path) else ".h5"
        with tempfile.TemporaryDirectory() as folder:
            yield shutil.copyfile(self.path, f"{folder}/model{suffix}")


def is_model(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES or (path / "saved_model.pb").is_file()


def float_tflite(source: UserModel) -> bytes:
    path = source.path
    if not is_model(path) or not path.exists():
        raise InputError(
            f"{path} is no model: expected a .keras, .h5 or float .tflite file, or a SavedModel."
        )
    if path.suffix.lower() == ".tflite":
        if precision(read_graph(path)) != "float":
            raise InputError(f"{path} is quantized already; give the float model it was made from.")
        return path.read_bytes()
    verbose = logging.getLogger("edgeclf").isEnabledFor(logging.DEBUG)
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "result")
        try:
            code = subprocess.run(
                [sys.executable, "-P", "-m", __name__, result, *["--verbose"] * verbose],
                input=TypeAdapter(UserModel).dump_json(source, exclude={"scaling"}),
                stdout=subprocess.DEVNULL,
                stderr=None if verbose else subprocess.DEVNULL,
                timeout=_SECONDS,
            ).returncode
        except subprocess.TimeoutExpired:
            raise InputError(
                f"{path} did not convert within {_SECONDS} s; is it damaged?"
            ) from None
        if code == _REFUSED:
            raise InputError(result.read_text(encoding="utf-8"))
        if code:
            raise InputError(
                f"Loading or converting {path} aborted (exit status {code}): the file is damaged, "
                "or the TFLite converter cannot handle a layer. --verbose shows its log."
            )
        return result.read_bytes()


def _convert_for_parent(result: Path) -> None:
    if "--verbose" in sys.argv:
        logging.getLogger("edgeclf").setLevel(logging.DEBUG)
    source = TypeAdapter(UserModel).validate_json(sys.stdin.buffer.read())
    try:
        # Before TensorFlow is imported, so that a damaged file is refused at once.
        if source.path.is_file():
            _ = source.saved

        from edgeclf.training.load import convert

        result.write_bytes(convert(source))
    except (InputError, ModuleNotFoundError) as error:
        result.write_text(explain(error), encoding="utf-8")
        sys.exit(_REFUSED)


if __name__ == "__main__":
    _convert_for_parent(Path(sys.argv[1]))
