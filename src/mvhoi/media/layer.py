"""The new product alone, as a video with alpha that lies exactly over the clip."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from mvhoi.core.errors import InputError
from mvhoi.core.types import Patch
from mvhoi.media.clip import Clip
from mvhoi.media.colour import BT709
from mvhoi.media.frame import stored_frame
from mvhoi.media.writer import CONTAINERS, aligned_writer


def layer_container(path: Path) -> str:
    if path.suffix.lower() not in (".mov", ".mkv"):
        raise InputError(f"{path} must end in .mov or .mkv, which can hold alpha")
    return CONTAINERS[path.suffix.lower()]


@contextmanager
def layer_writer(clip: Clip, path: Path, container: str) -> Iterator[Callable[[Patch | None], None]]:
    """Yield a function to call with each frame's patch."""
    with aligned_writer(clip, path, container) as append:

        def write(patch: Patch | None) -> None:
            picture = np.zeros((clip.size[1], clip.size[0], 4), np.uint8)
            if patch is not None and patch.product is not None:
                x, y = int(patch.box.x), int(patch.box.y)
                picture[y : y + patch.product.shape[0], x : x + patch.product.shape[1]] = patch.product
            frame = stored_frame(picture)
            frame.color_primaries = frame.color_trc = BT709
            append(frame)

        yield write
