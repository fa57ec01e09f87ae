"""`mvhoi train perception`."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch

from mvhoi.core.errors import InputError
from mvhoi.models.perception.network import PerceptionHead, load_head
from mvhoi.models.weights import SHIPPED
from mvhoi.train.config import read_settings
from mvhoi.train.loop import train
from mvhoi.train.perception.examples import NewExamples
from mvhoi.train.perception.settings import PerceptionSettings
from mvhoi.train.perception.task import PerceptionTask
from mvhoi.train.run import Run


def train_perception(config: str, folder: Path, changes: Mapping[str, Any], progress: bool = False) -> None:
    settings = read_settings(PerceptionSettings, "perception", config, changes)
    if missing := [source for source in (settings.scans, settings.photos) if source and not source.is_dir()]:
        raise InputError(f"{missing[0]} is not a folder")
    run = Run(folder, "perception", settings)
    run.check()
    torch.manual_seed(settings.seed)
    start = SHIPPED if settings.start == "shipped" else settings.start
    head = PerceptionHead() if start == "random" else load_head(start)
    examples = NewExamples(settings.fresh, settings.scans, settings.photos)
    train(run, partial(PerceptionTask, settings, head), examples, progress)
