import struct
import zlib

import av
import numpy as np
import pytest
from helpers import card, make_video, write_pictures
from PIL import Image

from mvhoi.core.errors import InputError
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


@pytest.mark.parametrize("name", ["mask.webm", "mask.mov", "mask.webp", "folder"])
def test_a_cutout_marks_what_is_opaque_and_nothing_when_all_is_clear(tmp_path, name):
    expected, path = [MASK, MASK & False, MASK], tmp_path / name
    cutouts = [np.dstack([card(0), mask * np.uint8(255)]) for mask in expected]
    if name == "folder":
        path.mkdir()
        for number, cutout in enumerate(cutouts):
            Image.fromarray(cutout).save(path / f"{number}.png")
    elif name == "mask.webp":
        Image.fromarray(cutouts[0]).save(path, save_all=True, append_images=map(Image.fromarray, cutouts[1:]))
    else:
        codec, form = ("libvpx-vp9", "yuva420p") if name == "mask.webm" else ("prores_ks", "yuva444p10le")
        with av.open(path, "w") as output:
            stream = output.add_stream(codec, 25, width=96, height=64, pix_fmt=form)
            for cutout in cutouts:
                output.mux(stream.encode(av.VideoFrame.from_ndarray(cutout, "rgba")))
            output.mux(stream.encode())
    masks = Masks(path, Clip.open(make_video(tmp_path / "video.mp4", frames=3)))
    assert np.array_equal(list(masks.read()), expected)
    assert np.array_equal(next(masks.read(2)), MASK)


def test_an_inverted_mask_is_refused_but_not_a_close_up(tmp_path):
    clip, large = Clip.open(make_video(tmp_path / "video.mp4")), np.zeros_like(MASK)
    large[6:, 8:-8] = True
    for inverted in (~MASK, np.dstack([card(0), ~MASK * np.uint8(255)])):
        Image.fromarray(inverted).save(tmp_path / "mask.png")
        with pytest.raises(InputError, match=r"covers nearly the whole frame.*inverted"):
            Masks(tmp_path / "mask.png", clip)
    lens_covered = [mask * np.uint8(255) for mask in [MASK | True, *[large] * 9]]
    assert Masks(write_pictures(tmp_path / "mask.mkv", lens_covered), clip).every_frame


@pytest.mark.parametrize(
    ("primaries", "transfer", "stored", "shown"),
    [
        (12, 13, (200, 80, 60), (216, 70, 51)),  # Display P3
        (1, 13, (200, 80, 60), (200, 80, 60)),
        (9, 16, (97, 97, 97), (108, 108, 108)),  # PQ's 26 nits, over a paper white of 203, at a gamma of 2.4
    ],
)
def test_a_cameras_hif_is_found_and_read_by_its_colour_tags(tmp_path, primaries, transfer, stored, shown):
    tags = {"color_primaries": primaries, "transfer_characteristics": transfer, "matrix_coefficients": 6}
    Image.new("RGB", (64, 64), stored).save(tmp_path / "DSC1.HIF", "HEIF", quality=95, save_nclx_profile=True, **tags)
    (photo,) = find_photos([tmp_path])
    np.testing.assert_allclose(read_photo(photo)[32, 32, :3], shown, atol=3)


def test_an_avif_is_read_by_its_colour_tags(tmp_path):
    path = tmp_path / "photo.avif"
    Image.new("RGB", (64, 64), (200, 80, 60)).save(path, quality=95, advanced={"color-primaries": "12"})
    path.write_bytes(path.read_bytes().replace(b"nclx\0\x01", b"nclx\0\x0c"))
    np.testing.assert_allclose(read_photo(path)[32, 32, :3], (216, 70, 51), atol=3)


def test_a_200_megapixel_photo_is_read_and_pillows_limit_stays(tmp_path):
    Image.new("L", (16320, 12240), 90).save(tmp_path / "large.jpg")
    limit, photo = Image.MAX_IMAGE_PIXELS, read_photo(tmp_path / "large.jpg")
    assert (photo.shape, photo[0, 0, 0], Image.MAX_IMAGE_PIXELS) == ((1152, 1536, 4), 90, limit)
