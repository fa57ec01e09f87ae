"""The command line: parse, call, show."""

import atexit
import ctypes
import gc
import os
import signal
import sys
from collections.abc import Callable
from functools import wraps
from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer import Option

from mvhoi.apps.cli import measuring, pages, products, swapping, training
from mvhoi.core.errors import MvhoiError

M_ARENA_MAX = -8  # From glibc's malloc.h


def _started_quickly(command: Callable[..., None]) -> Callable[..., None]:
    """For a command that runs the pipeline, whose kernels are compiled or loaded beside its first steps."""

    @wraps(command)
    def run(**options: Any) -> None:
        gc.disable()  # Modules are no garbage. Searching them, now and later, would take a third of a second.
        import mvhoi.api.pipeline  # noqa: F401
        from mvhoi.core.kernels import compiling_ahead

        gc.freeze()
        gc.enable()
        with compiling_ahead():
            command(**options)

    return run


app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (swapping.swap, swapping.track, products.product, pages.serve, swapping.batch, swapping.demo):
    app.command()(_started_quickly(command))
app.command()(measuring.evaluate)
app.command()(pages.study)
app.command()(training.anchors)
app.command()(training.prepare)
train = typer.Typer(help="Train the networks.", rich_markup_mode=None)
train.command("perception")(training.train_perception)
train.command("photos")(training.train_photos)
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


def _set_up_process() -> None:
    """Settings of the whole process, which are the command's to make and never the library's."""
    for stop in (getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)):
        if signal.getsignal(stop) != signal.SIG_IGN:  # As it is under nohup.
            # Exiting by exception lets half-written files be removed.
            signal.signal(stop, lambda number, _: sys.exit(128 + number))
    atexit.register(gc.freeze)  # A last search for garbage would take a third of a second.
    # With a heap for each thread, what one frees is of no use to the next, and memory creeps up over a long clip.
    if (
        sys.platform == "linux"
        and "MALLOC_ARENA_MAX" not in os.environ
        and hasattr(libc := ctypes.CDLL(None), "mallopt")
    ):
        libc.mallopt(M_ARENA_MAX, 1)


def main() -> None:
    _set_up_process()
    try:
        sys.exit(app(standalone_mode=False))
    except typer.TyperException as error:
        _fail(error.format_message(), 2)
    except (MvhoiError, OSError) as error:
        _fail(str(error), 1)
