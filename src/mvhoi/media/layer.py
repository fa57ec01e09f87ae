"""The new product alone, as a video with alpha that lies exactly over the clip."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np

from mvhoi.core.errors import InputError
from mvhoi.core.types import Patch
from mvhoi.media.clip import Clip
from mvhoi.media.colour import BT709, FULL
from mvhoi.media.metadata import Metadata
from mvhoi.media.writer import CONTAINERS, PictureStream, create


def layer_container(path: Path) -> str:
    if path.suffix.lower() not in (".mov", ".mkv"):
        raise InputError(f"{path} must end in .mov or .mkv, which can hold alpha")
    return CONTAINERS[path.suffix.lower()]


@contextmanager
def layer_writer(clip: Clip, path: Path, container: str) -> Iterator[Callable[[Patch | None], None]]:
    """Yield a function to call with each frame's patch."""
    stream, times, metadata = None, clip.times(), Metadata(timecode=clip.metadata.timecode)
    with create(path, container) as output:

        def write(patch: Patch | None) -> None:
            nonlocal stream
            picture = np.zeros((clip.size[1], clip.size[0], 4), np.uint8)
            if patch is not None and patch.product is not None:
                x, y = int(patch.box.x), int(patch.box.y)
                picture[y : y + patch.product.shape[0], x : x + patch.product.shape[1]] = patch.product
            frame = av.VideoFrame.from_ndarray(picture, "gbrap")
            frame.color_range, frame.color_primaries, frame.color_trc = FULL, BT709, BT709
            stream = stream or PictureStream(
                output, frame, clip.rate, clip.time_base, prores=container == "mov", metadata=metadata
            )
            stream.write(frame, *next(times))

        yield write
        if stream:
            stream.encode(None)
