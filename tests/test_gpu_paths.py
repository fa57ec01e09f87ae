"""The code that runs on a GPU, on a stand-in for one. It shows misplaced tensors and wrong types, not speed."""

import numpy as np
import pytest
import torch
from accelerate import Accelerator
from helpers import pictures
from pretend_gpu import GPU, PretendGpu, pretend
from runs import curve

import mvhoi
from mvhoi.render.wan import attention, kernels
from mvhoi.train import loop
from mvhoi.train.mdop.command import train_mdop
from mvhoi.train.prepare.command import prepare
from mvhoi.train.video.command import train_video


@pytest.fixture
def gpu(monkeypatch, caplog):
    monkeypatch.setattr(attention, "kernel_for", lambda _: kernels.unfused)
    with pretend(monkeypatch):
        yield "cuda"
    assert PretendGpu.steps > 100
    assert not any("the GPU failed" in record.getMessage() for record in caplog.get_records("call"))


@pytest.fixture
def training_gpu(gpu, monkeypatch):
    monkeypatch.setattr(Accelerator, "device", GPU)
    monkeypatch.setattr(Accelerator, "autocast", lambda _: torch.amp.autocast("cpu", torch.bfloat16))
    monkeypatch.setattr(torch, "autocast", lambda _, **options: torch.amp.autocast("cpu", **options))
    monkeypatch.setattr(loop, "_loader", lambda batches, steps, *_: map(batches.__getitem__, steps))


def test_the_object_is_tracked(brief, gpu):
    track = mvhoi.analyse_clip(brief.video, click=brief.click, device=gpu)
    assert track.seen.all()


@pytest.mark.parametrize("options", [{"prior": "mdop"}, {"fp8": True, "noise": 1}])
def test_both_stages_swap(job, tiny_wan, tmp_path, gpu, options):
    wan = {"renderer": "wan", "model": tiny_wan, "steps": 2, "end": 0.3} | options
    mvhoi.swap(job.video, job.product, tmp_path / "out.mp4", track=job.track, device=gpu, **wan)
    assert len(pictures(tmp_path / "out.mp4")) == 24


def test_mdop_trains(tmp_path, training_gpu):
    train_mdop("tiny", tmp_path, {"steps": 2, "batch": 1, "designs": 3, "learn": ["mdop", "motion"]})
    assert np.isfinite(curve(tmp_path, "loss")).sum() == 2


def test_the_video_model_trains(tiny_wan, tmp_path, training_gpu):
    prepare(None, tmp_path / "samples", generated=1, model=tiny_wan, size=64, device="cuda")
    train_video("lora", tmp_path / "run", {"model": str(tiny_wan), "samples": tmp_path / "samples", "steps": 2})
    assert np.isfinite(curve(tmp_path / "run", "loss")).sum() == 2


def test_the_stand_in_refuses_what_a_gpu_does(monkeypatch):
    with pretend(monkeypatch):
        layer, here = torch.nn.Linear(2, 2).to("cuda"), torch.ones(2)
        with pytest.raises(RuntimeError, match="both"):
            layer(here)
        with pytest.raises(TypeError, match="copied"):
            layer(here.to(GPU)).detach().numpy()
        assert layer(here.to(GPU)).detach().cpu().numpy().shape == (2,)
