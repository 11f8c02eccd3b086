"""The gate's verdict on a terminal."""

import os
from typing import TYPE_CHECKING

import click

from edgeclf.cli.output import print_paragraph, print_table

if TYPE_CHECKING:
    from edgeclf.verify.gate import Verdict


def print_verdict(verdict: "Verdict", *, brief: bool = False) -> None:
    """The outcome comes last, where a log ends. `brief` leaves out tables and passed checks."""
    from edgeclf.verify.tables import accuracy_table, detail_tables, headline

    if verdict.comparisons and not brief:
        for table in (*detail_tables(verdict), accuracy_table(verdict)):
            print_paragraph(table.title)
            print_table(table.header, table.rows, table.text_columns)
            click.echo()
    checks = verdict.failures if brief else verdict.checks
    files = list(dict.fromkeys(check.file for check in checks))
    for file in files:
        print_paragraph(file)
        for check in (check for check in checks if check.file == file):
            mark = "ok  " if check.passed else "FAIL"
            print_paragraph(f"  {mark} {check.name}: {check.detail}", indent=7)
    if files:
        click.echo()
    for note in verdict.notes:
        print_paragraph(note)
    colour = None if os.environ.get("NO_COLOR") else "green" if verdict.passed else "red"
    click.secho(headline(verdict), fg=colour, bold=True)
    if why := verdict.diagnosis:
        print_paragraph(f"Cause: {why.cause}. {why.explanation}")
        print_paragraph(why.advice)
