"""What a saved Keras file says of itself, read without Keras, so that none of its code runs."""

import json
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py

from edgeclf.errors import InputError

_MAX_CONFIG_BYTES, _MAX_UNPACKED_BYTES = 2**26, 2**32
_HOLDS_CODE = {"Lambda", "__lambda__", "TFSMLayer", "TorchModuleWrapper", "JaxLayer", "FlaxLayer"}
_LIBRARY = re.compile(
    r"(tf_)?keras(\.src)?(\.(layers|models|engine|initializers|regularizers|constraints|activations"
    r"|mixed_precision|dtype_policies|ops\.(numpy|nn|math|image)|ops|legacy\.layers)(\.\w+)*)?"
    r"|tensorflow_model_optimization\.python\.core\.sparsity\.keras\.pruning_(wrapper|schedule)"
)
_ARITHMETIC = re.compile(
    r"(compat\.v1\.)?((math|nn|linalg|image|__operators__)\.\w+|cast|clip_by_value|concat|identity"
    r"|convert_to_tensor|expand_dims|pad|reshape|reverse|shape|split|squeeze|stack|transpose)"
)


@dataclass(frozen=True)
class Saved:
    """`code` names the layers that are Python code, or that need code from outside Keras."""

    keras_major: int
    code: tuple[str, ...]
    classes: dict[str, str]
    """The name of a layer of each class."""


def read_saved(path: Path) -> Saved:
    """Either Keras may write either format, so the file's content decides, not its name."""
    try:
        version, config = _from_zip(path) if zipfile.is_zipfile(path) else _from_hdf5(path)
        found = list(_objects(config, "the model"))
        return Saved(
            int(version.split(".")[0]),
            tuple(dict.fromkeys(name for name, item in found if _is_code(item))),
            {item["class_name"]: name for name, item in found},
        )
    except InputError:
        raise
    except Exception as error:  # h5py, zipfile, zlib and json share no base class
        raise InputError(f"{path} is damaged, or not a Keras model: {error}") from error


def _from_zip(path: Path) -> tuple[str, Any]:
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            json_file = member.filename.endswith(".json")
            if member.file_size > (
                limit := _MAX_CONFIG_BYTES if json_file else _MAX_UNPACKED_BYTES
            ):
                raise InputError(f"{path} unpacks to over the limit of {limit:,} bytes.")
        version = json.loads(archive.read("metadata.json"))["keras_version"]
        return version, json.loads(archive.read("config.json"))


def _from_hdf5(path: Path) -> tuple[str, Any]:
    with h5py.File(path) as file:
        if "model_config" not in file.attrs:
            raise InputError(f"{path} holds weights but no network; save it with model.save().")
        version = file.attrs.get("keras_version", "2")
        version = version.decode() if isinstance(version, bytes) else version
        return version, json.loads(file.attrs["model_config"])


def _objects(node: Any, layer: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Every serialised object, with the name of the layer that it is in."""
    if isinstance(node, dict):
        if "class_name" in node:
            if isinstance(config := node.get("config"), dict) and "name" in config:
                layer = f"{config['name']} ({node['class_name']})"
            yield layer, node
        # The optimizer, loss and metrics are never loaded.
        node = [value for key, value in node.items() if key != "compile_config"]
    for child in node if isinstance(node, list) else ():
        yield from _objects(child, layer)


def _is_code(item: dict[str, Any]) -> bool:
    kind, module = item["class_name"], item.get("module")
    if kind == "TFOpLambda":
        return not _ARITHMETIC.fullmatch(item["config"]["function"])
    return kind in _HOLDS_CODE or bool(module and not _LIBRARY.fullmatch(module))
