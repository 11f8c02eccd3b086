"""Every later release must open what format 1 stored. Never regenerate tests/formats."""

from pathlib import Path

SAMPLES = Path(__file__).parent / "formats"


def test_a_format_1_bundle_verifies(cli):
    assert "Gate passed" in cli("verify", SAMPLES / "bundle-1").stdout


def test_a_format_1_run_exports_its_pruned_stage(cli):
    cli("export", "--int8", SAMPLES / "run-1", "--out", "again")
    sizes = [Path(f, "model.int8.tflite").stat().st_size for f in ("again", SAMPLES / "bundle-1")]
    assert sizes[0] < 1.2 * sizes[1]
