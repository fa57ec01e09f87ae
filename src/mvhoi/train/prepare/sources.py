"""Footage to learn from, taken apart into object and hand: the user's videos, or generated scenes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Protocol

import numpy as np

from mvhoi.core.errors import InputError
from mvhoi.core.parsing import pointed_out
from mvhoi.core.progress import Progress
from mvhoi.core.types import CUBE, Array, Cutout, Track, stretches
from mvhoi.data.scenes import make_scene
from mvhoi.data.studio.packshots import photograph
from mvhoi.media.clip import Clip
from mvhoi.media.files import check_input, path_in_table, pictures_in
from mvhoi.media.identity import cache_key
from mvhoi.media.photos import find_photos
from mvhoi.media.tables import read_table
from mvhoi.models.motion.runtime import load_reader
from mvhoi.product.build import make_product
from mvhoi.product.cameras.angles import camera_angles
from mvhoi.product.matte.plain import alpha_on_white
from mvhoi.render.wan.skeleton import fitted_joints, joints_in
from mvhoi.render.wan.windows import steady_windows
from mvhoi.scene.analysis import analyse
from mvhoi.scene.references import VIEWS, most_different_frames
from mvhoi.scene.tracking.prompts import Prompts
from mvhoi.vision.crops import crop, recrop
from mvhoi.vision.image import to_bytes
from mvhoi.vision.masks import bounds
from mvhoi.vision.rotations import yaw

TABLE = "clicks.csv"
SCENE_FRAMES = 33


@dataclass(frozen=True, eq=False)
class Take:
    """T successive frames of the window round an object."""

    pictures: Array  # (T, S, S, 3) uint8
    objects: Array  # (T, S, S) bool
    hands: Array  # (T, S, S) bool
    joints: Array  # (T, 2, 21, 2) pixels, NaN for a hand that has none


@dataclass(frozen=True, eq=False)
class Opened:
    photos: list[Cutout]
    azimuths: Array  # of each photo
    takes: Iterator[Take]


class Source(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def state(self) -> str:
        """It changes when the source's content does."""

    @property
    def old_state(self) -> str:
        """What release 0.5.0 recorded in its place."""

    def open(self, size: int, length: int, device: str, progress: Progress) -> Opened: ...


def starts(first: int, last: int, length: int) -> list[int]:
    """Of takes that cover a stretch, if it is long enough for one."""
    spare = last + 1 - first - length
    return (
        [] if spare < 0 else np.linspace(first, first + spare, round(spare / length) + 1).round().astype(int).tolist()
    )


@dataclass(frozen=True, eq=False)
class Video:
    name: str
    path: Path
    row: dict[str, str]
    mask: Path | None
    photos: list[Path]

    @cached_property
    def state(self) -> str:
        masks = [] if self.mask is None else pictures_in(self.mask) if self.mask.is_dir() else [self.mask]
        names = [photo.name for photo in self.photos]  # They say which side each shows.
        return cache_key([self.path, *self.photos, *masks], sorted(self.row.items()), names)

    @property
    def old_state(self) -> str:
        files = [self.path, *self.photos, *filter(None, [self.mask])]
        return repr((sorted(self.row.items()), [(file.stat().st_size, file.stat().st_mtime_ns) for file in files]))

    def prompts(self, clip: Clip) -> Prompts:
        return Prompts.check(clip, mask=self.mask, **pointed_out(self.row))

    def open(self, size: int, length: int, device: str, progress: Progress) -> Opened:
        clip = Clip.open(self.path)
        track = analyse(clip, self.prompts(clip), device, load_reader(device), progress)
        takes = self._takes(clip, track, size, length)
        if self.photos:
            product = make_product(self.photos, device, progress)
            return Opened(product.cutouts, camera_angles(product.views.rotation[: len(product.photos)])[:, 0], takes)
        frames = most_different_frames(track)
        views = [Cutout(clip.frame(it).window(track.window(it)), track.layers[it].mask > 127) for it in frames]
        return Opened(views, yaw(track.poses.rotation[frames]), takes)

    @staticmethod
    def _takes(clip: Clip, track: Track, size: int, length: int) -> Iterator[Take]:
        for first, last in stretches(track.seen):
            points = track.poses[first : last + 1].project(CUBE * track.extent)[..., :2]
            windows = steady_windows(np.stack([points.min(1), points.max(1)], 1), track.size)
            for start in starts(first, last, length):
                rows = []
                for frame in islice(clip.frames(start), length):
                    window, layers = windows[frame.index - first], track.layers[frame.index]
                    masks = (layers.mask, np.maximum(layers.hand, layers.front))
                    within = [recrop(mask, track.window(frame.index), window, size, outside=0) > 127 for mask in masks]
                    joints = joints_in(window, (size, size), *fitted_joints(track.hands, track.poses, frame.index))
                    rows.append((to_bytes(frame.read(window, size)), *within, joints))
                yield Take(*map(np.stack, zip(*rows, strict=True)))


@dataclass(frozen=True)
class Scene:
    seed: int
    state = old_state = ""

    @property
    def name(self) -> str:
        return f"generated-{self.seed}"

    def open(self, size: int, length: int, device: str, progress: Progress) -> Opened:
        # Seeds far above those that the benchmarks score.
        scene = make_scene(10**6 + self.seed, max(length, SCENE_FRAMES), (size * 3 // 4 * 2, 2 * size), cut=False)
        shots, rng = [scene.shot(frame) for frame in range(len(scene))], np.random.default_rng(self.seed)
        corners = np.array(
            [centre + np.outer((-0.6, 0.6), extent) for centre, extent in map(bounds, (it.product for it in shots))]
        )
        rows = [
            (
                crop(shot.picture, window, size),
                *(crop(it * np.uint8(255), window, size, 0) > 127 for it in (shot.product, shot.hand)),
                joints_in(window, (size, size), shot.joints, shot.hand_seen),
            )
            for shot, window in zip(shots, steady_windows(corners, scene.size), strict=True)
        ]
        takes = (
            Take(*map(np.stack, zip(*rows[it : it + length], strict=True))) for it in starts(0, len(rows) - 1, length)
        )
        azimuths, elevation = np.arange(VIEWS) * 360 / VIEWS, rng.uniform(0, 18)
        photos = [
            photograph(scene.source, azimuth + rng.normal(0, 4), elevation, size=2 * size) for azimuth in azimuths
        ]
        return Opened([Cutout(photo, alpha_on_white(photo) > 127) for photo in photos], np.radians(azimuths), takes)


def read_videos(folder: Path) -> list[Video]:
    """The rows of a folder's table, or of a table itself, whose paths are relative to it."""
    table, videos = folder / TABLE if folder.is_dir() else folder, dict[str, Video]()
    for number, row in read_table(table, ["video"]).items():
        try:
            paths = {key: path_in_table(row[key], table.parent) for key in {"video", "mask", "photos"} & row.keys()}
            if "video" not in paths:
                raise InputError("video is empty")
            check_input(paths["video"])
            photos = find_photos([paths["photos"]]) if "photos" in paths else []
            name = "video-" + "".join(mark if mark.isalnum() else "_" for mark in row["video"].casefold())
            if name in videos:
                raise InputError(f"{row['video']} is listed twice, or is named too like another")
            videos[name] = Video(name, paths["video"], row, paths.get("mask"), photos)
            videos[name].prompts(Clip.open(paths["video"]))
        except InputError as error:
            raise InputError(f"row {number} of {table}: {error}") from error
    return list(videos.values())
