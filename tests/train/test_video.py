import shutil

import numpy as np
import pytest
import torch
from diffusers import WanVACEPipeline
from helpers import ROUNDING, apart, iou
from runs import curve, curves, on_two_processes
from safetensors.torch import load_file
from sensitive_wan import LARGE, write_sensitive_wan
from stock_wan import random_request, stock_video

from mvhoi.core.errors import InputError
from mvhoi.core.progress import Progress
from mvhoi.render.wan.conditions import GREY
from mvhoi.render.wan.model import WanModel
from mvhoi.render.wan.options import DEFAULT_TEXT, WanOptions
from mvhoi.train.mdop.command import train_mdop
from mvhoi.train.prepare import command as preparing
from mvhoi.train.prepare.command import prepare
from mvhoi.train.prepare.sources import Scene
from mvhoi.train.run import Run
from mvhoi.train.samples import Sample
from mvhoi.train.video.batches import Batches
from mvhoi.train.video.command import train_video
from mvhoi.train.video.proxies import proxy_anchors
from mvhoi.train.video.settings import VideoSettings
from mvhoi.train.video.task import hoi_weights, video_loss
from mvhoi.vision.image import blur
from mvhoi.vision.masks import grow

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def quick(tiny_wan, tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    prepare(None, folder, generated=1, model=tiny_wan, size=64)
    return {"model": str(tiny_wan), "samples": folder, "steps": 3, "batch": 2, "warmup": 0, "learning_rate": 0.01}


def generated(**options):
    model = WanModel(WanOptions(steps=2, noise=1, alpha=0, guidance=1, **options), (32, 32), CPU, Progress())
    return model.generate(random_request(5, (32, 32), 2)), model


def test_the_hoi_region_counts_as_much_as_a_whole_picture_but_never_less_than_the_rest():
    masks = torch.tensor([[1.0, 0, 0, 0], [0, 0, 0, 0], [1, 1, 1, 0]])
    assert hoi_weights(masks, 1)[:2].tolist() == [[4, 1, 1, 1], [1, 1, 1, 1]]
    assert hoi_weights(masks, 0.5)[::2].tolist() == [[2, 1, 1, 1], [1, 1, 1, 1]]
    assert video_loss(torch.tensor([3.0, 1, 0, 0]), torch.zeros(4), hoi_weights(masks, 1)[0]) == (4 * 9 + 1) / 4


def test_a_proxy_keeps_the_objects_place_and_loses_its_detail():
    take = next(Scene(1).open(96, 9, CPU, Progress()).takes)
    clean, spoilt = (
        proxy_anchors(np.random.default_rng(0), take.pictures, take.objects, take.hands, it) for it in (False, True)
    )
    inner = grow(take.objects[4], -3)

    def detail(picture):
        return np.abs(blur(picture[..., :3], 0.7) - blur(picture[..., :3], 2))[inner].mean()

    assert (clean[4, ..., 3] > 127).sum() > take.objects[4].sum()
    assert iou(spoilt[4, ..., 3] > 127, clean[4, ..., 3] > 127) > 0.75
    assert detail(spoilt[4]) < 0.6 * detail(take.pictures[4]) < detail(clean[4])


def test_a_lora_changes_the_result_the_same_way_here_and_in_diffusers(quick, tmp_path, tmp_path_factory):
    train_video("lora", tmp_path, quick | {"rank": 2, "learning_rate": 0.05})
    base = write_sensitive_wan(tmp_path_factory.mktemp("sensitive"))
    assert all("vace_blocks" in name and ".lora_" in name for name in load_file(tmp_path / "video.safetensors"))
    assert curves(tmp_path).Tags()["images"] == ["samples"]
    (found, model), pipeline = generated(model=base, lora=tmp_path), WanVACEPipeline.from_pretrained(base)
    pipeline.load_lora_weights(load_file(tmp_path / "video.safetensors"))
    assert apart(found, stock_video(pipeline, random_request(5, (32, 32), 2), DEFAULT_TEXT, 2, 1)) < ROUNDING
    assert apart(found, generated(model=base)[0]) > LARGE
    assert (model.size, model.schedule.distilled) == ((64, 64), False)


def test_a_model_that_is_trained_on_skeletons_is_shown_them_and_says_so(quick, tiny_wan, tmp_path):
    prepare(None, samples := tmp_path / "samples", generated=1, model=tiny_wan, size=64, skeleton=True)
    name = "samples/generated-0/1.safetensors"
    plain, sample = (Sample.load(folder / name) for folder in (quick["samples"], samples))
    held = (sample.hands & sample.hoi)[-1]
    assert sample.masks[-1][held].all()
    assert not plain.masks[-1][held].any()
    settings = VideoSettings(samples=samples, steps=1, batch=1, learning_rate=1, proxy="none")
    stream = Batches(settings, [samples / name])(np.random.default_rng(0)).stream[0, -1].numpy()
    drawn = (stream != GREY).any(-1) & sample.masks[-1]
    assert drawn.sum() > 20
    assert grow(sample.hands[-1] | sample.objects[-1], 2)[drawn].mean() > 0.95
    train_video("lora", tmp_path / "run", quick | {"samples": samples, "steps": 1})
    assert generated(model=tiny_wan, lora=tmp_path / "run")[1].skeleton


def test_training_everything_lowers_the_loss_and_gives_a_model_folder(quick, tmp_path):
    train_video("small", tmp_path, quick | {"steps": 12, "proxy": "none"})
    assert curve(tmp_path, "loss")[-1] < 0.8 * curve(tmp_path, "loss")[0]
    defaults = generated(model=tmp_path / "model")[1].defaults
    assert (defaults.anchors, defaults.random) == (False, False)


def test_the_paper_config_shards_the_context_branch_and_resumes_exactly(quick, tiny_wan, tmp_path, monkeypatch):
    settings = quick | {"save_every": 1}
    assert [one.wait() for one in on_two_processes("video", "paper", tmp_path / "sharded", settings)] == [0, 0]
    tuned, base = (
        load_file(tmp_path / "sharded/video.safetensors"),
        generated(model=tiny_wan)[1]._experts[0].state_dict(),
    )
    assert {name.removeprefix("transformer.") for name in tuned} == {name for name in base if name.startswith("vace_")}
    assert not torch.equal(tuned["transformer.vace_patch_embedding.weight"], base["vace_patch_embedding.weight"])
    assert generated(model=tiny_wan, lora=tmp_path / "sharded")[0].shape == (5, 32, 32, 3)

    train_video("paper", tmp_path / "whole", settings)
    save = Run.save
    monkeypatch.setattr(Run, "save", lambda run, state: save(run, state) or 1 / (state["step"] - 1))
    with pytest.raises(ZeroDivisionError):
        train_video("paper", tmp_path / "stopped", settings)
    train_video("paper", tmp_path / "stopped", settings)
    whole, stopped = (load_file(tmp_path / name / "video.safetensors") for name in ("whole", "stopped"))
    torch.testing.assert_close(stopped, whole, rtol=0, atol=0)


def test_samples_of_another_vae_are_refused(quick, tiny_wan, tmp_path):
    other = shutil.copytree(tiny_wan, tmp_path / "other")
    with (other / "vae/diffusion_pytorch_model.safetensors").open("r+b") as file:
        file.seek(-4, 2)
        file.write(bytes(4))
    with pytest.raises(InputError, match="another VAE"):
        train_video("lora", tmp_path / "run", quick | {"model": str(other)})
    with pytest.raises(InputError, match="another --model, --size"):
        prepare(None, quick["samples"], generated=1, model=other, size=64)


def test_videos_and_clicks_become_samples_for_both_stages_once(job, tiny_wan, tmp_path, monkeypatch):
    monkeypatch.setattr("mvhoi.train.prepare.sources.analyse", lambda *_: job.track)
    shutil.copy(job.video, tmp_path / "my clip.mp4")
    (tmp_path / "clicks.csv").write_text("Video;Click\nmy clip.mp4;{}, {}\n".format(*job.scene.click()))
    prepare(tmp_path, tmp_path / "out", model=tiny_wan, size=64)
    files = sorted((tmp_path / "out/samples").glob("*/*.safetensors"))
    sample = Sample.load(files[0])
    assert (len(files), sample.pictures.shape, sample.latents.shape) == (3, (9, 64, 64, 3), (16, 3, 8, 8))
    assert sample.references.shape[1] == len(list(files[0].with_name("views").iterdir())) >= 3
    assert sample.masks[1:][sample.objects[1:]].all()
    assert sample.objects[4].sum() < sample.masks[4].sum() < sample.hoi[4].sum()
    changes = {"steps": 1, "batch": 1, "generated": 0, "clips": tmp_path / "out/test.csv"}
    train_mdop("tiny", tmp_path / "run", changes)
    assert len(curve(tmp_path / "run", "loss")) == 1

    written, write = [], preparing._write
    monkeypatch.setattr(preparing, "_write", lambda *arguments: written.append(1) or write(*arguments))
    prepare(tmp_path, tmp_path / "out", model=tiny_wan, size=64)
    assert not written
    (tmp_path / "clicks.csv").write_text('video,box\nmy clip.mp4,"10,10,200,200"\n')
    prepare(tmp_path, tmp_path / "out", model=tiny_wan, size=64)
    assert len(written) == 1
    (tmp_path / "clicks.csv").write_text('video,click\nmy clip.mp4,"9000,1"\n')
    with pytest.raises(InputError, match=r"row 2 .* is outside"):
        prepare(tmp_path, tmp_path / "out", model=tiny_wan, size=64)
