"""Files that the release of each format wrote."""

import shutil
from pathlib import Path

import numpy as np
import torch
from runs import curve

from mvhoi.core.progress import Progress
from mvhoi.models.mdop.checkpoints import load_networks
from mvhoi.models.weights import SHIPPED
from mvhoi.render.wan.folder import Folder
from mvhoi.render.wan.model import WanModel
from mvhoi.render.wan.options import WanOptions
from mvhoi.train.loop import train
from mvhoi.train.run import Run
from mvhoi.train.samples import Prepared
from mvhoi.train.video.batches import Batches
from mvhoi.train.video.settings import VideoSettings
from mvhoi.train.video.task import VideoTask

STORED, CPU = Path(__file__).parents[1] / "stored", torch.device("cpu")
SETTINGS = VideoSettings(samples="samples", model="model", rank=1, steps=2, batch=1, learning_rate=0.01, save_every=1)


def test_an_mdop_checkpoint_of_format_1_still_opens():
    mdop = load_networks(CPU, STORED / "1.mdop.safetensors", SHIPPED).mdop
    assert (mdop.config.taps, float(mdop.head.fuse.bias[0])) == ((1,), 0.5)


def test_a_fine_tune_of_format_1_still_applies(tiny_wan):
    model = WanModel(WanOptions(tiny_wan, lora=STORED / "1.run"), (64, 64), CPU, Progress())
    assert (model.defaults.frames, model.guidance) == (9, 1)


def test_a_run_of_format_1_still_resumes_on_samples_of_format_1(tiny_wan, tmp_path):
    assert Prepared.load(STORED / "1.prepared").size == 32
    batches, folder = Batches(SETTINGS, [STORED / "1.prepared/samples/one/1.safetensors"]), Folder.find(tiny_wan)
    run = Run(shutil.copytree(STORED / "1.run", tmp_path / "run"), "video", SETTINGS)
    train(run, lambda device: VideoTask(SETTINGS, folder, folder.defaults, device), batches, show=False)
    assert (run.load()["step"], np.shape(curve(run.folder, "loss"))) == (2, (1,))
