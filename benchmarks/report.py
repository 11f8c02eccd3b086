"""The Fashion-MNIST report. Targets: under 8 MB, written in 5 s, usable 1 s after opening."""

import shutil
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.process import REFERENCE, measure
from tests.report.chromium import run_chromium

BUNDLE = REFERENCE / "fashion-cnn"
LAST_IMAGE_DRAWN = """async () => {
    const slider = document.getElementById("slider");
    slider.value = slider.max;
    slider.dispatchEvent(new Event("input", { bubbles: true }));
    const context = document.querySelector("#about canvas").getContext("2d");
    while (!context.getImageData(0, 0, 1, 1).data[3]) await new Promise(requestAnimationFrame);
}"""


def main(shared: Path, bundle: Path = BUNDLE) -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        file, data = scratch / "report.html", shared / "data/fashion-mnist"
        command = "-m", "edgeclf", "report", bundle, "--data", data, "--out", file
        measure("report --plots", scratch, *command, "--plots", scratch / "plots")
        measure("report", scratch, *command)
        print(f"{'its size':44}{file.stat().st_size / 1e6:7.2f} MB")
        with run_chromium(shutil.which("chromium")) as browser:
            page = browser.new_page()
            started = time.perf_counter()
            page.goto(file.as_uri())
            page.evaluate(LAST_IMAGE_DRAWN)
            print(f"{'opened, and the last image drawn':44}{time.perf_counter() - started:7.2f} s")


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
