"""One interface to every runtime: images in, scores out, whatever form the model's I/O has."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeclf.contract import InputContract
from edgeclf.data.dataset import Images
from edgeclf.data.scaling import to_float
from edgeclf.errors import InputError
from edgeclf.runtimes.quiet import quiet
from edgeclf.runtimes.rehearsal import rehearse

Scores = NDArray[np.float32]
MAX_INPUT_VALUES = 2**26
_CHUNK_VALUES = 2**17
_CHANNELS = (1, 3, 4)


class NotANumber(InputError):
    """The model's output holds NaN."""


@dataclass(frozen=True)
class Port:
    """An input or output tensor. `shape` starts with the batch, and has 0 for a free size.

    real = scale × (integer − zero_point); `scale` is 0 for a tensor that states none.
    """

    shape: tuple[int, ...]
    dtype: str
    scale: float = 0.0
    zero_point: int = 0

    def quantize(self, values: NDArray[Any]) -> NDArray[Any]:
        """The nearest values that the tensor can hold: they saturate, and never wrap."""
        if not self.scale:
            return values.astype(self.dtype, copy=False)
        span = np.iinfo(self.dtype)
        steps = np.rint(values / np.float32(self.scale)) + self.zero_point
        return np.asarray(np.clip(steps, span.min, span.max), self.dtype)

    def dequantize(self, values: NDArray[Any]) -> Scores:
        real = values.astype(np.float32)
        return (real - self.zero_point) * np.float32(self.scale) if self.scale else real


class Runner(ABC):
    """A loaded model. A subclass describes its tensors, and supplies `invoke`.

    `squashed` says that the model ends in a softmax or sigmoid, and `quantized` that it computes
    in integers. A `foreign` file is given the float model's input, quantized by the file's own
    parameters; any other is fed as `InputContract` says that a bundle's files are.
    """

    def __init__(
        self,
        name: str,
        input: Port,
        output: Port,
        contract: InputContract | None,
        *,
        squashed: bool,
        quantized: bool,
        foreign: bool = False,
    ) -> None:
        self.name, self.input, self.output = name, input, output
        self.squashed, self.quantized, self.foreign = squashed, quantized, foreign
        sizes = input.shape[1:]
        if not 1 <= len(sizes) <= 3 or math.prod(n or 1 for n in input.shape) > MAX_INPUT_VALUES:
            raise InputError(f"{name} takes shape {input.shape}; expected a batch of images.")
        if contract is None:
            height, width, channels = _likely_shape(sizes)
            contract = InputContract(height=height, width=width, channels=channels)
        self.contract = contract
        self.shape = height, width, channels = contract.shape
        layouts = [self.shape, (channels, height, width), (height * width * channels,)]
        layouts += [(height, width)] if channels == 1 else []
        fitting = [layout for layout in layouts if _fits(sizes, layout)]
        if not fitting:
            raise InputError(
                f"{name} takes shape {input.shape}, not {height}×{width}×{channels} images."
            )
        self.layout: tuple[int, ...] = fitting[0]

    @abstractmethod
    def invoke(self, inputs: NDArray[Any]) -> NDArray[Any]:
        """Raw outputs, a row an image, for any number of inputs in the model's type and layout."""

    def in_batches(self, run: Callable[[NDArray[Any]], Any], inputs: NDArray[Any]) -> NDArray[Any]:
        """Call `run` on batches of the size that the model fixes, padding the last."""
        size, count = self.input.shape[0] or len(inputs), len(inputs)
        if count % size:
            inputs = np.resize(inputs, (count + -count % size, *self.layout))
        results = [run(batch) for batch in inputs.reshape(-1, size, *self.layout)]
        return np.stack(results).reshape(len(inputs), -1)[:count]

    def encode(self, images: Images) -> NDArray[Any]:
        """Images as the model's input tensor holds them."""
        if images.shape[1:] != self.shape:
            raise InputError(f"{self.name} takes images of {self.shape}, not {images.shape[1:]}.")
        port, pixels = self.input, self.contract.dtype == "uint8"
        if pixels != (images.dtype == np.uint8):
            raise InputError(f"{self.name} takes {self.contract.dtype} images, not {images.dtype}.")
        if pixels and port.dtype in ("int8", "uint8") and not (self.foreign and port.scale):
            values = images if port.dtype == "uint8" else (images ^ 0x80).view(np.int8)
        elif not pixels and self.quantized and not self.foreign:
            values = port.quantize(images)
        else:
            values = port.quantize(to_float(images, self.contract))
        if len(self.layout) == 3 and self.layout != self.shape:
            values = values.transpose(0, 3, 1, 2)
        return np.ascontiguousarray(values).reshape(len(images), *self.layout)

    def outputs(self, images: Images) -> Scores:
        """The model's outputs as real numbers, a row an image."""
        if not len(images):
            return np.empty((0, math.prod(self.output.shape[1:])), np.float32)
        step = math.ceil(_CHUNK_VALUES / math.prod(self.shape))
        raw = [self.invoke(self.encode(images[i : i + step])) for i in range(0, len(images), step)]
        values = self.output.dequantize(np.concatenate(raw)).reshape(len(images), -1)
        if np.isnan(values).any():
            raise NotANumber(f"{self.name} gives NaN: it is damaged, or wants another input range.")
        return values

    def probabilities(self, images: Images) -> Scores:
        """A column a class. Logits go through a softmax, and a single output becomes two."""
        values = self.outputs(images)
        single = values.shape[1] == 1
        if self.squashed:
            return np.hstack([1 - values, values]) if single else values
        if single:
            values = np.hstack([np.zeros_like(values), values])
        elif (values >= 0).all() and np.allclose(values.sum(axis=1), 1, atol=1e-3):
            return values  # a softmax that is spelt out in other operators
        values = np.clip(values, -1e30, 1e30)
        powers = np.exp(values - values.max(axis=1, keepdims=True))
        return np.asarray(powers / powers.sum(axis=1, keepdims=True), np.float32)


def open_runner(
    model: Path | bytes,
    contract: InputContract | None = None,
    *,
    threads: int = 1,
    foreign: bool = False,
) -> Runner:
    """Load a `.tflite` or `.onnx` file, or the bytes of a TFLite model.

    Without a contract, the image's shape is read from the model and its range is 0..1. Pass
    `foreign` for a quantized file that is not a bundle's.
    """
    kind: Any
    if isinstance(model, bytes) or model.suffix.lower() == ".tflite":
        from edgeclf.runtimes.litert import LiteRunner as kind
    elif model.suffix.lower() == ".onnx":
        from edgeclf.runtimes.ort import OnnxRunner as kind
    else:
        raise InputError(f"{model} cannot be run: expected a .tflite or .onnx file.")

    def first_inference() -> None:
        trial = kind(model, contract, 1, foreign)
        trial.outputs(np.zeros((1, *trial.shape), trial.contract.dtype))

    with quiet():
        if isinstance(model, Path):
            rehearse(str(model), first_inference)
        runner: Runner = kind(model, contract, threads, foreign)
    return runner


@contextmanager
def refusals(name: str, runtime: str) -> Iterator[None]:
    """Report what a runtime raises as a fault of the file. Their errors share no base class."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        reason = " ".join(str(error).split())[:200]
        raise InputError(f"{name} is damaged, or {runtime} cannot run it: {reason}") from error


def _fits(sizes: tuple[int, ...], layout: tuple[int, ...]) -> bool:
    return len(sizes) == len(layout) and all(
        size in (0, wanted) for size, wanted in zip(sizes, layout, strict=True)
    )


def _likely_shape(sizes: tuple[int, ...]) -> tuple[int, ...]:
    """Height, width and channels. A flat input is taken as square, and a free size as 224."""
    if len(sizes) == 1:
        for channels in _CHANNELS:
            side = math.isqrt(sizes[0] // channels)
            if side and side * side * channels == sizes[0]:
                return side, side, channels
        sizes = 1, *sizes
    if len(sizes) == 2:
        sizes = *sizes, 1
    elif sizes[2] not in _CHANNELS and sizes[0] in _CHANNELS:
        sizes = *sizes[1:], sizes[0]
    return tuple(size or 224 for size in sizes)
