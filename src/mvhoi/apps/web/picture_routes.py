"""The routes that answer with pictures, and with what the page needs to know of them."""

import json
from dataclasses import asdict
from http import HTTPStatus
from typing import Annotated, Any

import cv2
import numpy as np
from fastapi import APIRouter, Depends, Query, Request, Response

from mvhoi.api.project import Project, cut_out
from mvhoi.api.verdict import verdict_on
from mvhoi.apps.web import inspecting, marking, previewing
from mvhoi.apps.web.access import Folder, Shown
from mvhoi.apps.web.footage import open_clip, open_reel
from mvhoi.apps.web.wording import plainly
from mvhoi.core.errors import InputError
from mvhoi.core.types import Array
from mvhoi.media.excerpts import shrunk
from mvhoi.vision.masks import grow

router = APIRouter(prefix="/projects/{project}")
SHOWN_SIDE, MASK_SIDE, QUALITY = 1280, 640, 90
TINT, TINT_ALPHA = (200, 0, 255), 90  # Of a mask, in OpenCV's order.
KEEPABLE = {"Cache-Control": "private, max-age=86400, immutable"}
Degrees = Annotated[float, Query(ge=-360, le=360)]


def _device(request: Request) -> str:
    return request.app.state.device


Device = Annotated[str, Depends(_device)]


def _jpeg(picture: Array, headers: dict[str, str] | None = None) -> Response:
    data = cv2.imencode(".jpg", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR), (cv2.IMWRITE_JPEG_QUALITY, QUALITY))[1]
    return Response(data.tobytes(), headers=headers, media_type="image/jpeg")


@router.get("/video")
def facts(folder: Folder, video: str) -> dict[str, Any]:
    clip = open_clip(folder / Project(folder, video).video)
    notes = [plainly(note, folder) for note in clip.notes]
    return {"size": clip.size, "rate": float(clip.rate), "seconds": clip.seconds().round(5).tolist(), "notes": notes}


@router.get("/frame")
def frame(folder: Folder, video: str, index: int) -> Response:
    return _jpeg(shrunk(open_reel(folder / Project(folder, video).video).frame(index), SHOWN_SIDE), KEEPABLE)


@router.post("/held")
def held(project: Shown, device: Device) -> dict[str, int]:
    return {"frame": marking.held(project, device)[0]}


@router.post("/encode")
def encode(project: Shown, device: Device, index: int) -> None:
    marking.encoded(project, index, device)


@router.post("/mask")
def mask(project: Shown, device: Device, index: int, rough: bool = False) -> Response:
    """A PNG to lay over the frame."""
    whole = open_clip(project.folder / project.video).size
    width, height = (max(round(side * MASK_SIDE / max(whole)), 1) for side in whole)
    if (found := marking.mask_of(project, index, (width, height), rough, device)) is None:
        return Response(status_code=HTTPStatus.NO_CONTENT)
    alpha = np.where(found, np.uint8(TINT_ALPHA), grow(found, 1.5) * np.uint8(255))
    picture = cv2.merge([*(np.full_like(alpha, level) for level in TINT), alpha])
    return Response(cv2.imencode(".png", picture)[1].tobytes(), media_type="image/png")


@router.post("/swapped")
def swapped(project: Shown, index: int, draft: bool = False) -> Response:
    picture = shrunk(previewing.previewer_of(project, draft).swapped(index), SHOWN_SIDE)
    return _jpeg(picture, {"X-Facts": json.dumps(previewing.handle_in(project, index))})


@router.post("/verdict")
def verdict(project: Shown) -> dict[str, Any]:
    problems = previewing.previewer_of(project, False).problems(previewing.span_of(project))
    return {"verdict": verdict_on(problems), "problems": [*map(asdict, problems)]}


@router.post("/cut-out")
def cut(project: Shown, device: Device, index: int) -> Response:
    if index not in range(len(project.photos)):
        raise InputError("there is no such photo")
    return _jpeg(inspecting.on_chequerboard(*cut_out(project, project.photos[index], device)))


@router.post("/turntable")
def turntable(project: Shown, azimuth: Degrees, elevation: Degrees) -> Response:
    return _jpeg(inspecting.turned(project.product_file, azimuth, elevation))
