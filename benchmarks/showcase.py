"""Make the README's picture from the demo: python benchmarks/showcase.py mvhoi-demo.mp4 docs/demo.jpg."""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

from mvhoi.media.clip import Clip
from mvhoi.vision.image import resize

FRAMES = 0, 18, 28, 38, 48


def showcase(frames: list[np.ndarray]) -> np.ndarray:
    """Before above after."""
    columns = [np.vstack([half[190:570, 20:400] for half in np.hsplit(frames[index], 2)]) for index in FRAMES]
    return np.hstack([resize(column, (200, 400)) for column in columns])


if __name__ == "__main__":
    pictures = [frame.picture() for frame in Clip.open(Path(sys.argv[1])).frames()]
    Image.fromarray(showcase(pictures)).save(sys.argv[2], quality=92, subsampling=0)
