"""Writes docs/cli.md from the commands' own help."""

from pathlib import Path

import click

from edgeclf.cli.main import main

PAGE = Path(__file__).parent.parent / "docs" / "cli.md"


def sections(command, name, parent=None):
    context = click.Context(command, parent, name, terminal_width=80, **command.context_settings)
    yield f"## {context.command_path}\n\n```\n{command.get_help(context)}\n```\n"
    if isinstance(command, click.Group):
        for child in command.list_commands(context):
            yield from sections(command.get_command(context, child), child, context)


def page():
    intro = (
        "# Command reference\n\nGenerated from `--help`. For completion in bash, run\n"
        '`eval "$(_EDGECLF_COMPLETE=bash_source edgeclf)"`; zsh and fish have `zsh_source` and '
        "`fish_source`.\n"
    )
    return "\n".join([intro, *sections(main, "edgeclf")])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
