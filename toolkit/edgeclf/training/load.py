"""Open a user's Keras model or SavedModel."""

import re
import runpy
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from edgeclf.errors import InputError
from edgeclf.runtimes.quiet import quiet
from edgeclf.training.backend import keras, tf
from edgeclf.training.convert import keras_to_tflite, to_tflite
from edgeclf.training.user_model import UserModel

_OPT_IN = "If you trust the file, pass --allow-code, and --custom-layers FILE.py for your own."
_HARMLESS = re.compile(
    r".*Variable.*|Var\w+Op|Resource(Gather|Strided).*|.*Random.*|Rng\w+|StatefulPartitionedCall"
    r"|StatefulUniform\w*|If|While|Case|Assert|RestoreV2|DisableCopyOnRead"
)
_UNKNOWN_CLASS = re.compile(r"(?:Unknown layer:|Could not locate class|object of type) ['`](\w+)")
_REACHES_OUT = re.compile(r".*PyFunc.*|ReadFile|MatchingFiles")


def load_keras(source: UserModel) -> tuple[Any, Any]:
    """The model, with any pruning wrappers off, and the Keras package that it belongs to."""
    path, saved = source.path, source.saved
    if saved.code and not source.trusted:
        raise InputError(f"{path} holds code, in layer {', '.join(saved.code[:5])}.\n{_OPT_IN}")
    objects = runpy.run_path(str(source.custom_layers)) if source.custom_layers else {}
    options = {"compile": False, "safe_mode": not source.trusted}
    with quiet(), warnings.catch_warnings(action="ignore"), source.named_by_content() as named:
        try:
            if saved.keras_major >= 3:
                return keras.models.load_model(named, objects, **options), keras
            import tensorflow_model_optimization as tfmot
            import tf_keras

            with tfmot.sparsity.keras.prune_scope():
                model = tf_keras.models.load_model(named, objects, **options)
            wrapped = "PruneLowMagnitude" in saved.classes
            return tfmot.sparsity.keras.strip_pruning(model) if wrapped else model, tf_keras
        except Exception as error:  # Keras raises whatever a layer's constructor does
            unknown = _UNKNOWN_CLASS.search(str(error))
            if unknown:
                layer = saved.classes.get(unknown[1], unknown[1])
                raise InputError(f"{path} needs code for layer {layer}.\n{_OPT_IN}") from error
            reason = " ".join(str(error).split())[:200]
            raise InputError(f"Keras {saved.keras_major} cannot load {path}: {reason}") from error


def input_shape(shapes: list[Any], source: UserModel) -> tuple[int, ...]:
    """The one input's shape without its batch, with a free height and width set by `size`."""
    if len(shapes) != 1:
        raise InputError(f"{source.path} has {len(shapes)} inputs; a classifier has one.")
    shape = tuple(shapes[0])[1:]
    if source.size and len(shape) > 1:
        if any(ours not in (None, asked) for ours, asked in zip(shape, source.size, strict=False)):
            raise InputError(f"{source.path} takes {shape[0]}x{shape[1]} images; drop --size.")
        shape = *source.size, *shape[2:]
    if None in shape:
        raise InputError(f"{source.path} takes images of any size; choose one with --size.")
    return shape


def convert(source: UserModel) -> bytes:
    name = str(source.path)
    if source.path.is_dir():
        forward, shapes = _load_saved_model(source)
        return to_tflite(forward, input_shape(shapes, source), name)
    model, _ = load_keras(source)
    if not getattr(model, "inputs", None):
        raise InputError(f"{name} does not record its input shape; export it as a SavedModel.")
    return keras_to_tflite(model, input_shape([x.shape for x in model.inputs], source), name)


def _load_saved_model(source: UserModel) -> tuple[Callable[[Any], Any], list[Any]]:
    try:
        if not source.trusted:
            _refuse_side_effects(source.path)
        with quiet():
            loaded = tf.saved_model.load(str(source.path))
        signatures = loaded.signatures
        function = signatures.get("serving_default") or next(iter(signatures.values()))
    except InputError:
        raise
    except Exception as error:  # protobuf's errors and TensorFlow's share no base class
        raise InputError(f"{source.path} is no SavedModel with a signature: {error!r}") from error
    specs = function.structured_input_signature[1]

    def forward(x: Any, _owner_of_variables: Any = loaded) -> Any:
        return function(**{key: tf.cast(x, spec.dtype) for key, spec in specs.items()})

    return forward, [spec.shape for spec in specs.values()]


def _refuse_side_effects(folder: Path) -> None:
    """A SavedModel is a program: its operators can read and write files as it loads."""
    from tensorflow.python.framework import op_def_registry
    from tensorflow.python.saved_model.loader_impl import parse_saved_model

    for meta in parse_saved_model(str(folder)).meta_graphs:
        functions = meta.graph_def.library.function
        called = {a.func.name for f in functions for n in f.node_def for a in n.attr.values()}
        # The function that writes checkpoints is in every file, and runs only when it is called.
        bodies = [
            f.node_def
            for f in functions
            if "_traced_save_" not in f.signature.name or f.signature.name in called
        ]
        for node in (node for body in (meta.graph_def.node, *bodies) for node in body):
            stateful = getattr(op_def_registry.get(node.op), "is_stateful", False)
            if _REACHES_OUT.fullmatch(node.op) or (stateful and not _HARMLESS.fullmatch(node.op)):
                raise InputError(
                    f"{folder} holds code, in {node.name} ({node.op}).\n"
                    "If you trust it, pass --allow-code."
                )
