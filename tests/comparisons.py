"""Tiny cases and folders of methods, and stand-ins for the networks that would track, swap and score them."""

import json
from types import SimpleNamespace

import numpy as np
from helpers import pictures, write_pictures
from PIL import Image

from mvhoi.evaluate import command, runs
from mvhoi.media.clip import Clip


def write_flat(path, level, frames=4):
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_pictures(path, [np.full((64, 48, 3), level, np.uint8)] * frames)


def write_case(folder, level=100, frames=4):
    write_flat(folder / "video.mp4", level, frames)
    (folder / "case.json").write_text(json.dumps({"click": [24, 32]}))
    (folder / "product").mkdir(exist_ok=True)
    Image.new("RGB", (20, 20), "red").save(folder / "product/front.png")
    return folder


def level_of(video):
    return round(float(pictures(video)[0].mean()))


def stand_in_for_the_networks(monkeypatch):
    """A track is its source's grey level, and a swap copies the source. Returns the lists of what was made."""
    made = SimpleNamespace(tracks=[], swaps=[])

    def analyse_clip(video, **_):
        made.tracks.append(video)
        return {"level": level_of(video), "frames": len(Clip.open(video))}

    def save(track, path, overwrite):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(track))

    def load_track(path):
        track = SimpleNamespace(**json.loads(path.read_text()))
        track.seen = np.ones(track.frames, bool)
        track.poses = SimpleNamespace(centre=np.tile([24.0, 32], (track.frames, 1)), scale=np.full(track.frames, 9.0))
        return track

    def swap(video, photos, output, **_):
        made.swaps.append(video)
        write_flat(output, level_of(video))

    def judge(case, track, tools):
        def score(clip, every):
            """`likeness` tells the result, and `motion` the track that it was judged by."""
            return {"likeness": level_of(clip.path), "motion": track.level} | ({"psnr": 30} if case.truth else {})

        source, truth = Clip.open(case.source), case.truth and Clip.open(case.truth)
        return SimpleNamespace(source=source, truth=truth, score=score, scored_frames=Clip.frames)

    monkeypatch.setattr(runs, "pipeline", SimpleNamespace(analyse_clip=analyse_clip, swap=swap))
    monkeypatch.setattr(runs, "save", save)
    monkeypatch.setattr(runs, "load_track", load_track)
    monkeypatch.setattr(command, "Judge", judge)
    monkeypatch.setattr(command.Tools, "standard", lambda *_: None)
    return made
