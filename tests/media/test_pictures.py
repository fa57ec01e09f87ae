import struct
import zlib

import numpy as np
import pytest
from helpers import card, make_video, write_pictures
from PIL import Image

from mvhoi.errors import InputError
from mvhoi.media.clip import Clip
from mvhoi.media.masks import Masks
from mvhoi.media.photos import find_photos, read_photo

MASK = np.zeros((64, 96), bool)
MASK[20:44, 32:60] = True


def sideways(image, path):
    exif = Image.Exif()
    exif[0x0112] = 6
    image.transpose(Image.Transpose.ROTATE_90).save(path, exif=exif)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("exif.jpg", sideways),
        ("cmyk.jpg", lambda image, path: image.convert("CMYK").save(path)),
        ("palette.png", lambda image, path: image.quantize(16).save(path)),
        ("photo.webp", Image.Image.save),
        ("photo.heic", Image.Image.save),
    ],
)
def test_a_photo_reads_the_same_however_it_was_saved(tmp_path, name, save):
    save(Image.fromarray(card(0)), tmp_path / name)
    assert np.abs(read_photo(tmp_path / name)[..., :3].astype(int) - card(0)).mean() < 5


def test_sixteen_bit_grey_is_scaled(tmp_path):
    Image.fromarray(np.full((8, 8), 0x8000, np.uint16)).save(tmp_path / "grey.png")
    assert read_photo(tmp_path / "grey.png")[0, 0].tolist() == [128, 128, 128, 255]


def test_a_folder_is_read_in_number_order_without_litter(tmp_path):
    for name in ("IMG_10.JPG", "IMG_2.jpeg", "._IMG_2.jpeg", ".DS_Store", "Thumbs.db"):
        Image.new("RGB", (4, 4)).save(tmp_path / name, "JPEG")
    assert [path.name for path in find_photos([tmp_path])] == ["IMG_2.jpeg", "IMG_10.JPG"]


def test_too_few_and_too_many_photos_are_refused(tmp_path):
    with pytest.raises(InputError, match="holds no photos"):
        find_photos([tmp_path])
    with pytest.raises(InputError, match="the limit is 12"):
        find_photos([tmp_path / "a.png"] * 13)


def test_a_huge_photo_is_refused_from_its_header(tmp_path):
    path = tmp_path / "huge.png"
    Image.new("RGB", (4, 4)).save(path)
    header, content = b"IHDR" + struct.pack(">IIBBBBB", 60000, 60000, 8, 2, 0, 0, 0), path.read_bytes()
    path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(InputError, match="too large"):
        read_photo(path)


def davis():
    image = Image.fromarray(MASK.astype(np.uint8))
    image.putpalette([0, 0, 0, 128, 0, 0])
    return image


@pytest.mark.parametrize(
    "image",
    [
        Image.fromarray(MASK),
        Image.fromarray(MASK.astype(np.uint8)),
        Image.fromarray(MASK[..., None] * np.uint8([0, 0, 255])),
        Image.fromarray(np.dstack([card(0), MASK * np.uint8(255)])),
        davis(),
    ],
)
def test_every_form_of_mask_picture_marks_the_same_pixels(tmp_path, image):
    image.save(tmp_path / "mask.png")
    masks = Masks(tmp_path / "mask.png", Clip.open(make_video(tmp_path / "video.mp4")))
    assert not masks.every_frame
    assert np.array_equal(next(masks.read()), MASK)


def test_a_lossy_mask_video_keeps_its_empty_frames_empty(tmp_path):
    path = write_pictures(tmp_path / "mask.mp4", [np.dstack([MASK * np.uint8(255 * (i % 2))] * 3) for i in range(10)])
    masks = list(Masks(path, Clip.open(make_video(tmp_path / "video.mp4"))).read())
    assert all(np.array_equal(mask, MASK * (i % 2)) for i, mask in enumerate(masks))


def test_a_mask_that_does_not_fit_is_refused(tmp_path):
    clip = Clip.open(make_video(tmp_path / "video.mp4"))
    Image.fromarray(MASK.T).save(tmp_path / "tall.png")
    with pytest.raises(InputError, match="is 64x96, which does not fit a 96x64 video"):
        Masks(tmp_path / "tall.png", clip)
    with pytest.raises(InputError, match="has 4 frames and the video has 10"):
        Masks(make_video(tmp_path / "short.mp4", frames=4), clip)
