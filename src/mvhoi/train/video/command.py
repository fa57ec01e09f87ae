"""`mvhoi train video`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from mvhoi.core.errors import InputError
from mvhoi.render.wan.folder import Folder
from mvhoi.train.config import read_settings
from mvhoi.train.loop import train
from mvhoi.train.run import Run
from mvhoi.train.samples import SAMPLES, Prepared
from mvhoi.train.video.batches import Batches
from mvhoi.train.video.settings import VideoSettings
from mvhoi.train.video.task import VideoTask


def train_video(config: str, folder: Path, changes: Mapping[str, Any], progress: bool = False) -> None:
    settings = read_settings(VideoSettings, "video", config, changes)
    run = Run(folder, "video", settings)
    run.check()
    prepared, files = Prepared.load(settings.samples), sorted((settings.samples / SAMPLES).glob("*/*.safetensors"))
    if not files:
        raise InputError(f"{settings.samples} holds no samples for the video model")
    model = Folder.find(settings.model)
    if prepared.vae != model.vae_fingerprint():
        raise InputError(f"{settings.samples} was prepared with another VAE than that of {settings.model}")
    # It is trained on one prompt, so guidance away from no prompt would only distort it.
    defaults = replace(
        model.defaults, size=prepared.size, frames=prepared.frames, guidance=1, anchors=settings.proxy != "none"
    )
    text = defaults.text if settings.text is None else settings.text
    defaults = replace(defaults, text=text, skeleton=prepared.skeleton)
    train(run, lambda device: VideoTask(settings, model, defaults, device), Batches(settings, files), progress)
