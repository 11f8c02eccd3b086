"""The gate's verdict on a terminal."""

from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from edgeclf.verify.gate import Verdict


def print_verdict(verdict: "Verdict", *, brief: bool = False) -> None:
    for check in verdict.failures if brief else verdict.checks:
        click.echo(
            f"{'ok  ' if check.passed else 'FAIL'} {check.file} {check.name}: {check.detail}"
        )
    click.echo(f"Gate {'passed' if verdict.passed else 'FAILED'}.")
