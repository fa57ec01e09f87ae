"""Score rotations against real footage whose poses are known.

    python benchmarks/posed.py CLIPS

CLIPS holds a folder for each clip, with a video.mp4, a case.json with a `click`, and a poses.npz whose
`object_to_camera` is in OpenCV's axes. Each clip is scored as it is and re-encoded.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from truth_metrics import rotation_errors

import mvhoi
from mvhoi.media.clip import Clip
from mvhoi.media.writer import picture_writer
from mvhoi.vision.rotations import along_rays


def median_error(track: mvhoi.Track, case: Path) -> float:
    """Degrees, of the rotation since the first frame. A frame without the object counts as 180."""
    poses = np.diag([1, -1, -1, 1]) @ np.load(case / "poses.npz")["object_to_camera"]
    true, ours = along_rays(poses[:, :3, :3].mT, poses[:, None, :3, 3]).mT, track.poses.rotation
    return float(np.median(np.where(track.seen, rotation_errors(ours @ ours[0].T, true @ true[0].T), 180)))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("clips", type=Path)
    for case in sorted(path.parent for path in parser.parse_args().clips.glob("*/poses.npz")):
        click = json.loads((case / "case.json").read_text())["click"]
        with tempfile.TemporaryDirectory() as folder:
            with picture_writer(copy := Path(folder, "copy.mp4"), "mp4") as write:
                for frame in Clip.open(case / "video.mp4").frames():
                    write(frame.picture())
            errors = [
                median_error(mvhoi.analyse_clip(video, click=click), case) for video in (case / "video.mp4", copy)
            ]
        print(f"{case.name}: {errors[0]:.1f} degrees, and {errors[1]:.1f} re-encoded", flush=True)


if __name__ == "__main__":
    main()
