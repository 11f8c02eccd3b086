"""What a model expects of its input, and how its data is divided."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt, model_validator


class Value(BaseModel):
    """A frozen value that is stored as JSON or TOML, where an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Scaling(Value):
    """How pixels become the float model's input.

    Black maps to `low` and white to `high`. The channels are reversed if `bgr`; then `mean` is
    subtracted and the result divided by `std`, each one number or one a channel, in the model's
    order. Data stored as floats skips `low` and `high`.
    """

    low: float = 0.0
    high: float = 1.0
    mean: tuple[float, ...] = (0.0,)
    std: tuple[PositiveFloat, ...] = (1.0,)
    bgr: bool = False


class InputContract(Value):
    """The image that every file of a bundle takes.

    `scaling` concerns the float files alone. For 8-bit images the int8 `.tflite` takes
    `pixel - 128` and the int8 `.onnx` the pixels themselves, in RGB order. For float data the
    `.tflite` takes the data quantized by its input tensor's own scale, and the `.onnx` the data.
    """

    height: PositiveInt
    width: PositiveInt
    channels: PositiveInt
    dtype: Literal["uint8", "float32"] = "uint8"
    white: PositiveInt = 255
    colour_order: Literal["RGB"] = "RGB"
    resize: Literal["bilinear, antialiased"] = "bilinear, antialiased"
    crop: Literal["centre"] = "centre"
    scaling: Scaling = Scaling()

    @model_validator(mode="after")
    def _a_number_for_each_channel(self) -> "InputContract":
        if {len(self.scaling.mean), len(self.scaling.std)} - {1, self.channels}:
            raise ValueError(f"mean and std take 1 number, or {self.channels}")
        return self

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels


class SplitPlan(Value):
    """Where validation images come from when the data has no `val` split.

    `first`, `last`, `random` (stratified, with a fixed seed) and `hash` take `size` images, or that
    share if below 1, from the training split. `test` takes a third of the test split, by hash, for
    a model that may have seen all the training images. `none` takes nothing.
    """

    validation: Literal["hash", "first", "last", "random", "test", "none"] = "hash"
    size: PositiveFloat = 0.15
