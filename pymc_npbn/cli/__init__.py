"""The ``pymc-npbn`` command.

Commands import the library when they run, so that ``--help`` answers at once.
"""

import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, Any

import typer

import pymc_npbn as npbn
from pymc_npbn.cli import models, pictures, queries

app = typer.Typer(add_completion=False, rich_markup_mode=None)
# Evidence such as -1<x<1 starts with a dash, so it must not be taken for an unknown option.
_DASHED = {"ignore_unknown_options": True}
app.command()(models.fit)
app.command()(models.learn)
app.command()(models.build)
app.command()(models.show)
app.command()(models.validate)
app.command()(queries.sample)
app.command(context_settings=_DASHED)(queries.condition)
app.command(context_settings=_DASHED)(queries.probability)
app.command()(queries.predict)
app.command()(pictures.plot)


@app.callback(invoke_without_command=True)
def _start(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Non-parametric Bayesian networks: from a table to a model, its answers and its pictures."""
    if version or context.invoked_subcommand is None:
        typer.echo(f"pymc-npbn {npbn.__version__}" if version else context.get_help())
        raise typer.Exit


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. A failure is one line on standard error."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _warn
            return app(arguments, prog_name="pymc-npbn", standalone_mode=False) or 0
    except typer.TyperException as error:
        _say("error", error.format_message())
        return error.exit_code
    except OSError as error:
        _say("error", f"{error.filename}: {error.strerror}" if error.filename else error)
    except (ValueError, TypeError, ImportError, npbn.ConvergenceError) as error:
        _say("error", error)
    except Exception as error:
        _say("error", f"{type(error).__name__}: {error}")
    return 1


def _warn(message: Any, *_: Any, **__: Any) -> None:
    _say("warning", message)


def _say(kind: str, message: Any) -> None:
    print(f"{kind}: {' '.join(str(message).split())}", file=sys.stderr)
