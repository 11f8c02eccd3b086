"""The edgeclf benchmark runner: latency and memory of .tflite and .onnx files.

It needs Python 3.8 or later, NumPy, and LiteRT or ONNX Runtime. For example:

    python3 THIS_FILE model.int8.tflite model.int8.onnx --threads 1,2,4
"""

# This one file is sent to boards, so it imports nothing from edgeclf.
from __future__ import annotations

import argparse
import base64
import functools
import gc
import importlib
import json
import os
import platform
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

try:
    import numpy as np
except ImportError:
    sys.exit(f"NumPy is missing: {sys.executable} -m pip install numpy")

# Otherwise ONNX Runtime leaves a device id and a database on the board, and uploads events.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

TURN_SECONDS = 0.005
WARM_UP_SECONDS = 0.02
KEPT_PER_TURN = 200
MIN_TURNS = 12
PROBE_INPUTS = 32
PROBE_SECONDS = 2
PROBE_TIMEOUT = 120
MAX_INPUT_VALUES = 2**26


class Failure(Exception):
    """A model cannot be measured; `file` is its position among the files."""

    def __init__(self, file: int, reason: str) -> None:
        super().__init__(reason)
        self.file = file


def batch_of_one(sizes: list[int]) -> tuple[int, ...]:
    """A size below 1 is free. Only the batch may be: latency depends on the others."""
    if min(sizes[1:], default=1) < 1:
        raise ValueError("its input has no fixed size; export it at the size you will use")
    return tuple(max(size, 1) for size in sizes)


class LiteRT:
    title = "LiteRT"
    # Only the older package was ever built for Python 3.8 and for 32-bit boards.
    older = sys.version_info[1] == 8 or sys.maxsize < 2**32
    package = "tflite-runtime" if older else "ai-edge-litert"
    modules: tuple[str, ...] = ("ai_edge_litert.interpreter", "tflite_runtime.interpreter")
    # One float that is both input and output, and no operator.
    empty = base64.b64decode(
        "GAAAAFRGTDMAAA4AFAAQAAwACAAAAAQADgAAABAAAAAcAAAAdAAAAAMAAAABAAAACAAAAAQABAAEAAAAAQAAABAAAAAM"
        "ABQAEAAMAAgABAAMAAAAEAAAABAAAAAUAAAAGAAAAAAAAAABAAAAAAAAAAEAAAAAAAAAAQAAAAwAAAAAAAYACAAEAAYA"
        "AAAEAAAAAQAAAAEAAAAAAAAA"
    )

    def __init__(self, model: str | bytes, threads: int) -> None:
        source = {"model_path" if isinstance(model, str) else "model_content": model}
        self.interpreter = library(LiteRT).Interpreter(**source, num_threads=threads)
        self.details = self.interpreter.get_input_details()
        self.inputs = [(self.shape(each), np.dtype(each["dtype"])) for each in self.details]
        self.interpreter.allocate_tensors()
        # invoke() wraps this in Python that looks for views of the tensors; none are taken here.
        self.call = self.interpreter._interpreter.Invoke

    @staticmethod
    def shape(details: dict[str, Any]) -> tuple[int, ...]:
        """The converter stores a free size as 1."""
        free = details["shape"] * details["shape_signature"] == -1
        return batch_of_one(np.where(free, 0, details["shape"]).tolist())

    def run(self, arrays: list[Any]) -> Any:
        """The first output, as real numbers. Afterwards `call` repeats this inference."""
        for position, each in enumerate(self.details):
            self.interpreter.set_tensor(each["index"], arrays[position])
        self.call()
        output = self.interpreter.get_output_details()[0]
        scale, zero_point = output["quantization"]
        values = self.interpreter.get_tensor(output["index"]).astype(float)
        return (values - zero_point) * (scale or 1)


class OnnxRuntime:
    title, package = "ONNX Runtime", "onnxruntime"
    modules: tuple[str, ...] = ("onnxruntime",)
    empty = base64.b64decode("CAc6JRIBZ1oPCgF4EgoKCAgBEgQKAggBYg8KAXgSCgoICAESBAoCCAFCBAoAEA0=")

    def __init__(self, model: str | bytes, threads: int) -> None:
        ort = library(OnnxRuntime)
        options = ort.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self.session = ort.InferenceSession(
            model, options, providers=["CPUExecutionProvider"], enable_fallback=False
        )
        self.inputs = [
            (
                batch_of_one([size if isinstance(size, int) else 0 for size in each.shape]),
                np.dtype("float32" if each.type == "tensor(float)" else each.type[7:-1]),
            )
            for each in self.session.get_inputs()
        ]
        self.binding = self.session.io_binding()
        # The native call, on bound buffers: no Python wrapper, no copies, no options to build.
        self.call = functools.partial(
            self.session._sess.run_with_iobinding, self.binding._iobinding, ort.RunOptions()
        )

    def run(self, arrays: list[Any]) -> Any:
        """The first output. Afterwards `call` repeats this inference."""
        self.bound = arrays  # The binding borrows their memory.
        for position, each in enumerate(self.session.get_inputs()):
            self.binding.bind_cpu_input(each.name, arrays[position])
        self.binding.bind_output(self.session.get_outputs()[0].name)
        self.call()
        return self.binding.copy_outputs_to_cpu()[0].astype(float)


if TYPE_CHECKING:
    Model = LiteRT | OnnxRuntime


def runtime_for(file: str) -> type[Model]:
    return OnnxRuntime if file.lower().endswith(".onnx") else LiteRT


def library(runtime: type[Model]) -> Any:
    for name in runtime.modules:
        with suppress(ModuleNotFoundError):
            return importlib.import_module(name)
    raise ImportError(
        f"{runtime.title} is missing: {sys.executable} -m pip install {runtime.package}"
    )


def synthetic_inputs(model: Model, seed: int = 0) -> list[Any]:
    """Coarse random patches, the same on every machine. Plain noise would all score alike."""
    random, arrays = np.random.RandomState(seed), []
    for shape, dtype in model.inputs:
        if np.prod(shape, dtype=float) > MAX_INPUT_VALUES:
            raise ValueError(f"its input has more than {MAX_INPUT_VALUES:,} values")
        values = random.random_sample([min(size, 5) for size in shape]) ** (1 + seed % 4)
        for axis, size in enumerate(shape):
            values = values.take(np.arange(size) * min(size, 5) // size, axis)
        if dtype.kind in "iu" and dtype.itemsize <= 2:
            values = values * (2 ** (8 * dtype.itemsize) - 1) + np.iinfo(dtype).min
        arrays.append(np.array(values, dtype, order="C"))
    return arrays


def ready(runtime: type[Model], model: str | bytes, threads: int) -> Model:
    """The model, loaded and given an input, so that its `call` runs one inference."""
    opened = runtime(model, threads)
    opened.run(synthetic_inputs(opened))
    return opened


def time_calls(call: Callable[[], object], seconds: float) -> Any:
    """Microseconds for each call of a burst, less the first ones, which meet cold caches."""
    clock, samples = time.perf_counter_ns, []
    stop, end = 0, clock() + seconds * 1e9
    while stop < end:
        start = clock()
        call()
        stop = clock()
        samples.append(stop - start)
    return np.array((samples[1:] or samples)[-KEPT_PER_TURN:]) / 1e3


def wait_until_idle() -> None:
    """LiteRT's worker threads spin for a while after an inference, on the next model's cores."""
    for _ in range(50):
        used = time.process_time()
        time.sleep(0.005)
        if time.process_time() - used < 0.001:
            return


def interleave(
    models: Sequence[Model],
    seconds: float,
    threads: int = 1,
    on_round: Callable[[float], None] = lambda share: None,
) -> list[dict[str, Any]]:
    """Time the models in turns for `seconds` in all, so that changes of speed fall on all alike.

    An empty model of each runtime takes turns too. Its median is the cost of the clock, Python and
    entering the runtime, and is subtracted.
    """
    empties = {type(model): ready(type(model), model.empty, 1) for model in models}
    turns: dict[Any, list[Any]] = {model: [] for model in (*models, *empties.values())}
    for model in models:
        time_calls(model.call, WARM_UP_SECONDS)
    started, rounds = time.monotonic(), 0
    gc.disable()
    try:
        while rounds < MIN_TURNS or time.monotonic() - started < seconds:
            for model in models:
                turns[model].append(time_calls(model.call, TURN_SECONDS))
                if threads > 1:
                    wait_until_idle()
            for empty in empties.values():
                turns[empty].append(time_calls(empty.call, TURN_SECONDS / 20))
            rounds += 1
            on_round(min(rounds / MIN_TURNS, (time.monotonic() - started) / seconds, 1))
    finally:
        gc.enable()
    return [summarise(turns[model], turns[empties[type(model)]]) for model in models]


def summarise(turns: list[Any], empty_turns: list[Any]) -> dict[str, Any]:
    """Percentiles above the empty model's median, and whether they can be trusted."""
    overhead = float(np.median(np.concatenate(empty_turns)))
    samples = np.concatenate(turns)
    median, p95, p99 = np.percentile(samples, [50, 95, 99])
    quarters = [
        np.median(np.concatenate(turns[len(turns) * part // 4 : len(turns) * (part + 1) // 4]))
        for part in range(4)
    ]
    drift, unsteady = max(quarters) / min(quarters) - 1, None
    if drift > 0.1:
        unsteady = f"the median moved by {drift:.0%} during the run"
    elif p95 > 1.5 * median:
        unsteady = f"p95 is {p95 / median:.1f} times the median"
    # A model too small to tell from the empty one reads as 1 ns, so that ratios stay finite.
    net = np.maximum(np.array([median, p95, p99]) - overhead, 0.001).round(3).tolist()
    return {
        "median_us": net[0],
        "p95_us": net[1],
        "p99_us": net[2],
        "overhead_us": round(overhead, 3),
        "samples": len(samples),
        "unsteady": unsteady,
    }


def peak_memory() -> int | None:
    """The most this process has had resident. getrusage would count its parent's peak too."""
    with suppress(OSError):
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    return None


def cpu_name() -> str:
    """The board's model where Linux gives one, as on a Raspberry Pi; else the processor's."""
    names = []
    with suppress(OSError):
        names += re.findall(r"(?m)^model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    with suppress(OSError):
        names.insert(0, Path("/proc/device-tree/model").read_text().rstrip("\0"))
    name = names[0] if names else platform.processor() or "Unknown CPU"
    return f"{name} ({platform.machine()}, {os.cpu_count()}-core)"


def cold_start(file: str, threads: int) -> dict[str, Any]:
    """What only a fresh process can measure, and the outputs that machines are compared by."""
    runtime = runtime_for(file)
    package = sys.modules[library(runtime).__name__.split(".")[0]]
    np.random.RandomState(0)  # NumPy loads this on first use, which is not the model's memory.
    before, started = peak_memory(), time.perf_counter()
    model = runtime(file, threads)
    loaded = time.perf_counter()
    inputs = synthetic_inputs(model)
    fed = time.perf_counter()
    outputs = [model.run(inputs)]
    ran, peak = time.perf_counter(), peak_memory()
    while len(outputs) < PROBE_INPUTS and time.perf_counter() - ran < PROBE_SECONDS:
        outputs.append(model.run(synthetic_inputs(model, len(outputs))))
    return {
        "runtime": f"{runtime.title} {package.__version__}",
        "load_ms": round((loaded - started) * 1e3, 3),
        "first_us": round((ran - fed) * 1e6, 1),
        "peak_bytes": peak,
        "added_bytes": peak and before and peak - before,
        "outputs": [output.ravel()[:10_000].tolist() for output in outputs],
    }


def probe(position: int, file: str, threads: int) -> dict[str, Any]:
    """`cold_start` in a process of its own, which a damaged model may crash without harm."""
    command = [sys.executable, __file__, "--probe", f"--threads={threads}", "--", file]
    try:
        child = subprocess.run(command, capture_output=True, timeout=PROBE_TIMEOUT)
    except subprocess.TimeoutExpired:
        raise Failure(position, f"it gave no answer in {PROBE_TIMEOUT} s") from None
    if not child.stdout.strip():
        crash = f"it crashed {runtime_for(file).title} (status {child.returncode})"
        raise Failure(position, f"{crash}: it is damaged, or memory ran out")
    result: dict[str, Any] = json.loads(child.stdout.splitlines()[-1])
    if "error" in result:
        raise Failure(position, result["error"])
    return result


def measure(
    files: Sequence[str], threads: Sequence[int], seconds: float, emit: Callable[..., None]
) -> Iterator[dict[str, Any]]:
    """A row for each file and thread count. Files whose runtime is missing are emitted as such."""
    usable = {}
    for position, file in enumerate(files):
        try:
            library(runtime_for(file))
            usable[position] = file
        except ImportError as error:
            emit(file=position, missing=str(error))
    for phase, count in enumerate(threads if usable else ()):
        emit(done=phase / len(threads))
        cold = [probe(position, file, count) for position, file in usable.items()]
        told = time.monotonic()

        def on_round(share: float, phase: int = phase) -> None:
            nonlocal told
            # Besides the progress bar, this write ends the run once the connection has dropped.
            if time.monotonic() - told > 0.25:
                told = time.monotonic()
                emit(done=(phase + share) / len(threads))

        models = [ready(runtime_for(file), file, count) for file in usable.values()]
        warm = interleave(models, seconds * len(models), count, on_round)
        for row, position in enumerate(usable):
            yield {"file": position, "threads": count, "cpu": cpu_name(), **cold[row], **warm[row]}


def thread_counts(text: str) -> list[int]:
    counts = list(dict.fromkeys(map(int, text.split(","))))
    if not all(1 <= count <= 256 for count in counts):
        raise ValueError("expected counts from 1 to 256, such as 1,2,4")
    return counts


def duration(text: str) -> float:
    if not 0 < float(text) <= 600:
        raise ValueError("expected seconds above 0, up to 600")
    return float(text)


def describe(files: Sequence[str], file: int | None = None, **event: Any) -> str:
    """An event as text, for someone who runs this file by hand."""
    if file is None:
        return ""
    if "median_us" not in event:
        return f"{files[file]}: {event.get('missing') or event['error']}\n"
    lines = [
        "{threads} thread(s), {runtime}, {cpu}",
        "median {median_us:.2f} us, p95 {p95_us:.2f} us, p99 {p99_us:.2f} us "
        "(call overhead of {overhead_us:.2f} us subtracted)",
        "load {load_ms:.1f} ms, first inference {first_us:.0f} us",
    ]
    if event["peak_bytes"]:
        lines.append("peak memory {peak_bytes:,} bytes, {added_bytes:,} of it added by the model")
    if event["unsteady"]:
        lines.append("warning, unsteady timing: {unsteady}")
    return files[file] + "\n" + "".join(f"  {line.format(**event)}\n" for line in lines)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", nargs="+")
    parser.add_argument("--threads", type=thread_counts, default=[1], metavar="N[,N]")
    parser.add_argument("--seconds", type=duration, default=1.0, help="for each file and count")
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")
    parser.add_argument("--probe", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()

    def emit(**event: Any) -> None:
        as_json = options.json or options.probe
        text = json.dumps(event) + "\n" if as_json else describe(options.files, **event)
        print(text, end="", flush=True)

    if options.probe:
        try:
            emit(**cold_start(options.files[0], options.threads[0]))
        except Exception as error:  # The runtimes' own exceptions have no narrower base.
            emit(error=" ".join(str(error).split())[:300] or type(error).__name__)
        return 0
    status = 2
    try:
        for row in measure(options.files, options.threads, options.seconds, emit):
            emit(**row)
            status = 0
    except Failure as failure:
        emit(file=failure.file, error=str(failure))
        return 2
    return status


if __name__ == "__main__":
    sys.exit(main())
