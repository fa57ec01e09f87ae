"""`mvhoi train perception`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.random import Generator

from mvhoi.core.errors import InputError
from mvhoi.media.identity import cache_key
from mvhoi.models.perception.network import PerceptionHead, load_head
from mvhoi.models.weights import SHIPPED
from mvhoi.train.config import read_settings
from mvhoi.train.loop import train
from mvhoi.train.perception.examples import Examples
from mvhoi.train.perception.settings import PerceptionSettings
from mvhoi.train.perception.task import Batch, PerceptionTask
from mvhoi.train.run import Run


@dataclass(frozen=True)
class _Batches:
    examples: Examples
    count: int
    size: int

    def __call__(self, rng: Generator) -> Batch:
        drawn = [self.examples[number] for number in rng.integers(self.count, size=self.size).tolist()]
        return {name: torch.from_numpy(np.stack([one[name] for one in drawn])) for name in drawn[0]}


def _examples(settings: PerceptionSettings, folder: Path) -> Examples:
    """Kept under the content of the scans and photos, so that one cache serves runs with different ones."""
    sources = [source for source in (settings.scans, settings.photos) if source]
    if missing := [source for source in sources if not source.is_dir()]:
        raise InputError(f"{missing[0]} is not a folder")
    key = cache_key(file for source in sources for file in sorted(source.iterdir()) if file.is_file())
    return Examples((settings.cache or folder / "examples") / key, settings.scans, settings.photos)


def train_perception(config: str, folder: Path, changes: Mapping[str, Any], progress: bool = False) -> None:
    settings = read_settings(PerceptionSettings, "perception", config, changes)
    run, batches = (
        Run(folder, "perception", settings),
        _Batches(_examples(settings, folder), settings.examples, settings.batch),
    )
    run.check()
    torch.manual_seed(settings.seed)
    start = SHIPPED if settings.start == "shipped" else settings.start
    head = PerceptionHead() if start == "random" else load_head(start)
    train(run, lambda _: PerceptionTask(settings, head), batches, progress)
