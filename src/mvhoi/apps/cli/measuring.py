"""The command that scores results."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from mvhoi.apps.cli.options import At, Clicks, Corners, Device, Excluded, Json, Mask, Model, Overwrite, Quiet, pointed
from mvhoi.core.errors import InputError, needing_extra


def evaluate(
    result: Annotated[Path, Argument(metavar="RESULT", help="A video, or with --cases a folder of METHOD/CASE.mp4.")],
    truth: Annotated[Path | None, Option(metavar="VIDEO", help="What the result should be.")] = None,
    source: Annotated[Path | None, Option(metavar="VIDEO", help="What was edited.  [default: the truth]")] = None,
    product: Annotated[list[Path] | None, Option(metavar="PHOTOS", help="A photo or a folder. May repeat.")] = None,
    click: Clicks = None,
    exclude: Excluded = None,
    box: Corners = None,
    mask: Mask = None,
    at: At = None,
    cases: Annotated[Path | None, Option(metavar="DIR", help="A folder for each case.")] = None,
    setting: Annotated[str, Option(metavar="cross|self", help="cases: the paper's setting.")] = "cross",
    run: Annotated[list[str] | None, Option(metavar="METHOD", help="cases: also run mvhoi, vace, ...")] = None,
    output: Annotated[Path | None, Option("--output", "-o", metavar="DIR", help="cases: for a page and JSON.")] = None,
    model: Model = None,
    every: Annotated[int, Option(metavar="N", min=1, help="Compare only every Nth frame with the truth.")] = 1,
    as_json: Json = False,
    overwrite: Overwrite = False,
    device: Device = None,
    quiet: Quiet = False,
) -> None:
    """Score a result, or compare methods."""
    where, shared = (
        pointed(click, exclude, box, mask, at),
        dict[str, Any](every=every, device=device, progress=not quiet),
    )
    if cases is None and (run or output or model or setting != "cross"):
        raise InputError("--setting, --run, --model and -o need --cases")
    if cases is not None and (truth or source or product or any(it is not None for it in where.values())):
        raise InputError("with --cases, each case's folder gives its video, its photos and its click")
    with needing_extra("evaluate"):
        from mvhoi.evaluate import command
        from mvhoi.evaluate.tables import flattened, table

    if cases is None:
        scores = command.evaluate_video(result, truth=truth, source=source, product=product or (), **where, **shared)
        typer.echo(json.dumps(scores) if as_json else table({result.name: scores}))
        return
    shared |= {"setting": setting, "run": run or (), "model": model, "overwrite": overwrite}
    comparison = command.evaluate_methods(result, cases, output, **shared)
    typer.echo(json.dumps(flattened(comparison.methods)) if as_json else table(comparison.methods))
    if comparison.common and not as_json:
        typer.echo(f"\nOver the cases that every method has:\n{table(comparison.common)}")
    if failed := comparison.failed:  # A script must not take these scores for whole ones.
        others = f" (and {len(failed) - 1} more)" if len(failed) > 1 else ""
        raise InputError(f"the scores are incomplete: {failed[0]}{others}")
