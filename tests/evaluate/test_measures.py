import json
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from helpers import make_video
from scipy import linalg

import mvhoi
from mvhoi.evaluate.answers import QUESTIONS, Answer, add_answer, read_answers, summary
from mvhoi.evaluate.cases import in_step
from mvhoi.evaluate.metrics import networks
from mvhoi.evaluate.metrics.i3d import I3d
from mvhoi.evaluate.metrics.movement import agreement, flicker, object_step
from mvhoi.evaluate.metrics.swap import changed, lost
from mvhoi.media.clip import Clip
from mvhoi.vision.image import blur

PRINT = np.uint8((blur(np.random.default_rng(0).random((128, 128, 3)), 1.5) - 0.5) * 1200 % 256 / 2 + 60)


def test_the_frechet_distance_has_its_closed_form():
    rng = np.random.default_rng(0)
    real, made = rng.normal(size=(60, 5)), rng.normal(size=(40, 5)) @ rng.normal(size=(5, 5)) + 1
    first, second = np.cov(real.T), np.cov(made.T)
    expected = np.square(real.mean(0) - made.mean(0)).sum() + np.trace(
        first + second - 2 * linalg.sqrtm(first @ second)
    )
    assert networks.frechet_distance(real, made) == pytest.approx(expected, rel=1e-5)
    assert networks.frechet_distance(real, real + np.array([3, 4, 0, 0, 0])) == pytest.approx(25, abs=1e-4)


def test_i3d_has_the_published_size_and_loads_a_file_without_counters(tmp_path, monkeypatch):
    model = I3d()
    assert sum(part.numel() for part in model.parameters()) == 12_697_264
    torch.save({name: it for name, it in model.state_dict().items() if "tracked" not in name}, tmp_path / "i3d.pt")
    monkeypatch.setattr(networks, "_downloaded", lambda _: tmp_path / "i3d.pt")
    assert networks.i3d("cpu")(np.zeros((1, 16, 224, 224, 3), np.uint8)).shape == (1, 400)


def test_o_clip_takes_clips_image_features(tmp_path, monkeypatch):
    small = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.CLIPConfig(text_config=small, vision_config=small | {"projection_dim": 8}, projection_dim=8)
    (model := transformers.CLIPModel(config).eval()).save_pretrained(tmp_path)
    monkeypatch.setattr(networks, "hub_folder", lambda *_: tmp_path)
    pictures = np.random.default_rng(0).integers(256, size=(2, 224, 224, 3), dtype=np.uint8)
    mean, spread = transformers.image_utils.OPENAI_CLIP_MEAN, transformers.image_utils.OPENAI_CLIP_STD
    pixels = torch.tensor((pictures / 255 - mean) / spread, dtype=torch.float32).movedim(-1, 1)
    expected = model.visual_projection(model.vision_model(pixels).pooler_output).detach().numpy()
    np.testing.assert_allclose(networks.clip("cpu")(pictures), expected, atol=1e-4)
    np.testing.assert_allclose(networks.cosines(np.array([[3.0, 4]]), np.array([[1.0, 0], [0, -2]])), [[0.6, -0.8]])


def test_flicker_is_a_change_that_motion_does_not_explain():
    before, now, after = (np.roll(PRINT, 2 * step, 1) for step in range(3))
    region = np.pad(np.ones((64, 64), bool), 32)
    assert flicker(before, now, after, region) < 0.5
    assert flicker(before, now + 10, after, region) == pytest.approx(10, abs=1.5)


def test_a_step_tells_a_spin_from_a_shift():
    mask, frames = np.pad(np.ones((60, 60), bool), 34), [np.roll(PRINT, 2 * step, 1) for step in range(4)]
    np.testing.assert_allclose(object_step(frames, mask, np.roll(mask, 6, 1)), [6, 0, 0, 0, 0], atol=0.02)
    np.testing.assert_allclose(object_step(frames, mask, mask), [0, 0, 0.2, 0, 0], atol=0.02)
    steps = np.ones((20, 3))
    assert [agreement(steps, gain * steps) for gain in (1, 0, -1)] == pytest.approx([1, 0, -1], abs=0.01)


@pytest.mark.parametrize(
    ("frames", "rate", "shown"), [(6, 16, [0, 1, 2, 3, 4, 5]), (12, 50, [0, 2, 4, 6, 8, 10]), (4, 25, [0, 1, 2, 3])]
)
def test_a_result_of_any_size_rate_or_length_is_brought_into_step(tmp_path, frames, rate, shown):
    source = Clip.open(make_video(tmp_path / "source.mp4", 6, (48, 32)))
    result = Clip.open(make_video(tmp_path / "result.mp4", frames, time_base=Fraction(1, rate)))
    assert [round(frame.picture()[0].mean(-1).sum() / 255) - 1 for frame in in_step(result, source)] == shown


def answer(rater, rating):
    return Answer(rater, "cup", "ours", "short", dict.fromkeys(QUESTIONS, rating))


def test_intervals_are_students_over_raters():
    (means,) = summary([answer("a", 1), answer("a", 3), answer("b", 3), answer("c", 4)]).values()
    assert (means["raters"], means["hoi_realism"]) == (3, 3)
    assert means["hoi_realism_95"] == pytest.approx(4.303 / 3**0.5, abs=1e-3)


def test_answers_outlive_a_line_that_a_crash_cut_short(tmp_path):
    add_answer(path := tmp_path / "answers.jsonl", answer("a", 1))
    path.write_bytes(path.read_bytes() + path.read_bytes()[:30])
    add_answer(path, answer("b", 2))
    assert read_answers(path) == [answer("a", 1), answer("b", 2)]


def test_answers_of_format_1_open_and_other_files_are_refused(tmp_path):
    assert read_answers(Path(__file__).parents[1] / "stored/1.answers.jsonl") == [answer("made-up", 3)]
    for text, cause in (("my notes", "not a study's answer"), (json.dumps({"version": 9}), "later mvhoi")):
        (tmp_path / "file").write_text(text)
        with pytest.raises(mvhoi.InputError, match=cause):
            read_answers(tmp_path / "file")


def test_a_finger_that_moves_is_not_lost_and_one_that_is_covered_is():
    rng, finger = np.random.default_rng(0), np.s_[100:260, 150:190]
    ground, skin = (blur(rng.uniform(low, low + 120, (384, 384, 3)), 1.5).astype(np.uint8) for low in (0, 130))
    before, moved = ground.copy(), ground.copy()
    before[finger] = moved[100:260, 162:202] = skin[finger]
    assert lost(before, moved)[finger].mean() < 0.5 * changed(before, moved)[finger].mean()
    assert lost(before, ground)[finger].mean() > 0.9
