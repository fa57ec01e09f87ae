"""What a request may reach. Every route of a project gets its folder from here."""

from collections.abc import Iterator
from http import HTTPStatus
from pathlib import Path
from typing import Annotated, Any

from fastapi import Body, Depends, HTTPException, Request

from mvhoi.api.project import Project
from mvhoi.apps.web.serving import visitor


def _own_folder(request: Request, project: str) -> Iterator[Path]:
    """Another's project is answered like one that does not exist."""
    library = request.app.state.library
    if (folder := library.find(project, visitor(request))) is None:
        raise HTTPException(HTTPStatus.NOT_FOUND, "This project was deleted, or was made in another browser.")
    try:
        yield folder
    finally:
        library.sweep(folder)  # It may have been deleted while this request wrote to it.


Folder = Annotated[Path, Depends(_own_folder)]


def _as_shown(folder: Folder, settings: Annotated[dict[str, Any], Body()]) -> Project:
    """A picture is of the settings that its request brings, which in a drag are ahead of the saved ones."""
    return Project.of(folder, settings)


Shown = Annotated[Project, Depends(_as_shown)]
