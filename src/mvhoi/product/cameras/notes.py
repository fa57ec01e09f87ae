"""Telling the user which side each photo was taken to show."""

from collections.abc import Sequence
from pathlib import Path

from mvhoi.core.progress import Progress
from mvhoi.core.types import Array
from mvhoi.product.cameras.sides import view_name


def note_views(names: Sequence[str], initial: Array, mirrored: bool, progress: Progress) -> None:
    """`initial` (N, 2) are the angles that the fit started from."""
    if mirrored:
        progress.note("the photos' print joins up only with left and right exchanged, so they are used that way")
    sides = [view_name(*angles) for angles in initial * (-1 if mirrored else 1, 1)]
    if len(names) > 1 and any(side != Path(name).stem.casefold() for name, side in zip(names, sides, strict=True)):
        progress.note(", ".join(f"{name} is the {side}" for name, side in zip(names, sides, strict=True)))
