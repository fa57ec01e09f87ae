from dataclasses import replace

import numpy as np
import pytest
from helpers import pictures
from hypothesis import given
from hypothesis import strategies as st

import mvhoi
from mvhoi.api import pipeline
from mvhoi.core.types import Hands
from mvhoi.evaluate.runs import RUNS
from mvhoi.priors.mdop.prior import ProductRollout
from mvhoi.render.wan.compositor import WanCompositor
from mvhoi.render.wan.model import WanModel
from mvhoi.render.wan.segments import spans
from mvhoi.vision.crops import crop
from mvhoi.vision.image import to_float
from mvhoi.vision.masks import grow


@given(st.integers(0, 50), st.integers(1, 400), st.sampled_from([(9, 1), (81, 5)]))
def test_segments_give_every_frame_exactly_once(first, count, sizes):
    found = list(spans(first, first + count - 1, *sizes))
    assert [*found[0], *(frame for span in found[1:] for frame in span[sizes[1] :])] == list(
        range(first, first + count)
    )
    assert all(sizes[1] * (span is not found[0]) < len(span) <= sizes[0] for span in found)


@pytest.fixture
def swap(job, tiny_wan, tmp_path):
    def run(name="out.mkv", **options):
        options = {"track": job.track, "renderer": "wan", "model": tiny_wan, "steps": 1, "guidance": 1} | options
        return mvhoi.swap(job.video, job.product, tmp_path / name, **options)

    return run


@pytest.fixture
def requests(monkeypatch):
    """Stands in for the network with one that returns the start, tinted; and gathers what it is asked."""
    asked = []

    def generate(self, request, advance):
        asked.append(request)
        return to_float(request.start) * np.float32([0.8, 0.9, 1]) + np.float32(0.05)

    monkeypatch.setattr(WanModel, "generate", generate)
    return asked


@pytest.mark.parametrize("options", [{}, {"prior": "mdop", "full_frame": True, "noise": 1, "restore": False}])
def test_every_frame_comes_back_with_the_fingers_and_the_rest_untouched(job, swap, tmp_path, options):
    report = swap(keep=tmp_path / "kept", **options)
    frames = [pictures(path) for path in (job.video, tmp_path / "out.mkv", tmp_path / "kept/edit_mask.mkv")]
    for before, after, edit in zip(*frames, strict=True):
        assert np.array_equal(before[edit < 128], after[edit < 128])
        assert 0.01 < (edit > 127).mean() < 0.4
    shot, change = job.scene.shot(12), np.abs(frames[0][12].astype(int) - frames[1][12]).max(-1)
    assert np.median(change[grow(shot.fingers, -2)]) < 4 < 20 < np.median(change[shot.product])
    assert (report.settings["steps"], report.settings["renderer"]) == (1, "wan")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["kept", "out.mkv"]


def test_the_model_sees_the_anchor_and_the_hand_but_never_the_old_object(job, swap, requests, monkeypatch):
    windows, draft = [], WanCompositor.draft
    monkeypatch.setattr(WanCompositor, "draft", lambda self, *rest: windows.append(self.windows) or draft(self, *rest))
    swap(size=128)
    shot, (first, second, last) = job.scene.shot(3), requests
    old, fingers = (crop(it * np.uint8(255), windows[0][3], 128) > 250 for it in (shot.product, shot.fingers))
    assert first.masks[3][grow(old, -1)].mean() > 0.99
    assert first.masks[3][grow(fingers, -1)].mean() < 0.05
    grey = (first.stream[3][first.masks[3]] == 128).all(1).mean()
    assert 0.2 < grey < 0.8
    assert (len(first.references), len(last.stream)) == (4, 9)
    assert not second.masks[0].any()
    assert np.abs(second.stream[0].astype(int) - first.start[8]).mean() < 1.5


def test_with_a_skeleton_the_hand_is_generated_wherever_one_was_fitted(job, swap, requests, tmp_path):
    fitted = np.arange(24)[:, None] < (0, 4)
    frames = np.tile(np.diag([10.0, 10, 10, 1]), (24, 2, 1, 1))
    frames[..., 1, 3] = -1
    track = replace(job.track, hands=replace(Hands.absent(24), present=fitted, frames=frames))
    for skeleton in (False, True):
        report = swap(track=track, size=128, anchors=False, skeleton=skeleton, end=0.3, overwrite=True)
    plain, posed = requests
    assert posed.masks[3].sum() > plain.masks[3].sum() + 200
    assert np.array_equal(posed.stream[4:], plain.stream[4:])
    assert (plain.stream[3][plain.masks[3]] == 128).all()
    assert 100 < (np.ptp(posed.stream[3][posed.masks[3]], axis=1) > 150).sum() < 0.3 * posed.masks[3].sum()
    assert any("keep their real hands" in note for note in report.notes)


def test_a_faithful_model_leaves_no_seam_and_no_tint(job, swap, requests, tmp_path):
    swap(size=128)
    mvhoi.swap(job.video, job.product, tmp_path / "composite.mkv", track=job.track)
    apart = np.abs(np.int16(pictures(tmp_path / "out.mkv")) - pictures(tmp_path / "composite.mkv")).max(-1)
    assert np.percentile(apart[apart > 0], 95) <= 8


@pytest.mark.parametrize(("options", "cross_iterate"), [({}, True), ({}, False), (RUNS["paper"], True)])
def test_mdop_starts_each_segment_from_the_generated_product(swap, monkeypatch, options, cross_iterate):
    firsts, follow = [], ProductRollout.follow
    monkeypatch.setattr(
        ProductRollout,
        "follow",
        lambda self, drive, first, trajectory: firsts.append(first) or follow(self, drive, first, trajectory),
    )
    monkeypatch.setattr(
        WanModel,
        "generate",
        lambda _, request, advance: np.where(request.masks[..., None], np.float32([1, 0, 1]), to_float(request.stream)),
    )
    swap(size=128, end=0.5, cross_iterate=cross_iterate, **{"prior": "combined"} | options)
    state = firsts[-1].picture.astype(int)
    magenta = (np.abs(state[state[..., 3] > 250][:, :3] - (255, 0, 255)).max(1) < 60).mean()
    assert magenta > 0.5 if cross_iterate else magenta < 0.02


def test_a_stopped_run_resumes_at_its_last_segment_unless_its_settings_changed(swap, tmp_path, monkeypatch):
    swap("whole.mkv")
    calls, generate = [], WanModel.generate

    def stopping(self, request, advance):
        calls.append(request.seed)
        if len(calls) in (3, 5):
            raise KeyboardInterrupt
        return generate(self, request, advance)

    monkeypatch.setattr(WanModel, "generate", stopping)
    for options in ({}, {"alpha": 3}):
        with pytest.raises(KeyboardInterrupt):
            swap(**options)
    assert not (tmp_path / "out.mkv").exists()
    assert any("2 of 3 segments" in note for note in swap().notes)
    assert calls == [0, 8, 16, 0, 8, 16]
    assert np.array_equal(pictures(tmp_path / "out.mkv"), pictures(tmp_path / "whole.mkv"))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.mkv", "whole.mkv"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "/absent/model"}, "does not exist"),
        ({"lora": "absent.safetensors"}, "does not exist"),
        ({"steps": 0}, "--steps must be a whole number from 1"),
        ({"noise": float("nan")}, "--noise must be from"),
        ({"renderer": "composite"}, "--model needs --renderer wan"),
    ],
)
def test_bad_options_and_missing_weights_are_refused_before_tracking(swap, monkeypatch, options, message):
    monkeypatch.setattr(pipeline, "analyse", None)
    with pytest.raises(mvhoi.InputError, match=message):
        swap(track=None, click=(100, 100), **options)
