import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Barrier

import diffusers
import pytest
import torch
import transformers
from huggingface_hub.utils import _cache_assets
from pretend_gpu import GPU, pretend
from stock_wan import random_request

from mvhoi.core.progress import Progress
from mvhoi.media.identity import content_digest
from mvhoi.models.weights.revisions import REVISIONS
from mvhoi.render.wan import attention, kernels
from mvhoi.render.wan import folder as folders
from mvhoi.render.wan.folder import Folder
from mvhoi.render.wan.model import WanModel
from mvhoi.render.wan.options import DEFAULT_MODEL, WanOptions

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def assets(tmp_path, monkeypatch):
    monkeypatch.setattr(_cache_assets, "HF_ASSETS_CACHE", tmp_path / "assets")
    return tmp_path / "assets"


def replace_keeping_size_and_time(path, change):
    before = path.stat()
    path.write_bytes(change(path.read_bytes()))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


def other_last_weight(content):
    return content[:-4] + torch.tensor(7.0).numpy().tobytes()


def test_a_prompt_is_encoded_again_only_by_an_encoder_of_other_content(tiny_wan, tmp_path, monkeypatch):
    first, encoded, encode = Folder.find(tiny_wan).text_states(["cup"], 8, CPU), [], Folder._encoded
    monkeypatch.setattr(Folder, "_encoded", lambda *arguments: encoded.append(1) or encode(*arguments))
    copy = Folder.find(shutil.copytree(tiny_wan, tmp_path / "copy", copy_function=shutil.copyfile))
    assert (torch.equal(copy.text_states(["cup"], 8, CPU), first), len(encoded)) == (True, 0)
    replace_keeping_size_and_time(copy.path / "text_encoder/model.safetensors", other_last_weight)
    copy.text_states(["cup"], 8, CPU)
    assert len(encoded) == 1


@pytest.mark.parametrize(
    ("file", "change"),
    [
        ("transformer/diffusion_pytorch_model.safetensors", other_last_weight),
        ("scheduler/scheduler_config.json", lambda text: text.replace(b'"solver_order": 2', b'"solver_order": 1')),
    ],
)
def test_segments_are_reused_only_by_a_model_of_the_same_content(tiny_wan, tmp_path, file, change):
    def fingerprint(folder):
        return WanModel(WanOptions(folder), (32, 32), "cpu", Progress()).fingerprint(random_request(5, (32, 32), 1))

    copy, original = shutil.copytree(tiny_wan, tmp_path / "copy", copy_function=shutil.copyfile), fingerprint(tiny_wan)
    assert fingerprint(copy) == original
    replace_keeping_size_and_time(copy / file, change)
    assert fingerprint(copy) != original


def test_a_vae_keeps_the_fingerprint_that_prepared_folders_record(tiny_wan):
    assert Folder.find(tiny_wan).vae_fingerprint() == content_digest(next(tiny_wan.glob("vae/*.safetensors")))


def test_the_prompt_cache_survives_several_writers_at_once(tiny_wan, assets, monkeypatch):
    folder, states, all_writing, whole_file = Folder.find(tiny_wan), torch.rand(1, 8, 8), Barrier(4), folders.whole_file
    written = []

    @contextmanager
    def overlapping(path, overwrite):
        with whole_file(path, overwrite) as partial:
            yield partial
            all_writing.wait(10)
        written.append(path)

    monkeypatch.setattr(folders, "whole_file", overlapping)
    monkeypatch.setattr(Folder, "_encoded", lambda *_: states)
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: folder.text_states(["cup"], 8, CPU), range(4)))
    monkeypatch.setattr(Folder, "_encoded", None)
    assert all(torch.equal(answer, states) for answer in [*answers, folder.text_states(["cup"], 8, CPU)])
    assert written == list(assets.glob("mvhoi/prompts/*/*")) * 4 != []


def test_a_prompt_is_encoded_where_the_cache_cannot_be_written(tiny_wan, assets):
    assets.touch()
    assert Folder.find(tiny_wan).text_states(["cup"], 8, CPU).shape == (1, 8, 8)


@pytest.mark.parametrize(("capability", "dtype"), [((7, 5), torch.float16), ((8, 0), torch.bfloat16)])
def test_the_transformer_has_a_type_with_fused_attention_and_the_vae_float32(tiny_wan, monkeypatch, capability, dtype):
    monkeypatch.setattr(attention, "kernel_for", lambda _: kernels.unfused)
    with pretend(monkeypatch):
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
        model = WanModel(WanOptions(tiny_wan, steps=1), (32, 32), GPU, Progress())
        assert model.generate(random_request(5, (32, 32), 1)).shape == (5, 32, 32, 3)
    assert (model._experts[0].blocks[0].attn1.to_q.weight.dtype, model.codec.vae.dtype) == (dtype, torch.float32)


def test_a_trainers_autocast_does_not_reach_the_vae(tiny_wan):
    codec, video = Folder.find(tiny_wan).codec(CPU), torch.rand(1, 3, 5, 16, 16)
    with torch.autocast("cpu", torch.bfloat16):
        found = codec.decode(codec.encode(video))
    assert torch.equal(found, codec.decode(codec.encode(video)))


def test_the_default_model_is_fetched_at_its_pinned_commit(tiny_wan, monkeypatch):
    monkeypatch.setattr(folders, "cached_file", lambda *_: None)
    snapshots = {(DEFAULT_MODEL, REVISIONS[DEFAULT_MODEL]): tiny_wan}
    monkeypatch.setattr(folders, "snapshot_download", lambda name, revision, **_: snapshots[name, revision])
    assert Folder.find(DEFAULT_MODEL).path == tiny_wan


@pytest.mark.parametrize("library", [diffusers.utils.logging, transformers.logging])
def test_loading_leaves_the_hosts_logging_alone(tiny_wan, caplog, library):
    with caplog.at_level("INFO", library.get_logger().name):
        bars = library.is_progress_bar_enabled()
        Folder.find(tiny_wan).text_states(["cup"], 8, CPU)
        assert (library.get_verbosity(), library.is_progress_bar_enabled()) == (library.INFO, bars)
