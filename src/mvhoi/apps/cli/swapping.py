"""The commands that make videos."""

from collections import Counter
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from mvhoi.apps.cli.options import (
    PRODUCT,
    At,
    Clicks,
    Corners,
    Device,
    End,
    Excluded,
    Height,
    Mask,
    Mdop,
    Model,
    MotionEncoder,
    Overwrite,
    Quiet,
    Shape,
    Size,
    Start,
    Video,
    pointed,
    timed,
)
from mvhoi.core.errors import InputError
from mvhoi.core.parsing import parse_numbers


def swap(
    video: Annotated[Path, Argument(metavar="VIDEO", help="A clip of a hand showing a product, or a page's project.")],
    photos: Annotated[list[Path] | None, PRODUCT] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="OUT", help=".mp4, .mov, lossless .mkv, or shot.####.exr.")
    ] = None,
    click: Clicks = None,
    exclude: Excluded = None,
    box: Corners = None,
    mask: Mask = None,
    at: At = None,
    start: Start = None,
    end: End = None,
    track: Annotated[Path | None, Option(metavar="FILE", help="An analysis that `mvhoi track` saved.")] = None,
    prior: Annotated[str, Option(metavar="rigid|mdop|combined|free", help="What poses the product.")] = "rigid",
    renderer: Annotated[str, Option(metavar="composite|wan", help="What paints it.")] = "composite",
    shape: Shape = None,
    height: Height = None,
    turn: Annotated[float | None, Option(metavar="DEG", help="Turn its front to the viewer's right.")] = None,
    scale: Annotated[float | None, Option(metavar="S", help="Make the product larger or smaller.")] = None,
    offset: Annotated[str, Option(metavar="X,Y", help="Move the product right and down, in pixels.")] = "0,0",
    edits: Annotated[Path | None, Option(metavar="FILE", help="Keyframes, look, matte and plate, as JSON.")] = None,
    preview: Annotated[Path | None, Option(metavar="FILE", help="Write a .jpg contact sheet, and no video.")] = None,
    passes: Annotated[Path | None, Option(metavar="DIR", help="Also write plate, product, mattes and scene.")] = None,
    prores: Annotated[bool, Option("--prores", help="Write the .mov as ProRes 422 HQ.")] = False,
    layer: Annotated[Path | None, Option(metavar="FILE", help="Also write the product alone, with alpha.")] = None,
    keep: Annotated[Path | None, Option(metavar="DIR", help="Also write masks, anchors and a report here.")] = None,
    overwrite: Overwrite = False,
    device: Device = None,
    mdop: Mdop = None,
    motion_encoder: MotionEncoder = None,
    model: Model = None,
    lora: Annotated[
        list[str] | None, Option(metavar="L", help="wan: a LoRA, a fine-tune, or four-step. May repeat.")
    ] = None,
    text: Annotated[str | None, Option(metavar="T", help="wan: the prompt.")] = None,
    negative_text: Annotated[
        str | None, Option(metavar="T", help="wan: the negative prompt.  [default: Wan's own]")
    ] = None,
    guidance: Annotated[float | None, Option(metavar="G", help="wan: the prompt's weight.  [default: 5]")] = None,
    steps: Annotated[int | None, Option(metavar="N", help="wan: sampling steps.  [default: 30]")] = None,
    shift: Annotated[
        float | None, Option(metavar="S", help="wan: how far the steps lean towards high noise.  [default: 16]")
    ] = None,
    noise: Annotated[
        float | None, Option(metavar="S", help="wan: noise over the composite; 1 is noise alone.  [default: 0.7]")
    ] = None,
    alpha: Annotated[float | None, Option(metavar="A", help="wan: attention enhancement.  [default: 1]")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="wan: the noise's seed.  [default: 0]")] = None,
    size: Size = None,
    references: Annotated[int | None, Option(metavar="N", help="wan: the most photos shown.  [default: 8]")] = None,
    full_frame: Annotated[bool, Option("--full-frame", help="wan: generate the frame, not a window.")] = False,
    no_restore: Annotated[bool, Option("--no-restore", help="wan: take no fine detail from the photos.")] = False,
    compiled: Annotated[bool, Option("--compile", help="wan: compile the transformer's blocks.")] = False,
    fp8: Annotated[bool, Option("--fp8", help="wan: multiply in FP8, which is faster and less exact.")] = False,
    no_anchors: Annotated[bool, Option("--no-anchors", help="wan: leave the masked stream grey.")] = False,
    skeleton: Annotated[bool, Option("--skeleton", help="wan: draw the hand anew, from its skeleton.")] = False,
    quiet: Quiet = False,
) -> None:
    """Put PRODUCT into the hand in VIDEO."""
    where = pointed(click, exclude, box, mask, at) | timed(start, end)
    right, down = parse_numbers(offset, "--offset", "X,Y")
    wan: dict[str, Any] = {
        "model": model,
        "lora": lora,
        "text": text,
        "guidance": guidance,
        "steps": steps,
        "noise": noise,
    }
    wan |= {"negative_text": negative_text, "shift": shift}
    wan |= {"alpha": alpha, "seed": seed, "size": size, "references": references, "skeleton": skeleton or None}
    wan |= {"full_frame": full_frame or None, "restore": False if no_restore else None}
    wan |= {"anchors": False if no_anchors else None, "compile": compiled or None, "fp8": fp8 or None}
    from mvhoi.api import pipeline
    from mvhoi.api.arguments import with_project

    given = {"video": video, "photos": photos or None, "track": track, "edits": edits, "device": device} | where
    given |= {"shape": shape, "height": height, "turn": turn, "scale": scale}
    report = pipeline.swap(
        **with_project(given, not quiet),
        output=output,
        prior=prior,
        renderer=renderer,
        offset=(right, down),
        preview=preview,
        passes=passes,
        prores=prores,
        layer=layer,
        keep=keep,
        overwrite=overwrite,
        mdop=mdop,
        motion_encoder=motion_encoder,
        progress=not quiet,
        **{name: value for name, value in wan.items() if value is not None},
    )
    if not quiet:
        typer.echo(f"verdict: {report.verdict}", err=True)
    typer.echo(typer.format_filename(preview or output or ""))


def track(
    video: Video,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The .track to write.")],
    click: Clicks = None,
    exclude: Excluded = None,
    box: Corners = None,
    mask: Mask = None,
    at: At = None,
    start: Start = None,
    end: End = None,
    overwrite: Overwrite = False,
    device: Device = None,
    motion_encoder: MotionEncoder = None,
    quiet: Quiet = False,
) -> None:
    """Analyse VIDEO once, so that `swap --track` has only the product to draw."""
    where = pointed(click, exclude, box, mask, at) | timed(start, end)
    from mvhoi.api import pipeline
    from mvhoi.media.files import check_output
    from mvhoi.media.storage import save

    if output.suffix.lower() != ".track":
        raise InputError(f"{output} must end in .track")
    check_output(output, pipeline.files_of(video, mask), overwrite)
    found = pipeline.analyse_clip(video, **where, device=device, motion_encoder=motion_encoder, progress=not quiet)
    save(found, output, overwrite=overwrite)
    typer.echo(typer.format_filename(output))


def demo(
    output: Annotated[Path | None, Option("--output", "-o", metavar="OUT", help="[default: mvhoi-demo.mp4]")] = None,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
) -> None:
    """Generate a clip, swap its product, and write the two side by side."""
    from mvhoi.apps.demo import run_demo

    names = (Path("mvhoi-demo.mp4" if number == 1 else f"mvhoi-demo-{number}.mp4") for number in count(1))
    output = output or next(name for name in names if overwrite or not name.exists())
    run_demo(output, overwrite, progress=not quiet)
    typer.echo(typer.format_filename(output))


def batch(
    table: Annotated[
        Path, Argument(metavar="JOBS.csv", help="Columns: video, photos, output, and any option of swap.")
    ],
    overwrite: Annotated[bool, Option("--overwrite", help="Replace outputs that this batch did not write.")] = False,
    device: Device = None,
    quiet: Quiet = False,
) -> None:
    """Swap every row of a table. A rerun does only what is new, changed or failed."""
    from mvhoi.apps.batch.run import rank, run_batch

    outcomes = run_batch(table, overwrite=overwrite, device=device, progress=not quiet)
    if rank() > 0:  # The first process speaks for all, and a launcher would stop it if another failed first.
        return
    for number, outcome in outcomes.items():
        for message in [outcome.message] if outcome.state == "failed" else outcome.notes:
            typer.echo(f"row {number}{' failed' * (outcome.state == 'failed')}: {' '.join(message.splitlines())}")
    counts = Counter(outcome.state for outcome in outcomes.values())
    if not quiet and (verdicts := Counter(outcome.verdict for outcome in outcomes.values() if outcome.verdict)):
        typer.echo("verdicts: " + ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items()), err=True)
    typer.echo(", ".join(f"{counts[state]} {state}" for state in ("done", "skipped", "failed")))
    raise typer.Exit(1 if counts["failed"] else 0)
