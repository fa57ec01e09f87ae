import time

import numpy as np
import pytest
import torch
import trimesh
from PIL import Image
from runs import curve, curves, on_two_processes
from safetensors.torch import load_file, save_file
from upstream import needs_upstream, seeded

from mvhoi.core.errors import InputError
from mvhoi.models.mdop.checkpoints import USUAL_FILES, load_networks
from mvhoi.models.mdop.config import PRESETS, MdopConfig
from mvhoi.models.weights import SHIPPED, find_weights
from mvhoi.models.weights.tensors import read_tensors
from mvhoi.train.config import read_settings
from mvhoi.train.mdop.command import _starting_networks, train_mdop
from mvhoi.train.mdop.filming import true_anchors
from mvhoi.train.mdop.raster import Objects
from mvhoi.train.mdop.settings import MdopSettings
from mvhoi.train.mdop.shapes import load_mesh, packed
from mvhoi.train.run import Run

QUICK = {"steps": 2, "batch": 1, "designs": 3, "warmup": 0}


def test_the_tiny_preset_learns(tmp_path):
    train_mdop("tiny", tmp_path, QUICK | {"steps": 25, "batch": 3})
    assert np.mean(curve(tmp_path, "psnr")[-8:]) > curve(tmp_path, "psnr")[0] + 1.5
    assert curves(tmp_path).Tags()["images"] == ["samples"]
    assert load_networks(torch.device("cpu"), tmp_path).mdop.config == PRESETS["tiny"]


def test_the_full_config_trains_both_networks_from_nothing_and_resumes_exactly(tmp_path, monkeypatch):
    changes = QUICK | {"preset": "tiny", "start": "random", "rollout": 1, "save_every": 1}
    train_mdop("full", tmp_path / "whole", changes)
    save = Run.save
    monkeypatch.setattr(Run, "save", lambda run, state: save(run, state) or 1 / (state["step"] - 1))
    with pytest.raises(ZeroDivisionError):
        train_mdop("full", tmp_path / "stopped", changes)
    first = load_file(tmp_path / "stopped/motion.safetensors")
    train_mdop("full", tmp_path / "stopped", changes)
    whole, stopped = (torch.load(tmp_path / name / "state.pt", weights_only=True) for name in ("whole", "stopped"))
    torch.testing.assert_close(stopped["weights"], whole["weights"], rtol=0, atol=0)
    for name in ("match.weight", "turn.weight", "stem.0.1.running_mean"):
        assert not torch.equal(first[name], whole["weights"][f"encoder.{name}"].half())


@torch.no_grad()
def test_the_full_config_starts_from_dinov2s_weights():
    settings = read_settings(MdopSettings, "mdop", "full", {})
    ours, theirs = _starting_networks(settings).mdop.backbone, read_tensors(find_weights(settings.start, USUAL_FILES))
    assert torch.equal(ours.blocks[11].mlp.fc2.weight, theirs["encoder.layer.11.mlp.fc2.weight"])
    assert torch.equal(ours.patch_embed.proj.weight, theirs["embeddings.patch_embeddings.projection.weight"])
    first = theirs["embeddings.cls_token"] + theirs["embeddings.position_embeddings"][:, :1]
    torch.testing.assert_close(ours.cls_token + ours.pos_embed[:, :1], first)


def test_two_processes_that_are_killed_resume_exactly(tmp_path):
    def launched(folder):
        changes = {"steps": 6, "save_every": 2, "learn": '["mdop","motion"]', "references": [0, 8]}
        return on_two_processes("mdop", "tiny", folder, QUICK | changes)

    doomed = launched(tmp_path / "killed")
    while not (tmp_path / "killed/state.pt").exists():
        assert all(process.poll() is None for process in doomed)
        time.sleep(0.02)
    for process in doomed:
        process.kill()
        process.wait()
    assert torch.load(tmp_path / "killed/state.pt", weights_only=True)["step"] < 6
    for name in ("killed", "whole"):
        assert [process.wait() for process in launched(tmp_path / name)] == [0, 0]
    killed, whole = (torch.load(tmp_path / name / "state.pt", weights_only=True) for name in ("killed", "whole"))
    torch.testing.assert_close(killed["weights"], whole["weights"], rtol=0, atol=0)
    assert curve(tmp_path / "killed", "loss") == curve(tmp_path / "whole", "loss")
    learnt, shipped = (load_file(folder / "motion.safetensors") for folder in (tmp_path / "whole", SHIPPED))
    assert not torch.equal(learnt["turn.weight"], shipped["turn.weight"])


def test_it_trains_on_the_authors_layout_with_real_lpips(layout, tmp_path):
    train_mdop("tiny", tmp_path, QUICK | {"generated": 0, "clips": layout, "lpips": 0.3})
    assert 0.2 < curve(tmp_path, "lpips")[0] < 1
    assert "coordinate_error" not in curves(tmp_path).Tags()["scalars"]


def card(path):
    """A thin box, red in its upper half and blue in its lower."""
    box = trimesh.creation.box((2, 4, 0.5)).apply_translation((5, 5, 5))
    texture = Image.fromarray(np.repeat(np.uint8([[[255, 0, 0]], [[0, 0, 255]]]), 16, 0).repeat(4, 1))
    box.visual = trimesh.visual.TextureVisuals((box.vertices[:, :2] - (4, 3)) / (2, 4), image=texture)
    path.parent.mkdir(exist_ok=True)
    box.export(path)
    return path


@pytest.mark.parametrize("name", ["card.glb", "card.obj"])
def test_a_mesh_is_drawn_upright_with_its_texture_and_coordinates(tmp_path, name):
    objects = Objects.of(packed([load_mesh(card(tmp_path / name))]), torch.tensor([0]), torch.eye(3)[None])
    picture = true_anchors(objects, torch.eye(3)[None], 64)[0].movedim(0, -1)
    np.testing.assert_allclose(picture[[16, 48], 32, :4], [(0.97, 0, 0, 1), (0, 0, 0.97, 1)], atol=0.03)
    np.testing.assert_allclose(picture[16, 32, 4:], (0.02, 0.5, 0.11), atol=0.02)


def test_it_trains_on_meshes_and_names_one_that_is_broken(tmp_path):
    mesh = card(tmp_path / "meshes/card.glb")
    train_mdop("tiny", tmp_path / "run", QUICK | {"generated": 0, "meshes": mesh.parent})
    assert len(curve(tmp_path / "run", "coordinate_error")) == 2
    mesh.rename(mesh.with_name("broken.ply"))
    with pytest.raises(InputError, match=r"broken\.ply is not a mesh"):
        train_mdop("tiny", tmp_path / "other", QUICK | {"generated": 0, "meshes": mesh.parent})


@needs_upstream
def test_the_paper_config_trains_the_authors_form_on_a_frozen_dismo(tmp_path, monkeypatch):
    save_file(seeded("dismo_small_golden"), tmp_path / "dismo.safetensors")
    monkeypatch.setitem(PRESETS, "da3-large", MdopConfig("authors", 56, 64, 10, 2, (3, 5, 7, 9), 7, 37, 8, (8,) * 4))
    changes = {"steps": 1, "rollout": 1, "start": "random", "motion_encoder": str(tmp_path / "dismo.safetensors")}
    train_mdop("paper", tmp_path / "run", QUICK | changes)
    trained = torch.load(tmp_path / "run/state.pt", weights_only=True)["optimiser"]["state"]
    assert all(name.startswith("mdop.") for name in trained)
    assert trained["mdop.adapter.encoder.0.weight"]["exp_avg"].abs().sum() > 0
    assert load_networks(torch.device("cpu"), tmp_path / "run", changes["motion_encoder"]).mdop.config.coordinates


def test_a_config_file_builds_on_a_shipped_one(tmp_path):
    (tmp_path / "own.toml").write_text('\ufeffBase = "compact"\r\nLearning-Rate = 1e-5\r\n', encoding="utf-8")
    settings = read_settings(MdopSettings, "mdop", str(tmp_path / "own.toml"), {"batch": 3})
    assert (settings.preset, settings.learning_rate, settings.batch) == ("compact", 1e-5, 3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"stpes": 3}, "stpes: there is no such setting"),
        ({"batch": "many"}, "batch: Input should be a valid integer"),
        ({"references": [3, 9]}, "from 0 to 8"),
        ({"preset": "da3-small"}, "non-commercial"),
        ({"motion_encoder": "random"}, "must be trained"),
        ({"scans": "absent"}, "holds no .glb"),
        ({"start": "shipped"}, "is not of the preset tiny"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        train_mdop("tiny", tmp_path / "run", changes)
    assert not (tmp_path / "run").exists()


def test_a_folder_that_holds_something_else_is_left_alone(tmp_path):
    train_mdop("tiny", tmp_path / "run", QUICK | {"steps": 1})
    with pytest.raises(InputError, match="holds a run with steps = 1, not 2"):
        train_mdop("tiny", tmp_path / "run", QUICK)
    with pytest.raises(InputError, match="neither empty nor a training run"):
        train_mdop("tiny", tmp_path, QUICK)
