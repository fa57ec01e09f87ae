"""Batches for the video model."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from mvhoi.render.wan.conditions import masked_stream
from mvhoi.train.samples import Sample
from mvhoi.train.video.proxies import proxy_anchors
from mvhoi.train.video.settings import VideoSettings

ALL_REFERENCES_SHARE = 0.7  # Of batches. The rest get fewer, as users may give.


class Batch(NamedTuple):
    """The fields of a Sample, and its masked stream."""

    stream: Tensor
    masks: Tensor
    hoi: Tensor
    latents: Tensor
    outside: Tensor
    references: Tensor


@dataclass(frozen=True, eq=False)
class Batches:
    settings: VideoSettings
    files: list[Path]

    def __call__(self, rng: Generator) -> Batch:
        samples = [Sample.load(self.files[i]) for i in rng.integers(len(self.files), size=self.settings.batch)]
        most, rows = max(sample.references.shape[1] for sample in samples), []
        count = most if rng.random() < ALL_REFERENCES_SHARE else rng.integers(1, most + 1)
        for sample in samples:
            anchors = None
            if self.settings.proxy != "none":
                hidden = sample.hoi & (~sample.masks if sample.hands is None else sample.hands)
                hidden &= sample.masks.any((1, 2), keepdims=True)
                anchors = proxy_anchors(rng, sample.pictures, sample.objects, hidden, self.settings.proxy == "degraded")
            views = np.resize(rng.permutation(sample.references.shape[1]), count)
            latents = (it.astype(np.float32) for it in (sample.latents, sample.outside, sample.references[:, views]))
            stream = masked_stream(sample.pictures, sample.masks, anchors, sample.joints)
            rows.append((stream, sample.masks, sample.hoi, *latents))
        return Batch(*(torch.from_numpy(np.stack(column)) for column in zip(*rows, strict=True)))
