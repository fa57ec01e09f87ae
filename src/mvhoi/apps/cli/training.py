"""The commands that run and train the paper's stages."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from mvhoi.apps.cli.options import Changes, Device, Mdop, Model, MotionEncoder, Overwrite, Quiet, RunFolder, Size
from mvhoi.core.errors import needing_extra


def anchors(
    table: Annotated[Path, Argument(metavar="TEST.csv", help="Cases in the MVHOI authors' layout.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="Gets a video for each case.")],
    prior: Annotated[str, Option(metavar="mdop|free|rigid", help="What draws the anchors.")] = "mdop",
    overwrite: Overwrite = False,
    device: Device = None,
    mdop: Mdop = None,
    motion_encoder: MotionEncoder = None,
    quiet: Quiet = False,
) -> None:
    """Run the first stage alone: each case's object, on white, follows its driving clip."""
    with needing_extra("mdop"):
        from mvhoi.api.anchors import write_anchors

    networks = {"device": device, "mdop": mdop, "motion_encoder": motion_encoder}
    for path in write_anchors(table, output, prior=prior, overwrite=overwrite, progress=not quiet, **networks):
        typer.echo(typer.format_filename(path))


def train_perception(
    config: Annotated[str, Argument(metavar="CONFIG", help="full, or a TOML file.")],
    output: RunFolder,
    changes: Changes = None,
    quiet: Quiet = False,
) -> None:
    """Train the network that sees hands and held objects, or resume the run in DIR."""
    with needing_extra("train"):
        from mvhoi.train.config import parsed_setting
        from mvhoi.train.perception import command

    command.train_perception(config, output, dict(map(parsed_setting, changes or ())), progress=not quiet)


def train_photos(
    config: Annotated[str, Argument(metavar="CONFIG", help="matte, form, or a TOML file.")],
    output: RunFolder,
    changes: Changes = None,
    quiet: Quiet = False,
) -> None:
    """Train a network that reads a product's photos, or resume the run in DIR."""
    with needing_extra("train"):
        from mvhoi.train.config import parsed_setting
        from mvhoi.train.photos import command

    command.train_photos(config, output, dict(map(parsed_setting, changes or ())), progress=not quiet)


def train_mdop(
    config: Annotated[str, Argument(metavar="CONFIG", help="compact, full, tiny, paper, or a TOML file.")],
    output: RunFolder,
    changes: Changes = None,
    quiet: Quiet = False,
) -> None:
    """Train the first stage, or resume the run in DIR."""
    with needing_extra("train"):
        from mvhoi.train.config import parsed_setting
        from mvhoi.train.mdop import command

    command.train_mdop(config, output, dict(map(parsed_setting, changes or ())), progress=not quiet)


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


def prepare(
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="For the samples.")],
    videos: Annotated[Path | None, Argument(metavar="[FOLDER]", help="Videos, and a clicks.csv.")] = None,
    generated: Annotated[int, Option(metavar="N", min=0, help="Also make this many generated scenes.")] = 0,
    model: Model = None,
    size: Size = None,
    mdop_only: Annotated[bool, Option("--mdop-only", help="Write only what `train mdop` needs.")] = False,
    skeleton: Annotated[bool, Option("--skeleton", help="Mask the hands too, and give their skeletons.")] = False,
    device: Device = None,
    quiet: Quiet = False,
) -> None:
    """Turn videos into samples for training both stages. A rerun carries on where it stopped."""
    with needing_extra("train"):
        from mvhoi.train.prepare import command

    command.prepare(videos, output, generated, model, size, mdop_only, device, progress=not quiet, skeleton=skeleton)
    typer.echo(typer.format_filename(output))
