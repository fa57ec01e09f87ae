"""A user's corrections to a swap, and their form in JSON."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from itertools import pairwise
from numbers import Real
from pathlib import Path, PureWindowsPath
from typing import Any, Self

from mvhoi.core.errors import InputError
from mvhoi.core.parsing import unknown_name

VERSION = 1
FARTHEST = 100_000  # Pixels


def _within(default: float | tuple[float, ...], low: float, high: float) -> Any:
    return field(default=default, metadata={"range": (low, high)})


def _check_numbers(value: Any) -> None:
    """Each field that has a range holds as many numbers as its default does. They become floats."""
    for one in (one for one in fields(value) if one.metadata):
        given, (low, high) = getattr(value, one.name), one.metadata["range"]
        count = len(one.default) if isinstance(one.default, tuple) else 0
        numbers = list(given) if count and hasattr(given, "__len__") else [given]
        if len(numbers) != max(count, 1) or not all(_is_number(it) and low <= it <= high for it in numbers):
            wanted = f"{count} numbers" if count else "a number"
            raise InputError(f"{one.name} must be {wanted} from {low:g} to {high:g}, not {given!r}")
        object.__setattr__(value, one.name, tuple(map(float, numbers)) if count else float(given))


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _keywords(kind: type, given: Any, what: str) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise InputError(f"{what} must be an object in braces, not {given!r:.40}")
    names = [one.name for one in fields(kind)]
    for name in given.keys() - names:
        raise InputError(f"{what} cannot have {unknown_name(name, names)}")
    return {name: value for name, value in given.items() if value is not None}


@dataclass(frozen=True)
class Keyframe:
    """A correction as it looks in one frame. In other frames it moves and turns with the product."""

    frame: int
    offset: tuple[float, float] = _within((0, 0), -FARTHEST, FARTHEST)  # pixels right and down
    nearer: float = _within(0, -FARTHEST, FARTHEST)  # pixels towards the camera
    rotation: tuple[float, float, float] = _within((0, 0, 0), -3600, 3600)  # a rotation vector in degrees
    scale: float = _within(1, 0.1, 5)

    def __post_init__(self) -> None:
        if not (_is_number(self.frame) and self.frame >= 0 and self.frame % 1 == 0):
            raise InputError(f"a keyframe's frame must be a whole number from 0, not {self.frame!r}")
        object.__setattr__(self, "frame", int(self.frame))
        _check_numbers(self)


@dataclass(frozen=True)
class Edits:
    keyframes: tuple[Keyframe, ...] = ()
    exposure: float = _within(0, -4, 4)  # stops
    warmth: float = _within(0, -1, 1)  # from blue to amber
    tint: float = _within(0, -1, 1)  # from green to magenta
    saturation: float = _within(1, 0, 2)
    gloss: float = _within(1, 0, 3)
    shadow: float = _within(1, 0, 2)
    matte: Path | None = None  # of what is in front of the product
    plate: Path | None = None  # the scene without the old object

    def __post_init__(self) -> None:
        _check_numbers(self)
        object.__setattr__(self, "keyframes", tuple(sorted(self.keyframes, key=lambda key: key.frame)))
        frames = [key.frame for key in self.keyframes]
        for frame in (frame for frame, following in pairwise(frames) if frame == following):
            raise InputError(f"there are two keyframes at frame {frame}")
        for name in ("matte", "plate"):
            object.__setattr__(self, name, getattr(self, name) and Path(getattr(self, name)))

    @classmethod
    def of(cls, given: Any, folder: Path = Path()) -> Self:
        """From what `as_json` gives, or any part of it. Paths are relative to `folder`."""
        if isinstance(given, Mapping) and (version := (given := dict(given)).pop("version", VERSION)) != VERSION:
            raise InputError(f"the edits are of format {version!r:.40}; upgrade mvhoi to open them")
        values = _keywords(cls, given, "the edits")
        if not isinstance(listed := values.pop("keyframes", []), list | tuple):
            raise InputError("keyframes must be a list in square brackets")
        for name in values.keys() & {"matte", "plate"}:
            if not isinstance(values[name], str | Path):
                raise InputError(f"{name} must be a path in quotes, not {values[name]!r}")
            values[name] = folder / PureWindowsPath(values[name]).as_posix() if values[name] else None
        unset: dict[str, Any] = {"frame": None}
        keyframes = [Keyframe(**unset | _keywords(Keyframe, key, "a keyframe")) for key in listed]
        return cls(tuple(keyframes), **values)

    @property
    def files(self) -> list[Path]:
        return [path for path in (self.matte, self.plate) if path]

    def without_folders(self) -> Self:
        """For a report, which may be passed on."""
        return replace(self, matte=self.matte and Path(self.matte.name), plate=self.plate and Path(self.plate.name))

    def as_json(self) -> dict[str, Any]:
        paths = {"matte": self.matte and self.matte.as_posix(), "plate": self.plate and self.plate.as_posix()}
        return {"version": VERSION} | asdict(self) | {"keyframes": [*map(asdict, self.keyframes)]} | paths
