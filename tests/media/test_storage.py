import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import pictures

import mvhoi
from mvhoi.core.types import NO_SHADOW
from mvhoi.media import storage

STORED = Path(__file__).parents[1] / "stored"


def test_saved_results_give_the_same_video(job, tmp_path):
    mvhoi.save(job.track, tmp_path / "clip.track")
    mvhoi.save(job.product, tmp_path / "can.product")
    track, product = mvhoi.load_track(tmp_path / "clip.track"), mvhoi.load_product(tmp_path / "can.product")
    mvhoi.swap(job.video, job.product, tmp_path / "fresh.mkv", track=job.track)
    mvhoi.swap(job.video, product, tmp_path / "loaded.mkv", track=track)
    assert np.array_equal(pictures(tmp_path / "fresh.mkv"), pictures(tmp_path / "loaded.mkv"))


@pytest.mark.parametrize(("track", "product"), [(1, 1), (2, 1), (3, 1), (3, 2), (4, 1), (4, 2), (4, 3), (5, 3)])
def test_files_of_every_format_still_open_and_swap(tmp_path, track, product):
    track, product = mvhoi.load_track(STORED / f"{track}.track"), mvhoi.load_product(STORED / f"{product}.product")
    assert (track.size, list(track.layers), product.names) == ((144, 192), [0], ("front.png",))
    mvhoi.swap(STORED / "1.mp4", product, tmp_path / "out.mkv", track=track)
    assert not np.array_equal(pictures(tmp_path / "out.mkv"), pictures(STORED / "1.mp4"))


def test_the_wrong_file_is_refused_with_the_cause(job, tmp_path):
    with pytest.raises(mvhoi.InputError, match="holds a product, not a track"):
        mvhoi.load_track(STORED / "1.product")
    with pytest.raises(mvhoi.InputError, match="was not saved by mvhoi"):
        mvhoi.load_track(job.video)
    with zipfile.ZipFile(tmp_path / "later", "w") as archive:
        archive.writestr("mvhoi.json", json.dumps({"kind": "track", "version": 99}))
    with pytest.raises(mvhoi.InputError, match="later mvhoi"):
        mvhoi.load_track(tmp_path / "later")
    mvhoi.save(replace(job.product, faces=job.product.faces + 10**6), tmp_path / "broken")
    with pytest.raises(mvhoi.InputError, match="damaged"):
        mvhoi.load_product(tmp_path / "broken")
    with pytest.raises(mvhoi.InputError, match="exists"):
        mvhoi.save(job.product, tmp_path / "broken")


def test_damage_anywhere_in_a_track_is_refused_as_it_is_opened(tmp_path):
    whole, outcomes = (STORED / "3.track").read_bytes(), set()
    original = mvhoi.load_track(STORED / "3.track").layers[0].fill
    for place in range(0, len(whole) - 8, len(whole) // 150):
        (tmp_path / "track").write_bytes(whole[:place] + b"\xff" * 8 + whole[place + 8 :])
        try:
            track = mvhoi.load_track(tmp_path / "track")
        except mvhoi.InputError as error:
            outcomes.add("damaged" in str(error))
        else:  # Some bytes of a zip file mean nothing.
            assert np.array_equal(track.layers[0].fill, original)
    assert outcomes == {True}


def test_a_full_temporary_folder_is_named(job, monkeypatch):
    monkeypatch.setattr(storage.tempfile, "TemporaryFile", lambda: Path("/dev/full").open("w+b"))  # noqa: SIM115
    with pytest.raises(mvhoi.MvhoiError, match=r"temporary folder .* is full"):
        storage.LayerStore().add(0, job.track.layers[0])


def test_an_earlier_tracks_occluders_stay_in_front_of_any_product():
    layers = mvhoi.load_track(STORED / "3.track").layers[0]
    assert layers.front.any()
    assert np.array_equal(layers.whole_hand, layers.front)
    assert (layers.nearness == 255).all()


@pytest.mark.parametrize("version", [3, 4])
def test_an_earlier_track_leaves_the_old_shadow_alone(version):
    track = mvhoi.load_track(STORED / f"{version}.track")
    assert (track.layers[0].shadow == NO_SHADOW).all()
    assert not track.invented.any()
