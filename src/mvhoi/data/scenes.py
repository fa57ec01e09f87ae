"""A seeded clip of a person handling one product, and the same clip with another product in its place."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.random import Generator
from PIL import Image
from scipy.ndimage import distance_transform_edt
from scipy.spatial.transform import Rotation

from mvhoi.core.parallel import mapped
from mvhoi.core.types import Array
from mvhoi.data.studio.body import Body
from mvhoi.data.studio.film import Film
from mvhoi.data.studio.mesh import Item, rigid, rotation, transform
from mvhoi.data.studio.motion import ACTIONS, WRIST_TURN, Performance, Script, sample, wander
from mvhoi.data.studio.packshots import four_sides
from mvhoi.data.studio.people import Person, make_person
from mvhoi.data.studio.products import Model, make_model, scans_in
from mvhoi.data.studio.raster import Camera
from mvhoi.data.studio.shading import Lighting, render
from mvhoi.data.studio.staging import VIEWS, arrange, frame_up, scenery
from mvhoi.data.studio.truth import Still, labelled
from mvhoi.media.writer import container_for, picture_writer
from mvhoi.vision.hand import HandPose

MAX_EXPOSURES, BLUR_STEP = 5, 2.0  # renders averaged for motion blur, and the pixels of motion that call for another
HAND_ROOM = 0.06  # metres of picture left round the product
MAX_GROWTH, MIN_LENGTH = 1.35, 0.7  # the new product's greatest height and least length, over the old one's


@dataclass(frozen=True, eq=False)
class Scene:
    seed: int
    person: Person
    performance: Performance
    target: Model  # at the size that it has in the true swap
    scenery: list[Item]
    lighting: Lighting
    film: Film
    cameras: tuple[Camera, ...]  # one for each frame, before shake
    shake: Array  # (T, 6), a rotation vector and a shift in the camera's space
    shutter: float  # the share of the time between frames for which it is open

    def __len__(self) -> int:
        return len(self.cameras)

    @property
    def size(self) -> tuple[int, int]:
        return self.cameras[0].size

    @property
    def source(self) -> Model:
        return self.performance.model

    @property
    def spin(self) -> Array:
        """(T,) radians about the product's own axis."""
        return self.performance.script.spin

    @property
    def cuts(self) -> list[int]:
        """The frames that start a new shot."""
        return [frame for frame in range(1, len(self)) if self.cameras[frame] is not self.cameras[frame - 1]]

    @cached_property
    def poses(self) -> Array:
        """(T, 4, 4): from the old product's frame to the camera's space."""
        return np.array([self.camera(frame).view @ self.performance.pose(frame) for frame in range(len(self))])

    @property
    def rotation(self) -> Array:
        """(T, 3, 3): the rotation of both products as seen along the line of sight, the sense of `Poses.rotation`."""
        sights = [Rotation.align_vectors([(0, 0, 1)], [-pose[:3, 3]])[0].as_matrix() for pose in self.poses]
        return np.array(sights) @ self.poses[:, :3, :3]

    @cached_property
    def swap(self) -> Performance:
        return self.performance.with_product(np.random.default_rng([self.seed, 1]), self.target)

    def camera(self, time: float) -> Camera:
        steady, shake = self.cameras[round(time)], sample(self.shake, time)
        return replace(steady, pose=steady.pose @ rigid(rotation(shake[:3]), shake[3:]))

    def _exposure_times(self, frame: int) -> Array:
        """Enough moments to blur the product's motion smoothly, with the frame's own in the middle."""
        ends = [
            self.camera(time).project(transform(self.performance.pose(time), self.source.points[::20]))
            for time in frame + self.shutter * np.array([-0.5, 0.5])
        ]
        count = min(1 + 2 * round(np.abs(ends[1] - ends[0]).max() / BLUR_STEP / 2), MAX_EXPOSURES)
        return frame + self.shutter * (np.arange(count) - count // 2) / count

    def shot(self, frame: int, swapped: bool = False, samples: int = 0) -> Still:
        """One frame with its labels. With `samples` paths a pixel it is path-traced, which needs Mitsuba 3."""
        performance, subject = self.swap if swapped else self.performance, self.performance.layout.subject
        times, exposures = self._exposure_times(frame), []
        for index, time in enumerate(times):
            moment, camera = performance.at(time), self.camera(time)
            items = moment.items(self.person, performance.model) + self.scenery
            radiance, buffer = render(items, camera, self.lighting, subject)
            if samples:
                from mvhoi.data.studio.pathtrace import trace

                paths = -(-samples // len(times))
                radiance = self._traced_gain * trace(
                    items, buffer, self.lighting, subject, paths, frame * MAX_EXPOSURES + index
                )
            exposures.append(radiance)
            if index == len(times) // 2:
                still = labelled(buffer, camera, self.person, performance.model, moment, performance.layout.view)
        grain = np.random.default_rng([self.seed, 2, frame])
        return replace(
            still, picture=self.film.develop(grain, np.mean(exposures, 0), still.depth, performance.layout.distance)
        )

    def preview(self) -> tuple[list[Item], Camera, Lighting, Array]:
        """What `render` needs for a thumbnail of the first frame, by which exposure is set."""
        camera, items = self.camera(0), self.performance.at(0).items(self.person, self.source) + self.scenery
        size = 64, 2 * round(32 * camera.size[1] / camera.size[0])
        return items, camera.cropped(0, 64 / camera.size[0], size), self.lighting, self.performance.layout.subject

    @cached_property
    def _traced_gain(self) -> float:
        from mvhoi.data.studio.pathtrace import trace

        items, camera, lighting, subject = self.preview()
        radiance, buffer = render(items, camera, lighting, subject)
        return float(radiance.mean() / trace(items, buffer, lighting, subject, 16, 0).mean())

    def click(self, frame: int = 0) -> tuple[int, int]:
        """Where a user would point: the middle of what shows of the product."""
        depth = distance_transform_edt(np.pad(self.shot(frame).product, 1))[1:-1, 1:-1]
        y, x = np.unravel_index(depth.argmax(), depth.shape)
        return int(x), int(y)

    def write_video(self, path: Path, swapped: bool = False, samples: int = 0) -> None:
        with picture_writer(path, container_for(path)) as write:
            for shot in mapped(lambda frame: self.shot(frame, swapped, samples), range(len(self))):
                write(shot.picture)

    def photos(self) -> dict[str, Array]:
        """The new product's front, right, back and left on white."""
        return four_sides(np.random.default_rng([self.seed, 3]), self.target)

    def write_photos(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for side, photo in self.photos().items():
            Image.fromarray(photo).save(folder / f"{side}.png")


def _perform(rng: Generator, body: Body, model: Model, frames: int, view: str, action: str, turn: float) -> Performance:
    while True:
        layout = arrange(rng, body, model, view, action == "pick", upright=True)
        if performance := Performance.rehearse(
            rng, body, layout, Script.random(rng, frames, action, turn, layout.side), model
        ):
            return performance


def _cameras(rng: Generator, performance: Performance, size: tuple[int, int], cut: bool) -> tuple[Camera, ...]:
    """A camera that keeps the product in view, and after a cut a wider one from a little to the side."""
    shift, layout, model = performance.script.shift, performance.layout, performance.model
    middle = replace(layout, pose=rigid(offset=(shift.min(0) + shift.max(0)) / 2) @ layout.pose)
    travel, length = np.ptp(shift, axis=0).max() / 2 + HAND_ROOM, model.extent.max()
    share = min(rng.uniform(0.3, 0.46), 0.9 * length / (length + travel)) * min(size) / max(size)
    cameras = [frame_up(rng, model, middle, size, share, travel)] * len(shift)
    if cut:
        eye = middle.subject + rotation((0, rng.normal(0, 0.2), 0)) @ (middle.eye - middle.subject) * 1.15
        wider = frame_up(
            rng,
            model,
            replace(middle, eye=middle.eye if layout.view == "first-person" else eye),
            size,
            share * rng.uniform(0.5, 0.7),
            travel,
        )
        first = int(len(shift) * rng.uniform(0.35, 0.65))
        cameras[first:] = [wider] * (len(shift) - first)
    return tuple(cameras[:: rng.choice([-1, 1])])


def make_scene(
    seed: int,
    frames: int = 60,
    size: tuple[int, int] = (480, 640),
    source: str | Model | None = None,
    target: str | Model | None = None,
    turn: float | None = None,
    *,
    action: str | None = None,
    view: str | None = None,
    cut: bool | None = None,
    twins: bool | None = None,
    tone: int | None = None,
    gloves: str | None = None,
    scans: Path | str | None = None,
    held_out: bool = False,
    photos: Path | str | None = None,
) -> Scene:
    """Everything that is not given follows from the seed. The last five options are those of `make_still`.

    Args:
        size: Width and height, both even.
        source, target: Models, or kinds from `products.KINDS`. The target is resized to the source's width.
        turn: Degrees about the product's own axis; positive moves its front to the right.
        action: "turn" between the fingers, "show" with a turn of the wrist, or "pick" up from a table and put down.
        view: One of `staging.VIEWS`.
        cut: Whether the clip cuts to a shot of another size.
        twins: Whether copies of the product stand on the table, if there is one.
    """
    if size[0] % 2 or size[1] % 2:
        raise ValueError(f"A clip's width and height must be even, not {size}")
    for value, known in ((action, ACTIONS), (view, VIEWS)):
        if value is not None and value not in known:
            raise ValueError(f"Expected one of {', '.join(known)}, not {value!r}")
    casting, props, rng = np.random.default_rng(seed).spawn(3)
    drawn_action, drawn_view = (str(rng.choice(list(shares), p=list(shares.values()))) for shares in (ACTIONS, VIEWS))
    action, view = action or (drawn_action if turn is None else "turn"), view or drawn_view
    sweep = rng.choice([rng.uniform(1, np.pi), rng.uniform(np.pi, 2 * np.pi), 2 * np.pi])
    angle = rng.choice([-1, 1]) * (sweep if action == "turn" else rng.uniform(0.4, 1) * WRIST_TURN)
    person, files = (
        make_person(casting, tone, gloves, view == "first-person"),
        scans_in(Path(scans), held_out) if scans else (),
    )
    old, new = (kind if isinstance(kind, Model) else make_model(props, kind, files) for kind in (source, target))
    scale = min(old.extent[::2].max() / new.extent[::2].max(), MAX_GROWTH * old.extent[1] / new.extent[1])
    new = new.resized(max(scale, MIN_LENGTH * old.extent.max() / new.extent.max()))
    performance = _perform(rng, person.body, old, frames, view, action, angle if turn is None else np.radians(turn))
    cameras = _cameras(rng, performance, size, rng.random() < 0.15 if cut is None else cut)
    layout = performance.layout
    hands = [hand if isinstance(hand, HandPose) else hand.grasp.pose.moved(layout.pose) for hand in performance.hands]
    film = Film.random(rng)
    unsteady = 1.0 if view == "first-person" else rng.choice([0, 0, 0.2])
    scene = Scene(
        seed=seed,
        person=person,
        performance=performance,
        target=new,
        scenery=scenery(rng, old, layout, hands, Path(photos) if photos else None, twins),
        lighting=Lighting.random(rng, cameras[0].pose[:3, 2]),
        film=replace(film, softness=min(film.softness, 0.9), quality=100),
        cameras=cameras,
        shake=unsteady
        * (wander(rng, frames, np.repeat([0.02, 0.008], 3)) + wander(rng, frames, np.repeat([0.003, 0], 3), 8)),
        shutter=rng.choice([0, 0.25, 0.5]),
    )
    return replace(scene, film=scene.film.metered(render(*scene.preview())[0]))
