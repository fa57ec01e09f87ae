"""Masks, mattes and clean plates as a compositor writes them."""

import cv2
import numpy as np
import OpenEXR
import pytest
from helpers import card, make_video

from mvhoi.core.errors import InputError
from mvhoi.core.types import Box
from mvhoi.media.clip import Clip
from mvhoi.media.elements import CleanPlate, Matte
from mvhoi.media.masks import Masks

WHOLE = Box(0, 0, 96, 64), (96, 64)
SOFT, PICTURE = np.zeros((64, 96), np.float32), card(0) / np.float32(255)
SOFT[20:44, 32:60] = np.linspace(0.001, 0.8, 28)  # It never reaches 1, and 8 bits would lose its faint end.
LAYOUTS = {
    "grey": lambda matte: {"Y": matte},
    "alpha alone": lambda matte: {"A": matte},
    "a layer": lambda matte: {"roto.mask": matte},
    "colour": lambda matte: dict.fromkeys("RGB", matte),
    "opaque": lambda matte: dict.fromkeys("RGB", matte) | {"A": np.ones_like(matte)},
    "unfilled": lambda matte: dict.fromkeys("RGB", matte) | {"A": np.zeros_like(matte)},
    "cut-out": lambda matte: dict(zip("RGBA", [*cv2.split(PICTURE), matte], strict=True)),
}


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return Clip.open(make_video(tmp_path_factory.mktemp("clip") / "a.mp4", frames=2))


def save(path, channels, **header):
    if path.suffix == ".exr":
        OpenEXR.File(header, dict(channels)).write(str(path))
    else:
        planes = [channels[name] for name in "YBGRA" if name in channels]
        cv2.imwrite(str(path), np.rint(cv2.merge(planes) * 65535).astype(np.uint16))
    return path


@pytest.mark.parametrize(
    ("suffix", "layout"), [*((".exr", it) for it in LAYOUTS), *((".png", it) for it in ("grey", "colour", "cut-out"))]
)
def test_a_mattes_soft_values_are_taken_as_they_are(tmp_path, clip, suffix, layout):
    mattes = [SOFT, SOFT * 0]
    first, _ = (save(tmp_path / f"m.{1001 + i}{suffix}", LAYOUTS[layout](it)) for i, it in enumerate(mattes))
    for path, expected in ((first, [SOFT] * 2), (tmp_path, mattes), (tmp_path / f"m.####{suffix}", mattes)):
        matte, mask = Matte(path, clip), next(Masks(path, clip).read())
        np.testing.assert_allclose([matte.read(index, *WHOLE) for index in (0, 1)], expected, atol=1e-5)
        assert np.array_equal(mask, np.greater(SOFT, 0.5 if suffix == ".exr" else SOFT.max() / 2))


def test_an_exr_matte_is_bounded_and_may_be_squeezed_like_its_clip(tmp_path):
    wild = SOFT.copy()
    wild[0, :4] = np.nan, -1, 7, np.inf
    path = save(tmp_path / "m.1.exr", {"Y": wild}, pixelAspectRatio=2.0)
    assert next(Masks(path, Clip.open(tmp_path)).soft())[0, :4].tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("suffix", [".exr", ".png"])
def test_a_plate_keeps_its_depth_and_an_exr_is_linear(tmp_path, clip, suffix):
    shown = [PICTURE * 0.7 + 0.1, PICTURE * 0.3 + 0.2]
    for number, picture in enumerate(shown):
        stored = ((picture + 0.055) / 1.055) ** 2.4 if suffix == ".exr" else picture
        save(tmp_path / f"p.{number}{suffix}", dict(zip("RGB", cv2.split(stored), strict=True)))
    for name, expected in ((f"p.0{suffix}", shown[:1] * 2), ("", shown), (f"p.#{suffix}", shown)):
        plate = CleanPlate(tmp_path / name, clip)
        assert plate.is_still == (expected is not shown)
        np.testing.assert_allclose([plate.read(index, *WHOLE) for index in (0, 1)], expected, atol=1e-4)


@pytest.mark.parametrize("kind", [Matte, CleanPlate])
@pytest.mark.parametrize("suffix", [".exr", ".png", ".tif"])
def test_a_broken_one_is_refused_and_nothing_is_printed(tmp_path, capfd, clip, kind, suffix):
    path = save(tmp_path / f"m{suffix}", LAYOUTS["cut-out"](SOFT))
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match=r"m\.\w+ is (damaged|not a picture)"):
        kind(path, clip)
    assert capfd.readouterr() == ("", "")
