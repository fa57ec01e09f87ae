"""`mvhoi train mdop`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from mvhoi.core.errors import InputError
from mvhoi.models.mdop.checkpoints import Networks, is_backbone, load_networks, start_from_backbone
from mvhoi.models.mdop.config import PRESETS
from mvhoi.models.mdop.model import Mdop
from mvhoi.models.motion.light import MotionEncoder
from mvhoi.models.motion.loading import load_encoder
from mvhoi.models.weights import SHIPPED
from mvhoi.train.config import read_settings
from mvhoi.train.loop import train
from mvhoi.train.mdop.episodes import Episodes
from mvhoi.train.mdop.settings import MdopSettings
from mvhoi.train.mdop.task import MdopTask
from mvhoi.train.run import Run

SUPERSEDED = {"depth-anything/DA3-LARGE": "depth-anything/DA3-LARGE-1.1"}  # starts that shipped configs once had


def _starting_networks(settings: MdopSettings) -> Networks:
    cpu, config = "cpu", PRESETS[settings.preset]
    start = SHIPPED if settings.start == "shipped" else settings.start
    torch.manual_seed(settings.seed)
    fresh = MotionEncoder() if settings.motion_encoder == "random" else None
    if settings.start != "random" and not is_backbone(start):
        if fresh:
            raise InputError(f"start = {settings.start} takes its own encoder's latents, and not a random one's")
        networks = load_networks(cpu, start, settings.motion_encoder)
        if (networks.mdop.config.form, networks.mdop.config.width) != (config.form, config.width):
            raise InputError(f"start = {settings.start} is not of the preset {settings.preset}")
        return networks
    if config.form == "authors" and settings.motion_encoder is None:
        raise InputError('this preset needs motion_encoder = "CompVis/DisMo", whose weights are non-commercial')
    encoder = fresh or load_encoder(cpu, settings.motion_encoder or SHIPPED)
    if isinstance(encoder, MotionEncoder) != (config.form == "light"):
        raise InputError(f"{settings.motion_encoder} is not the motion encoder of the preset {settings.preset}")
    torch.manual_seed(settings.seed)
    mdop = Mdop(config)
    if settings.start != "random":
        start_from_backbone(mdop, start)
    return Networks(mdop, encoder)


def train_mdop(config: str, folder: Path, changes: Mapping[str, Any], progress: bool = False) -> None:
    settings = read_settings(MdopSettings, "mdop", config, changes)
    before = Run(folder, "mdop", settings).recorded()
    if isinstance(before, MdopSettings) and SUPERSEDED.get(before.start) == settings.start and "start" not in changes:
        settings = settings.model_copy(update={"start": before.start})  # The same command still resumes that run.
    run = Run(folder, "mdop", settings)
    run.check()
    networks = _starting_networks(settings)
    train(run, lambda _: MdopTask(settings, networks), Episodes.of(settings, networks.mdop.config), progress)
