"""`mvhoi train retouch`."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch

from mvhoi.core.errors import InputError
from mvhoi.models.retouch.parts import Retouchers, load_retouchers
from mvhoi.models.weights import SHIPPED
from mvhoi.train.config import read_settings
from mvhoi.train.loop import train
from mvhoi.train.retouch.examples import NewExamples
from mvhoi.train.retouch.settings import RetouchSettings
from mvhoi.train.retouch.task import RetouchTask
from mvhoi.train.run import Run


def train_retouch(config: str, folder: Path, changes: Mapping[str, Any], progress: bool = False) -> None:
    settings = read_settings(RetouchSettings, "retouch", config, changes)
    if missing := [source for source in (settings.scans, settings.photos) if source and not source.is_dir()]:
        raise InputError(f"{missing[0]} is not a folder")
    run = Run(folder, "retouch", settings)
    run.check()
    torch.manual_seed(settings.seed)
    start = SHIPPED if settings.start == "shipped" else settings.start
    networks = Retouchers() if start == "random" else load_retouchers(start)
    examples = NewExamples(settings.fresh, settings.scans, settings.photos)
    train(run, partial(RetouchTask, settings, networks), examples, progress)
