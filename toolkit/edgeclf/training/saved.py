"""What a saved Keras file says of itself, read without Keras, so that none of its code runs."""

import io
import json
import math
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py

from edgeclf.data.source import check_unpacked
from edgeclf.errors import InputError
from edgeclf.runtimes.runner import MAX_INPUT_VALUES

_MAX_CONFIG_BYTES = 2**26
_WEIGHTS = "model.weights.h5"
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
        version, config, size = _from_zip(path) if zipfile.is_zipfile(path) else _from_hdf5(path)
        found = list(_objects(config, "the model"))
        for _, item in found:
            _check_claims(path, item.get("config"), size)
        return Saved(
            int(version.split(".")[0]),
            tuple(dict.fromkeys(name for name, item in found if _is_code(item))),
            {item["class_name"]: name for name, item in found},
        )
    except InputError:
        raise
    except Exception as error:  # h5py, zipfile, zlib and json share no base class
        raise InputError(f"{path} is damaged, or not a Keras model: {error}") from error


def _from_zip(path: Path) -> tuple[str, Any, int]:
    """Keras's version, the network's description, and the weights' bytes."""
    with zipfile.ZipFile(path) as archive:
        sizes = {member.filename: member.file_size for member in archive.infolist()}
        check_unpacked(path, sum(sizes.values()))
        if max(sizes["metadata.json"], sizes["config.json"]) > _MAX_CONFIG_BYTES:
            raise InputError(f"{path} unpacks to over the limit of {_MAX_CONFIG_BYTES:,} bytes.")
        if _WEIGHTS in sizes:
            with archive.open(_WEIGHTS) as member, h5py.File(io.BytesIO(member.read())) as file:
                _weight_bytes(path, file)
        version = json.loads(archive.read("metadata.json"))["keras_version"]
        return version, json.loads(archive.read("config.json")), sum(sizes.values())


def _from_hdf5(path: Path) -> tuple[str, Any, int]:
    with h5py.File(path) as file:
        if "model_config" not in file.attrs:
            raise InputError(f"{path} holds weights but no network; save it with model.save().")
        version = file.attrs.get("keras_version", "2")
        version = version.decode() if isinstance(version, bytes) else version
        return version, json.loads(file.attrs["model_config"]), _weight_bytes(path, file)


def _weight_bytes(path: Path, file: Any) -> int:
    """HDF5 can claim data that it does not store, or name any file as the place of it."""
    links: dict[str, Any] = {}
    file.visititems_links(links.__setitem__)
    inside = [file[name] for name, link in links.items() if isinstance(link, h5py.HardLink)]
    arrays = [item for item in inside if isinstance(item, h5py.Dataset)]
    if len(inside) < len(links) or any(array.external or array.is_virtual for array in arrays):
        raise InputError(f"{path} keeps weights in another file; save it with model.save().")
    check_unpacked(path, size := sum(array.nbytes for array in arrays))
    return int(size)


def _check_claims(path: Path, config: Any, size: int) -> None:
    """Keras fills every layer with random weights before it compares them with the stored ones."""
    config = config if isinstance(config, dict) else {}
    for width in (config.get("units"), config.get("filters")):
        if isinstance(width, int) and width > size:
            raise InputError(f"{path} claims a layer of {width:,} channels, and lacks its weights.")
    shape = config.get("batch_shape") or config.get("batch_input_shape") or ()
    if (values := math.prod(n for n in shape[1:] if isinstance(n, int))) > MAX_INPUT_VALUES:
        raise InputError(
            f"{path} claims an input of {values:,} values; the limit is {MAX_INPUT_VALUES:,}."
        )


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
