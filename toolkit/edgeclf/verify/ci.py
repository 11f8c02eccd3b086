"""A verdict as JUnit XML and as Markdown, for CI systems."""

import os
import re
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from edgeclf.errors import InputError
from edgeclf.verify.gate import Verdict
from edgeclf.verify.tables import Table, accuracy_table, detail_tables, headline

_MARK = "<!-- written by edgeclf verify -->"
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&$#@]|:(?=\S)")


def to_junit(verdict: Verdict) -> str:
    """A test case for each check. A failure's reason is both its message and its text."""
    counts = {"tests": str(len(verdict.checks)), "failures": str(len(verdict.failures))}
    root = Element("testsuites", counts | {"name": "edgeclf verify", "errors": "0"})
    suite = SubElement(root, "testsuite", counts | {"name": verdict.name, "errors": "0"})
    why = verdict.diagnosis
    for check in verdict.checks:
        name = f"{check.file}: {check.name}"
        case = SubElement(suite, "testcase", name=name, classname=verdict.name, time="0")
        if check.passed:
            SubElement(case, "system-out").text = check.detail
        else:
            reason = f"{name}: {check.detail}"
            cause = f"\nCause: {why.cause}. {why.explanation}\n{why.advice}" if why else ""
            SubElement(case, "failure", message=reason, type=check.name).text = reason + cause
    SubElement(suite, "system-out").text = "\n".join([headline(verdict), *verdict.notes])
    indent(root)
    body = _NOT_XML.sub("\ufffd", tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{_MARK}\n{body}\n'


def to_markdown(verdict: Verdict) -> str:
    """The outcome and its cause first, and the details folded away."""
    parts = [f"### {_escape(verdict.name)}\n\n**{headline(verdict)}**"]
    if why := verdict.diagnosis:
        # Advice is our own text, whose backquotes are meant as Markdown.
        parts += [f"**Cause: {why.cause}.** {_escape(why.explanation)}", why.advice]
    rows: list[tuple[str, ...]] = [
        ("ok" if check.passed else "FAIL", check.file, check.name, check.detail)
        for check in verdict.checks
    ]
    header = "", "file", "check", "result"
    if failed := [row for row in rows if row[0] == "FAIL"]:
        parts.append(_table(Table("Failed checks", header, failed, text_columns=4)))
    details = [Table("All checks", header, rows, text_columns=4)]
    if verdict.comparisons:
        parts.append(_table(accuracy_table(verdict)))
        details += detail_tables(verdict)
    parts += [f"> {_escape(note)}" for note in verdict.notes]
    parts += ["<details><summary>Details</summary>", *map(_table, details), "</details>"]
    return "\n\n".join([_MARK, *parts]) + "\n"


def check_writable(path: Path) -> None:
    """Refuse a file that holds anything but an earlier verdict."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; expected the name of a file to write.")
    if path.is_file() and not _is_job_summary(path):
        with path.open("rb") as file:
            start = file.read(100)
        if start.strip() and _MARK.encode() not in start:
            raise InputError(f"{path} exists and edgeclf did not write it; choose another name.")


def write_output(path: Path, text: str) -> None:
    """Replace an earlier verdict, or add to GitHub's job summary, which a step's commands share."""
    check_writable(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open(
        "a" if _is_job_summary(path) else "w", encoding="utf-8", errors="replace"
    ) as out:
        out.write(text)


def _is_job_summary(path: Path) -> bool:
    return str(path) == os.environ.get("GITHUB_STEP_SUMMARY")


def _escape(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.splitlines()))


def _table(table: Table) -> str:
    rule = [":--" if i < table.text_columns else "--:" for i in range(len(table.header))]
    header, *rows = ([_escape(cell) for cell in row] for row in (table.header, *table.rows))
    lines = [f"| {' | '.join(row)} |" for row in (header, rule, *rows)]
    return "\n".join([f"{_escape(table.title)}\n", *lines])
