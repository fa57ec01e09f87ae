"""Quick clips of a hand of capsules turning a product. No network is trained on these, and they are easy to edit."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.random import Generator
from PIL import Image
from scipy.spatial.transform import Rotation
from sketched_rooms import Backdrop

from mvhoi.core.types import Array
from mvhoi.data.hands import Hand
from mvhoi.data.products import KINDS, Model, make_model, on_background, photograph
from mvhoi.data.raycast import ARM, FINGER, PRODUCT, Light, draw, moved
from mvhoi.media.writer import container_for, picture_writer
from mvhoi.vision.image import blur, resize, times, to_bytes
from mvhoi.vision.masks import distance_transform

MAX_TURN, MAX_SPEED, MAX_COVER = 360.0, 20.0, 0.4  # degrees, degrees a frame, share of the product
SIDES = ("front", "right", "back", "left")


@dataclass(frozen=True, eq=False)
class Shot:
    """One frame and its exact masks."""

    picture: Array  # (H, W, 3) uint8
    product: Array  # (H, W) bool, the product's visible pixels
    fingers: Array  # (H, W) bool
    hand: Array  # (H, W) bool: fingers, palm and arm


@dataclass(frozen=True, eq=False)
class Scene:
    seed: int
    size: tuple[int, int]
    focal: float  # pixels
    source: Model
    target: Model  # at the size that it has in the true swap
    lean: Rotation  # (T,) of the hand and the product together, as seen along the line of sight
    spin: Array  # (T,) radians about the product's own axis
    position: Array  # (T, 3)
    hands: tuple[Hand, ...]
    release: Array  # (T, hands), 0 while a hand holds on and 1 once it has gone
    backdrop: Backdrop
    light: Light
    shutter: float
    softness: float  # sigma of the lens, in pixels
    noise: float

    def __len__(self) -> int:
        return len(self.spin)

    @property
    def rotation(self) -> Array:
        """(T, 3, 3): the true rotation of both products, in the sense of `Poses.rotation`."""
        return (self.lean * Rotation.from_rotvec(np.outer(self.spin, (0, 1, 0)))).as_matrix()

    def _parts(self, time: float, swapped: bool) -> Array:
        def at(values: Array) -> Array:
            return np.array(
                [np.interp(time, np.arange(len(self)), column) for column in values.reshape(len(self), -1).T]
            )

        position, spin = at(self.position), at(self.spin)[0]
        sight = Rotation.align_vectors([-position], [(0, 0, 1)])[0]
        model = self.target if swapped else self.source
        lift = np.array([0, self.hands[0].held_at * (self.source.extent[1] - model.extent[1]), 0])
        held = [moved(model.parts, Rotation.from_rotvec((0, spin, 0)).as_matrix(), lift)]
        for hand, gone in zip(self.hands, at(self.release), strict=True):
            held.append(moved(hand.holding(self.source, spin), np.eye(3), gone**2 * np.array([hand.side * 5, -4, 0])))
        return moved(
            np.concatenate(held), (sight * Rotation.from_rotvec(at(self.lean.as_rotvec()))).as_matrix(), position
        )

    def covered(self, frame: int) -> float:
        """The share of the source product that hands hide."""
        parts, small = self._parts(frame, swapped=False), (self.size[0] // 3, self.size[1] // 3)
        visible, whole = (
            (draw(some, self.source.tiles, self.light, small, self.focal / 3)[1] == PRODUCT).sum()
            for some in (parts, parts[parts["role"] == PRODUCT])
        )
        return float(1 - visible / max(whole, 1))

    def shot(self, frame: int, swapped: bool = False) -> Shot:
        tiles, fine = (self.target if swapped else self.source).tiles, (2 * self.size[0], 2 * self.size[1])
        moments = frame + self.shutter * np.array([0, -1 / 3, 1 / 3][: 3 if self.shutter else 1])
        drawn = [draw(self._parts(time, swapped), tiles, self.light, fine, 2 * self.focal) for time in moments]
        layer = np.mean([resize(picture, self.size) for picture, *_ in drawn], 0)
        product, fingers, arm = (
            resize((drawn[0][1] == role) * np.float32(1), self.size) for role in (PRODUCT, FINGER, ARM)
        )
        shadow = 1 - 0.5 * blur(fingers, 0.06 * self.focal / -self.position[frame, 2]) * product
        picture = times(layer[..., :3], shadow) + times(self.backdrop.at(frame), 1 - layer[..., 3])
        grain = np.random.default_rng([self.seed, frame]).standard_normal(picture.shape, np.float32) * self.noise
        return Shot(to_bytes(blur(picture, self.softness) + grain), product > 0.5, fingers > 0.5, fingers + arm > 0.5)

    def click(self, frame: int = 0) -> tuple[int, int]:
        """Where a user would point: the middle of what shows of the product."""
        depth = distance_transform(self.shot(frame).product)
        y, x = np.unravel_index(depth.argmax(), depth.shape)
        return int(x), int(y)

    def write_video(self, path: Path, swapped: bool = False) -> None:
        with picture_writer(path, container_for(path)) as write:
            for frame in range(len(self)):
                write(self.shot(frame, swapped).picture)

    def write_photos(self, folder: Path) -> None:
        """Four photos of the target on white, as carelessly aimed as a person's."""
        rng = np.random.default_rng([self.seed, len(SIDES)])
        folder.mkdir(parents=True, exist_ok=True)
        elevation = rng.uniform(0, 18)
        for quarter, side in enumerate(SIDES):
            azimuth = 90 * quarter + rng.normal(0, 5) * (quarter > 0)
            photo = photograph(self.target, azimuth, elevation + rng.normal(0, 1.5), rng.normal(0, 1))
            Image.fromarray(on_background(photo)).save(folder / f"{side}.png")


def _wander(rng: Generator, frames: int, amounts: Array) -> Array:
    """(frames, len(amounts)): smooth random motion of about these sizes."""
    rates, phases = rng.uniform(0.03, 0.16, (2, len(amounts))), rng.uniform(0, 2 * np.pi, (2, len(amounts)))
    return np.sin(np.arange(frames)[:, None, None] * rates + phases).mean(1) * amounts * 1.4


def _turning(rng: Generator, frames: int, turn: float, speed: float) -> Array:
    """Degrees in each frame: a turn that peaks at `speed` a frame, a pause, and the way back, over and over."""
    length = abs(turn) * np.pi / 2 / speed + 1e-6
    period = length + rng.uniform(4, 12)
    legs, into = np.divmod(np.maximum(np.arange(frames) - rng.uniform(1, 5), 0), period)
    done = (1 - np.cos(np.pi * np.minimum(into / length, 1))) / 2
    return turn * np.where(legs % 2, 1 - done, done)


def make_sketch(
    seed: int,
    frames: int = 60,
    size: tuple[int, int] = (480, 640),
    source: str | None = None,
    target: str | None = None,
    turn: float | None = None,
) -> Scene:
    """Everything that is not given follows from the seed. `turn` is in degrees; positive moves the front right."""
    rng = np.random.default_rng(seed)
    kinds = rng.choice(list(KINDS), 2, p=[0.35, 0.2, 0.25, 0.1, 0.1])
    old, new = make_model(rng, source or kinds[0]), make_model(rng, target or kinds[1])
    new = new.resized(min(old.extent[0] / new.extent[0], 1.35))
    random_turn = rng.choice([-1, 1]) * rng.choice([rng.uniform(40, 180), rng.uniform(180, MAX_TURN), MAX_TURN])
    turn = random_turn if turn is None else turn
    speed = min(max(rng.uniform(4, 24), abs(turn) * np.pi / 2 / max(frames - 8, 1)), MAX_SPEED)
    # A round product has no face of its own, so its front starts towards the camera.
    start = rng.uniform(-30, 30) * (old.kind == "box")
    lean = Rotation.from_euler("xz", _wander(rng, frames, np.array([0.2, 0.18])) + rng.normal(0, 0.1, 2))
    focal = rng.uniform(0.8, 1.6) * max(size)
    distance = 2 * focal / (rng.uniform(0.26, 0.42) * min(size))
    position = _wander(rng, frames, np.array([0.7, 0.4, 0.08 * distance])) + np.r_[rng.normal(0, 0.3, 2), -distance]
    hands, release = [Hand.random(rng)], np.zeros((frames, 1))
    if rng.random() < 0.25:  # The other hand takes over.
        hands.append(replace(hands[0], side=-hands[0].side, wraps=True, quirks=rng.normal(0, 1, 5)))
        past = (np.arange(frames) - frames * rng.uniform(0.35, 0.6)) / 12
        release = np.clip(np.c_[past, -past], 0, 1)
    lamp = rng.normal((0, 0.4, 1), 0.4 * np.array([1, 0.5, 0.3]))
    scene = Scene(
        seed=seed,
        size=size,
        focal=focal,
        source=old,
        target=new,
        lean=lean,
        spin=np.radians(start + _turning(rng, frames, turn, speed)),
        position=position,
        hands=tuple(hands),
        release=release,
        backdrop=Backdrop.random(rng, size, hands[0].skin, hands[0].sleeve),
        light=Light(lamp / np.linalg.norm(lamp), rng.uniform(0.5, 0.8), rng.uniform(0.88, 1) + rng.normal(0, 0.02, 3)),
        shutter=rng.choice([0, 0.25, 0.5]),
        softness=rng.uniform(0.4, 0.9),
        noise=rng.uniform(0, 0.012),
    )
    while scene.hands[0].cover > -0.5 and max(map(scene.covered, range(0, frames, 2))) > MAX_COVER:
        scene = replace(scene, hands=tuple(replace(hand, cover=hand.cover - 0.1) for hand in scene.hands))
    return scene
