"""`mvhoi train photos`."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from mvhoi.core.errors import InputError
from mvhoi.models.perception.network import load_head
from mvhoi.models.photos.parts import NETWORKS, load_network
from mvhoi.models.weights import SHIPPED
from mvhoi.train.config import read_settings
from mvhoi.train.loop import train
from mvhoi.train.photos.examples import NewExamples
from mvhoi.train.photos.settings import PhotosSettings
from mvhoi.train.photos.task import PhotosTask
from mvhoi.train.run import Run


def _starting_network(settings: PhotosSettings) -> nn.Module:
    if settings.start:
        return load_network(settings.network, SHIPPED if settings.start == "shipped" else settings.start)
    network = NETWORKS[settings.network]()
    if settings.network == "matte":
        trunk = {name: value for name, value in load_head(SHIPPED).state_dict().items() if not name.startswith("edges")}
        network.load_state_dict(trunk, strict=False)
    return network


def train_photos(config: str, folder: Path, changes: Mapping[str, Any], progress: bool = False) -> None:
    settings = read_settings(PhotosSettings, "photos", config, changes)
    if missing := [source for source in (settings.scans, settings.photos) if source and not source.is_dir()]:
        raise InputError(f"{missing[0]} is not a folder")
    run = Run(folder, "photos", settings)
    run.check()
    torch.manual_seed(settings.seed)
    train(run, partial(PhotosTask, settings, _starting_network(settings)), NewExamples(settings), progress)
