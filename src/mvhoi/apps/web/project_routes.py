"""The routes that list, change and delete projects, and run their jobs."""

import asyncio
import json
import shutil
from contextlib import ExitStack
from http import HTTPStatus
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, HTTPException, Request
from fastapi.responses import FileResponse

from mvhoi.api.project import SETTINGS, Project
from mvhoi.apps.web import inspecting, results, uploads
from mvhoi.apps.web.access import Folder
from mvhoi.apps.web.footage import forget, open_clip
from mvhoi.apps.web.serving import visitor
from mvhoi.apps.web.wording import explained
from mvhoi.core.edits import Edits
from mvhoi.core.errors import InputError
from mvhoi.media.clip import Clip
from mvhoi.media.files import sole_use

router = APIRouter()
Json = dict[str, Any]


def _card(folder: Path) -> Json:
    """A project that cannot be opened is listed too, so that it can be deleted."""
    card = {"id": folder.name, "time": (folder / SETTINGS).stat().st_mtime}
    try:
        project = Project.read(folder)
    except InputError as error:
        return card | {"name": folder.name, "error": explained(error, folder)}
    return card | {"name": project.name, "video": project.video, "results": len(results.result_folders(folder))}


def _saved(project: Project) -> Json:
    built = project.product_file.exists()
    return {
        "settings": project.as_json(),
        "track": project.track_file.stem if project.track_file.exists() else None,
        "product": project.product_file.stem if built else None,
        "sides": inspecting.sides_of(project.product_file) if built else [],
        "results": results.results_in(project.folder),
    }


async def _state(request: Request, folder: Path) -> Json:
    shared, project = request.app.state, await asyncio.to_thread(Project.read, folder)
    jobs = shared.jobs.of(project)  # Before the files, so that what a finished job made is among them.
    sees_paths = shared.is_local or shared.library.is_owner(visitor(request))
    return await asyncio.to_thread(_saved, project) | {"jobs": jobs, "folder": str(folder) if sees_paths else None}


@router.put("/owner")
def admit_owner(request: Request, key: Annotated[str, Body(embed=True)]) -> None:
    request.app.state.library.admit_owner(visitor(request), key)


@router.get("/projects")
def projects(request: Request) -> list[Json]:
    return [*map(_card, request.app.state.library.folders_of(visitor(request)))]


@router.post("/projects")
async def create(request: Request, name: str) -> Json:
    """The body is the video."""
    folder = request.app.state.library.new_folder(visitor(request))
    with ExitStack() as on_failure:
        on_failure.callback(shutil.rmtree, folder)
        video = await uploads.receive(folder, name, request.stream(), Clip.open)
        Project(folder, video, Path(video).stem).write()
        on_failure.pop_all()
    return {"id": folder.name}


@router.get("/projects/{project}")
async def state(request: Request, folder: Folder) -> Json:
    return await _state(request, folder)


def _change(folder: Path, changes: Json) -> None:
    with sole_use(folder / SETTINGS):
        project = Project.of(folder, Project.read(folder).as_json() | changes)
        for name in (name for name in project.files if not (folder / name).exists()):
            raise InputError(f"{folder / name} is no longer in the project; add it again")
        project.write()


@router.patch("/projects/{project}")
async def change(request: Request, folder: Folder, changes: Annotated[Json, Body()]) -> Json:
    await asyncio.to_thread(_change, folder, changes)
    return await _state(request, folder)


@router.delete("/projects/{project}")
async def delete(request: Request, folder: Folder) -> None:
    request.app.state.library.withdraw(folder)
    await request.app.state.jobs.cancel(folder)
    forget()
    await asyncio.to_thread(request.app.state.library.sweep, folder)


@router.post("/projects/{project}/files")
async def upload(
    request: Request, folder: Folder, kind: Literal["video", "photo", "matte", "plate"], name: str
) -> Json:
    """The body is the file. The page then names it in the settings, as a change that can be undone."""
    check = Clip.open if kind == "video" else uploads.check_for(kind, Project.read(folder))
    return {"file": await uploads.receive(folder, name, request.stream(), check)}


@router.post("/projects/{project}/edits")
async def read_edits(request: Request, folder: Folder, name: str) -> Json:
    """The body is an `--edits` file. The page takes all but its matte and plate."""
    try:
        edits = Edits.of(json.loads(await request.body()))
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{name} is not JSON") from error
    clip = await asyncio.to_thread(open_clip, folder / Project.read(folder).video)
    for key in edits.keyframes:
        clip.checked(key.frame)
    return edits.as_json()


@router.post("/projects/{project}/jobs/{kind}")
async def start(request: Request, folder: Folder, kind: Literal["product", "track", "swap"]) -> Json:
    request.app.state.jobs.start(kind, Project.read(folder))
    return await _state(request, folder)


@router.delete("/projects/{project}/jobs/{lane}")
async def cancel(request: Request, folder: Folder, lane: Literal["product", "clip"]) -> Json:
    await request.app.state.jobs.cancel(folder, lane)
    return await _state(request, folder)


def _result(folder: Path, number: int) -> Path:
    if number not in (found := results.result_folders(folder)):
        raise HTTPException(HTTPStatus.NOT_FOUND, "That result was deleted.")
    return found[number]


@router.get("/projects/{project}/results/{number}/{name}")
def download(folder: Folder, number: int, name: str) -> FileResponse:
    if (file := _result(folder, number) / name) not in _result(folder, number).iterdir():
        raise HTTPException(HTTPStatus.NOT_FOUND, "That result has no such file.")
    return FileResponse(file, filename=name)


@router.delete("/projects/{project}/results/{number}")
async def delete_result(request: Request, folder: Folder, number: int) -> Json:
    await asyncio.to_thread(results.delete_result, _result(folder, number))
    return await _state(request, folder)
