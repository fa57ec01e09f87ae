"""Prepared samples on disk."""

import json
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Self

from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from mvhoi.core.errors import InputError
from mvhoi.core.types import Array
from mvhoi.media.files import read_text, whole_file

VERSION = 2
RECORD, SAMPLES = "prepared.json", "samples"


@dataclass(frozen=True, eq=False)
class Sample:
    """One segment of T frames, whose own object is to be generated again. Latents are float16 (z, frames, h, w)."""

    pictures: Array  # (T, H, W, 3) uint8
    objects: Array  # (T, H, W) bool, the object's visible pixels
    hoi: Array  # (T, H, W) bool
    masks: Array  # (T, H, W) bool: the HOI mask without the hand, and without frames that count as generated before
    latents: Array  # of the pictures
    outside: Array  # of the pictures outside the masks
    references: Array  # one latent frame for each
    hands: Array | None = None  # (T, H, W) bool; this and the next only with skeletons, whose masks take in the hands
    joints: Array | None = None  # (T, 2, 21, 2) pixels, NaN for a hand that has none

    def save(self, path: Path) -> None:
        with whole_file(path, overwrite=True) as partial:
            partial.write_bytes(save({name: value.copy() for name, value in vars(self).items() if value is not None}))

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return cls(**load_file(path))
        except (TypeError, SafetensorError) as error:
            raise InputError(f"{path} is damaged") from error


@dataclass(frozen=True)
class Prepared:
    """What all the samples of a folder share."""

    size: int
    frames: int
    vae: str | None  # a fingerprint of the one that made the latents, if there are any
    skeleton: bool = False

    def save(self, folder: Path) -> None:
        with whole_file(folder / RECORD, overwrite=True) as partial:
            partial.write_text(json.dumps({"version": VERSION, **asdict(self)}), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        if not (folder / RECORD).is_file():
            raise InputError(f"{folder} holds no samples from `mvhoi prepare`")
        text = read_text(folder / RECORD)
        try:
            record = {"skeleton": False} | json.loads(text)
            prepared = cls(*(record[field.name] for field in fields(cls))) if record["version"] <= VERSION else None
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{folder / RECORD} is damaged") from error
        if prepared is None:
            raise InputError(f"{folder} was prepared by a later mvhoi; upgrade to use it")
        return prepared
