"""The commands that serve a page."""

import json
import os
import webbrowser
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from mvhoi.apps.cli.options import Device, Host, Json, NoBrowser, Port
from mvhoi.core.errors import InputError, needing_extra


def _opened(address: str, no_browser: bool) -> None:
    typer.echo(address)
    if not no_browser:
        webbrowser.open(address)


def serve(
    projects: Annotated[
        Path | None, Option(metavar="DIR", help="Where the work is kept.  [default: the user's data folder]")
    ] = None,
    host: Host = "127.0.0.1",
    port: Port = 7860,
    no_browser: NoBrowser = False,
    device: Device = None,
) -> None:
    """Swap in a web page, on this machine."""
    with needing_extra("web"):
        from mvhoi.apps.web import library, serving, swapping
    from mvhoi.core.devices import pick_device
    from mvhoi.core.parallel import lone_blas
    from mvhoi.core.progress import Progress
    from mvhoi.media.files import user_path
    from mvhoi.models.perception.view import load_perception

    kept = library.Library(user_path(projects) if projects else library.usual_folder())
    load_perception(processor := pick_device(device, Progress(show=True).note))
    os.environ.setdefault("MALLOC_ARENA_MAX", "1")  # For the workers, as this process has it.

    def opened(address: str) -> None:
        _opened(address, no_browser)
        typer.echo(f"Projects are kept in {kept.folder}", err=True)
        typer.echo(f"The owner's link, which shows them all: {address}/?entered#owner={kept.key}", err=True)

    with lone_blas():  # Once, since requests that set it side by side would restore it in the wrong order.
        serving.serve(swapping.swap_app(kept, host, processor), host, port, opened)


def _print_results(path: Path, as_json: bool) -> None:
    from mvhoi.evaluate.answers import QUESTIONS, read_answers, summary
    from mvhoi.evaluate.tables import flattened, table

    if not (answers := read_answers(path)):
        raise InputError(f"{path} holds no answers" if path.parent.exists() else f"{path.parent} does not exist")
    for question in QUESTIONS:
        if lacking := sum(question not in answer.ratings for answer in answers):
            typer.echo(f"note: {question} is missing from {lacking} of the {len(answers)} answers", err=True)
    means = summary(answers)
    typer.echo(json.dumps(flattened(means)) if as_json else table(means))


def study(
    methods: Annotated[Path, Argument(metavar="METHODS", help="Results, as METHOD/CASE.mp4.")],
    cases: Annotated[Path | None, Option(metavar="DIR", help="A folder for each case.")] = None,
    answers: Annotated[Path | None, Option(metavar="FILE", help="[default: METHODS/answers.jsonl]")] = None,
    results: Annotated[bool, Option("--results", help="Print the means of the answers so far.")] = False,
    as_json: Json = False,
    host: Host = "127.0.0.1",
    port: Port = 7861,
    no_browser: NoBrowser = False,
) -> None:
    """Let people rate methods' videos blind, or print their ratings."""
    answers = answers or methods / "answers.jsonl"
    if results or as_json:
        return _print_results(answers, as_json)
    if cases is None:
        raise InputError("give the folder of cases as --cases")
    with needing_extra("web"):
        from mvhoi.apps.web import serving
        from mvhoi.apps.web.study import study_app
    from mvhoi.core.progress import Progress
    from mvhoi.evaluate.study import open_study

    with open_study(methods, cases, answers, Progress(show=True)) as opened:
        serving.serve(study_app(opened, host), host, port, lambda it: _opened(it, no_browser))
