"""The `offpac` command. Commands import the library when they run, so that help is instant."""

import gc
import os
import sys
import warnings
from typing import Annotated

import typer

import offpac
from offpac.cli import check, compare, estimate, experiments, fit, listing, log, recommend, solve
from offpac.cli.output import note, showing_log
from offpac.cli.waits import saying_waits
from offpac.errors import InputError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    experiments.reproduce,
    experiments.train,
    solve.solve,
    fit.fit,
    recommend.recommend,
    estimate.estimate,
    log.log,
    check.check,
    experiments.sweep,
    compare.compare,
    experiments.report,
):
    app.command()(command)
app.command("list")(listing.list_everything)


def _version(asked: bool) -> None:
    if asked:
        print(f"offpac {offpac.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Off-policy actor-critic learning on finite MDPs, with exact ground truth."""


def _show_warning(message: object, *_: object, **__: object) -> None:
    note(f"warning: {message}")


def run(arguments: list[str] | None = None) -> int:
    """Run a command and return its exit status: 2 for bad input, 1 for a failing disk."""
    with warnings.catch_warnings(), showing_log():
        warnings.simplefilter("default", offpac.OffpacWarning)
        warnings.showwarning = _show_warning
        try:
            app(arguments, prog_name="offpac")
        except SystemExit as stop:
            return int(stop.code or 0)
        except InputError as error:
            note(f"error: {error}")
            return 2
        except (OSError, MemoryError) as error:
            note(f"error: {error or 'Out of memory.'}")
            return 1
        except KeyboardInterrupt:
            return 130
    return 0


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    gc.set_threshold(20_000)  # or it searches the libraries again and again as they are imported
    with saying_waits():
        status = run()
    gc.freeze()  # and once more on the way out
    if status == 130:
        note("Interrupted.")
    if status:  # a thread may still be compiling, and there is no reason to wait for it
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)
