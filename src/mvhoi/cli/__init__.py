"""The command line: parse, call, show."""

import atexit
import gc
import signal
import sys
from importlib.metadata import version
from typing import Annotated

import typer
from typer import Option

from mvhoi.cli import measuring, pages, swapping, training
from mvhoi.errors import MvhoiError

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (swapping.swap, pages.serve, swapping.batch, swapping.demo, measuring.evaluate, pages.study):
    app.command()(command)
app.command()(training.anchors)
app.command()(training.prepare)
train = typer.Typer(help="Train the paper's networks.", rich_markup_mode=None)
train.command("mdop")(training.train_mdop)
train.command("video")(training.train_video)
app.add_typer(train, name="train")


@app.callback(invoke_without_command=True)
def root(
    context: typer.Context, show_version: Annotated[bool, Option("--version", help="Show the version.")] = False
) -> None:
    """Swap the product that a hand shows in a video for one from a few photos."""
    if show_version or context.invoked_subcommand is None:
        print(f"mvhoi {version('mvhoi')}" if show_version else context.get_help())
        raise typer.Exit


def _fail(message: str, status: int) -> None:
    typer.echo(f"error: {' '.join(message.splitlines())}", err=True)
    sys.exit(status)


def main() -> None:
    # Exiting by exception lets half-written files be removed.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    atexit.register(gc.freeze)  # A last search for garbage would take a third of a second.
    try:
        sys.exit(app(standalone_mode=False))
    except typer.TyperException as error:
        _fail(error.format_message(), 2)
    except (MvhoiError, OSError) as error:
        _fail(str(error), 1)
