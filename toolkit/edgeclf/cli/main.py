"""The `edgeclf` command, and the one place where errors become exit codes."""

import importlib
import pkgutil
import traceback
from typing import Any

import click

from edgeclf.cli import commands
from edgeclf.cli.options import VERBOSE
from edgeclf.errors import InputError, explain

BAD_INPUT, INTERNAL_FAULT, INTERRUPTED = 2, 3, 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{commands.__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(INTERRUPTED)
        except (InputError, OSError, ModuleNotFoundError) as error:
            click.echo(f"Error: {explain(error)}", err=True)
            ctx.exit(BAD_INPUT)
        except Exception as error:
            if ctx.meta.get(VERBOSE):
                traceback.print_exc()
            click.echo(f"Internal fault: {error!r}\n--verbose shows the traceback.", err=True)
            ctx.exit(INTERNAL_FAULT)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="edgeclf")
def main() -> None:
    """Take an image classifier to an edge device: prune, quantize, verify, measure.

    \b
    Example:
      edgeclf run digits-mlp
    """
