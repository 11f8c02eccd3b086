"""The gate's verdict on a terminal."""

import textwrap
from typing import TYPE_CHECKING

import click

from edgeclf.cli.output import print_table

if TYPE_CHECKING:
    from edgeclf.verify.gate import Verdict


def print_verdict(verdict: "Verdict", *, brief: bool = False) -> None:
    """The outcome comes last, where a log ends. `brief` leaves out tables and passed checks."""
    from edgeclf.verify.tables import accuracy_table, detail_tables, headline

    if verdict.comparisons and not brief:
        for table in (*detail_tables(verdict), accuracy_table(verdict)):
            _paragraph(table.title)
            print_table(table.header, table.rows, table.text_columns)
            click.echo()
    checks = verdict.failures if brief else verdict.checks
    files = list(dict.fromkeys(check.file for check in checks))
    for file in files:
        _paragraph(file)
        for check in (check for check in checks if check.file == file):
            mark = "ok  " if check.passed else "FAIL"
            _paragraph(f"  {mark} {check.name}: {check.detail}", indent=7)
    if files:
        click.echo()
    for note in verdict.notes:
        _paragraph(note)
    click.secho(headline(verdict), fg="green" if verdict.passed else "red", bold=True)
    if why := verdict.diagnosis:
        _paragraph(f"Cause: {why.cause}. {why.explanation}")
        _paragraph(why.advice)


def _paragraph(text: str, indent: int = 0) -> None:
    click.echo(textwrap.fill(text, 80, subsequent_indent=" " * indent, break_on_hyphens=False))
