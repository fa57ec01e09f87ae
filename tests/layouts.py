"""A small case in the authors' layout."""

import numpy as np
from helpers import write_pictures
from PIL import Image

from mvhoi.data.products import make_model, on_background, photograph
from mvhoi.vision.image import resize

HEADER = "video_id,obj_name,video_path,obj_mask_path,motion_path,motion_mask_path,first_frame_path"
ROW = "one,views,clip.mkv,clip-mask.mkv,motion.mkv,motion-mask.mkv,"


def write_layout(folder, frames=11, speed=9):
    """A box drives, and a flat box follows. Both turn their right side to the camera."""
    driver, follower = (make_model(np.random.default_rng(seed), "box") for seed in (0, 3))
    (folder / "views").mkdir()
    for quarter, side in enumerate(("front", "right", "back", "left")):
        Image.fromarray(on_background(photograph(follower, 90 * quarter, 8, size=256))).save(
            folder / f"views/{side}.jpg"
        )
    for name, model in (("motion", driver), ("clip", follower)):
        shots = [
            np.pad(resize(photograph(model, speed * i, 8, size=160), 120), ((4, 4), (50, 22), (0, 0)))
            for i in range(frames)
        ]
        write_pictures(folder / f"{name}.mkv", map(on_background, shots))
        write_pictures(folder / f"{name}-mask.mkv", (shot[..., 3].copy() for shot in shots))
    (folder / "test.csv").write_text(f"{HEADER}\n{ROW}\n")
    return folder / "test.csv"
