"""The command line: parse, call, show."""

import signal
import sys
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from mvhoi.errors import MvhoiError, needing_extra
from mvhoi.parsing import parse_click, parse_numbers

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
training = typer.Typer(help="Train the paper's networks.", rich_markup_mode=None)
app.add_typer(training, name="train")

RunFolder = Annotated[Path, Option("--output", "-o", metavar="DIR", help="For the weights, curves and state.")]
Changes = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting. May repeat.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace existing outputs.")]
Device = Annotated[str | None, Option(metavar="D", help="cpu, cuda, cuda:1, ...  [default: a GPU if any]")]
Mdop = Annotated[str | None, Option(metavar="CKPT", help="Other MDOP weights: a file, a folder or a hub name.")]
MotionEncoder = Annotated[str | None, Option(metavar="CKPT", help="Other motion encoder weights, likewise.")]
Model = Annotated[str | None, Option(metavar="NAME_OR_DIR", help="wan: a diffusers Wan-VACE.  [default: the 1.3B]")]
Size = Annotated[int | None, Option(metavar="PIXELS", help="wan: the generated side.  [default: the model's]")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Show no progress and no notes.")]


@app.callback(invoke_without_command=True)
def root(
    context: typer.Context, show_version: Annotated[bool, Option("--version", help="Show the version.")] = False
) -> None:
    """Swap the product that a hand shows in a video for one from a few photos."""
    if show_version or context.invoked_subcommand is None:
        print(f"mvhoi {version('mvhoi')}" if show_version else context.get_help())
        raise typer.Exit


@app.command()
def swap(
    video: Annotated[Path, Argument(metavar="VIDEO", help="A clip of a hand showing a product.")],
    photos: Annotated[
        list[Path], Argument(metavar="PHOTOS...", help="1 to 12 photos of the new product, or a folder.")
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="OUT", help=".mp4, .mov, or lossless .mkv.")],
    click: Annotated[
        list[str] | None, Option(metavar="X,Y[@FRAME]", help="A point on the held object. May repeat.")
    ] = None,
    box: Annotated[str | None, Option(metavar="X0,Y0,X1,Y1", help="A box round the held object.")] = None,
    mask: Annotated[Path | None, Option(help="Its mask: a picture, a folder of pictures or a video.")] = None,
    at: Annotated[
        int | None, Option(metavar="FRAME", help="The frame of the click, box or mask.  [default: 0]")
    ] = None,
    prior: Annotated[str, Option(metavar="rigid|mdop|combined", help="What poses the product.")] = "rigid",
    renderer: Annotated[str, Option(metavar="composite|wan", help="What paints it.")] = "composite",
    turn: Annotated[float, Option(metavar="DEG", help="Turn the product's front to the viewer's right.")] = 0,
    scale: Annotated[float, Option(metavar="S", help="Make the product larger or smaller.")] = 1,
    offset: Annotated[str, Option(metavar="X,Y", help="Move the product right and down, in pixels.")] = "0,0",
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
    guidance: Annotated[float | None, Option(metavar="G", help="wan: the prompt's weight.  [default: 5]")] = None,
    steps: Annotated[int | None, Option(metavar="N", help="wan: sampling steps.  [default: 30]")] = None,
    noise: Annotated[
        float | None, Option(metavar="S", help="wan: noise over the composite; 1 is noise alone.  [default: 0.7]")
    ] = None,
    alpha: Annotated[float | None, Option(metavar="A", help="wan: attention enhancement.  [default: 1]")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="wan: the noise's seed.  [default: 0]")] = None,
    size: Size = None,
    references: Annotated[int | None, Option(metavar="N", help="wan: the most photos shown.  [default: 8]")] = None,
    full_frame: Annotated[bool, Option("--full-frame", help="wan: generate the frame, not a window.")] = False,
    no_restore: Annotated[bool, Option("--no-restore", help="wan: take no fine detail from the photos.")] = False,
    quiet: Quiet = False,
) -> None:
    """Put the product of PHOTOS into the hand in VIDEO."""
    clicks = [parse_click(text) for text in click] if click else None
    corners = None if box is None else parse_numbers(box, "--box", "X0,Y0,X1,Y1")
    right, down = parse_numbers(offset, "--offset", "X,Y")
    wan: dict[str, Any] = {
        "model": model,
        "lora": lora,
        "text": text,
        "guidance": guidance,
        "steps": steps,
        "noise": noise,
    }
    wan |= {"alpha": alpha, "seed": seed, "size": size, "references": references}
    wan |= {"full_frame": full_frame or None, "restore": False if no_restore else None}
    from mvhoi import pipeline

    pipeline.swap(
        video,
        photos,
        output,
        click=clicks,
        box=corners,
        mask=mask,
        at=at,
        prior=prior,
        renderer=renderer,
        turn=turn,
        scale=scale,
        offset=(right, down),
        keep=keep,
        overwrite=overwrite,
        device=device,
        mdop=mdop,
        motion_encoder=motion_encoder,
        progress=not quiet,
        **{name: value for name, value in wan.items() if value is not None},
    )
    typer.echo(typer.format_filename(output))


@app.command()
def demo(
    output: Annotated[Path | None, Option("--output", "-o", metavar="OUT", help="[default: mvhoi-demo.mp4]")] = None,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
) -> None:
    """Generate a clip, swap its product, and write the two side by side."""
    from mvhoi.demo import run_demo

    names = (Path("mvhoi-demo.mp4" if number == 1 else f"mvhoi-demo-{number}.mp4") for number in count(1))
    output = output or next(name for name in names if overwrite or not name.exists())
    run_demo(output, overwrite, progress=not quiet)
    typer.echo(typer.format_filename(output))


@app.command()
def anchors(
    table: Annotated[Path, Argument(metavar="TEST.csv", help="Cases in the MVHOI authors' layout.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="Gets a video for each case.")],
    prior: Annotated[str, Option(metavar="mdop|rigid", help="What draws the anchors.")] = "mdop",
    overwrite: Overwrite = False,
    device: Device = None,
    mdop: Mdop = None,
    motion_encoder: MotionEncoder = None,
    quiet: Quiet = False,
) -> None:
    """Run the first stage alone: each case's object, on white, follows its driving clip."""
    from mvhoi.anchors import write_anchors

    networks = {"device": device, "mdop": mdop, "motion_encoder": motion_encoder}
    for path in write_anchors(table, output, prior=prior, overwrite=overwrite, progress=not quiet, **networks):
        typer.echo(typer.format_filename(path))


@training.command("mdop")
def train_mdop(
    config: Annotated[str, Argument(metavar="CONFIG", help="compact, tiny, paper, or a TOML file.")],
    output: RunFolder,
    changes: Changes = None,
    quiet: Quiet = False,
) -> None:
    """Train the first stage, or resume the run in DIR."""
    with needing_extra("train"):
        from mvhoi.train.config import parsed_setting
        from mvhoi.train.mdop import command

    command.train_mdop(config, output, dict(map(parsed_setting, changes or ())), progress=not quiet)


@training.command("video")
def train_video(
    config: Annotated[str, Argument(metavar="CONFIG", help="lora, paper, small, or a TOML file.")],
    output: RunFolder,
    changes: Changes = None,
    quiet: Quiet = False,
) -> None:
    """Train the second stage on prepared samples, or resume the run in DIR."""
    with needing_extra("train"):
        from mvhoi.train.config import parsed_setting
        from mvhoi.train.video import command

    command.train_video(config, output, dict(map(parsed_setting, changes or ())), progress=not quiet)


@app.command()
def prepare(
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="For the samples.")],
    videos: Annotated[Path | None, Argument(metavar="[FOLDER]", help="Videos, and a clicks.csv.")] = None,
    generated: Annotated[int, Option(metavar="N", min=0, help="Also make this many generated scenes.")] = 0,
    model: Model = None,
    size: Size = None,
    mdop_only: Annotated[bool, Option("--mdop-only", help="Write only what `train mdop` needs.")] = False,
    device: Device = None,
    quiet: Quiet = False,
) -> None:
    """Turn videos into samples for training both stages. A rerun carries on where it stopped."""
    with needing_extra("train"):
        from mvhoi.train.prepare import command

    command.prepare(videos, output, generated, model, size, mdop_only, device, progress=not quiet)
    typer.echo(typer.format_filename(output))


def _fail(message: str, status: int) -> None:
    typer.echo(f"error: {' '.join(message.splitlines())}", err=True)
    sys.exit(status)


def main() -> None:
    # Exiting by exception lets half-written files be removed.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    try:
        sys.exit(app(standalone_mode=False))
    except typer.TyperException as error:
        _fail(error.format_message(), 2)
    except (MvhoiError, OSError) as error:
        _fail(str(error), 1)
