"""A project in place of a video, on the command line or in a batch's row."""

from collections.abc import Mapping
from typing import Any

from mvhoi.api.project import is_project, swap_arguments
from mvhoi.core.errors import InputError
from mvhoi.core.progress import Progress

POINTING = {"click", "exclude", "box", "mask", "at", "track"}


def with_project(given: Mapping[str, Any], progress: bool | Progress = False) -> dict[str, Any]:
    """The keywords of `swap` that are not None, over those of the project if `video` is one."""
    given = {name: value for name, value in given.items() if value is not None}
    if is_project(given["video"]):
        saved = swap_arguments(given.pop("video"), given.get("device"), progress)
        replaced = (POINTING if given.keys() & POINTING else set()) | (
            {"shape", "height"} if "photos" in given else set()
        )
        given = {name: value for name, value in saved.items() if value is not None and name not in replaced} | given
    if "photos" not in given:
        raise InputError("name the new PRODUCT: photos, a mesh or a saved product")
    return given
