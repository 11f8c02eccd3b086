"""`edgeclf report`: the HTML report."""

from pathlib import Path

import click

from edgeclf.cli import options
from edgeclf.cli.output import print_json


@click.command()
@click.argument("bundle", type=options.PATH, required=False)
@options.data
@click.option("--out", type=options.PATH, help="The file.  [default: reports/NAME.html]")
@click.option("--no-images", is_flag=True, help="Leave out all pictures and their file names.")
@click.option("--plots", type=options.PATH, help="A folder for the plots as PNG files.")
@options.limits
@options.common
def command(
    bundle: Path | None,
    data: str | None,
    out: Path | None,
    no_images: bool,
    plots: Path | None,
    max_drop: float,
    max_class_drop: float,
    as_json: bool,
) -> None:
    """Write one offline HTML page about a bundle.

    The gate runs again for it. A failure is shown on the page, and is no error here.

    \b
    Example:
      edgeclf report exported/fashion-cnn --no-images
    """
    from edgeclf.bundle import open_bundle
    from edgeclf.report.api import report_data, report_path, write_report
    from edgeclf.verify.api import verify_bundle
    from edgeclf.verify.gate import Limits

    opened = open_bundle(bundle)
    out = report_path(opened, out, images=not no_images)
    dataset = report_data(opened, data)
    verdict = verify_bundle(opened, data=dataset, limits=Limits(max_drop, max_class_drop))
    write_report(opened, out, data=dataset, images=not no_images, verdict=verdict, plots=plots)
    if as_json:
        return print_json({"report": out, "plots": plots, "passed": verdict.passed})
    click.echo(f"Wrote {out}: the gate {'passed' if verdict.passed else 'FAILED'}.")
