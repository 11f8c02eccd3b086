"""Whether a model fails because of how it is fed: its input range, clipping or colour order."""

import numpy as np

from edgeclf.contract import InputContract, Scaling
from edgeclf.data.dataset import Images
from edgeclf.data.scaling import to_float
from edgeclf.runtimes.runner import NotANumber, Runner, open_runner
from edgeclf.verify.case import Case, Model
from edgeclf.verify.gate import Diagnosis
from edgeclf.verify.scaling import as_options, usual_ranges

_CLIPPED_SHARE = 0.02
_FEWEST_LEVELS = 16


def seen_contract(model: Model) -> InputContract:
    """The contract under which a float twin sees what the quantized model takes its input for."""
    port, contract = model.runner.input, model.contract
    if model.foreign or not port.scale:
        return contract
    scaling = Scaling()
    if contract.dtype == "uint8":
        black = port.scale * (np.iinfo(port.dtype).min - port.zero_point)
        scaling = Scaling(low=black, high=black + port.scale * contract.white)
    return _scaled(contract, scaling)


def input_fault(case: Case, twin: bytes | None, images: Images) -> Diagnosis | None:
    """Feed the model in other ways, and see whether one brings it back to the baseline."""
    model, name = case.main, case.main.path.name
    if model.foreign and (fault := _range_misfit(model, images)):
        return Diagnosis(
            "input range",
            f"{name}'s input {fault}.",
            "Quantize it again, calibrating on images scaled as the baseline takes them "
            f"({as_options(model.contract.scaling)}), as `edgeclf export --int8` does. "
            "A file that edgeclf exported takes pixels instead: verify it inside its bundle.",
        )
    expected = case.baseline.runner.probabilities(images)

    def distance(runner: Runner, images: Images = images) -> float:
        try:
            return float(np.abs(runner.probabilities(images) - expected).mean())
        except NotANumber:
            return 1.0

    as_fed = distance(model.runner)
    if images.shape[-1] == 3 and distance(model.runner, images[..., ::-1]) < as_fed / 3:
        return Diagnosis(
            "colour order",
            f"{name} matches the baseline only with red and blue swapped.",
            "Export it again; pass --bgr if, and only if, the float model takes blue first.",
        )
    seen = seen_contract(model)
    # A bundle's file gets pixels whatever its scale, so only its twin can be given other ranges.
    source = twin if model.runner.input.scale and not model.foreign else model.path
    if source is None or seen.dtype != "uint8":
        return None
    width = seen.scaling.high - seen.scaling.low
    unit = Scaling(low=seen.scaling.low / width, high=seen.scaling.high / width)
    scalings = [seen.scaling, unit, model.contract.scaling, *usual_ranges(seen, Scaling())]
    distances = {
        scaling: distance(open_runner(source, _scaled(seen, scaling), foreign=model.foreign))
        for scaling in dict.fromkeys(scalings)
    }
    best = min(distances, key=distances.__getitem__)
    if distances[best] >= min(as_fed / 3, distances[seen.scaling] / 2):
        return None
    return Diagnosis(
        "input range",
        f"{name} has the wrong input scale: it is given {_span(seen.scaling)} for black to white, "
        f"but its weights match the baseline on {_span(best)}.",
        f"Export it again, with the baseline's {as_options(case.baseline.contract.scaling)}.",
    )


def _range_misfit(model: Model, images: Images) -> str | None:
    port, wanted = model.runner.input, to_float(images, model.contract)
    if not port.scale:
        return None
    span = np.iinfo(port.dtype)
    low, high = port.dequantize(np.array([span.min, span.max]))
    ranges = f"holds {low:.3g}..{high:.3g}, and the images {wanted.min():.3g}..{wanted.max():.3g}"
    slack = (high - low) / 10
    clipped = np.mean((wanted < low - slack) | (wanted > high + slack))
    levels = round(float(np.ptp(wanted)) / port.scale) + 1
    if clipped > _CLIPPED_SHARE:
        return f"{ranges}: {clipped:.0%} of the values are clipped"
    return f"{ranges}: they use only {levels} of its levels" if levels < _FEWEST_LEVELS else None


def _scaled(contract: InputContract, scaling: Scaling) -> InputContract:
    return contract.model_copy(update={"scaling": scaling})


def _span(scaling: Scaling) -> str:
    return f"{scaling.low + 0:.3g}..{scaling.high:.3g}"
