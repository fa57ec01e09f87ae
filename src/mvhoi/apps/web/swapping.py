"""The swap page's server: static files, and the routes that they call."""

import mimetypes
import traceback
from http import HTTPStatus
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from starlette.requests import ClientDisconnect

from mvhoi.apps.web import picture_routes, project_routes
from mvhoi.apps.web.jobs import Jobs
from mvhoi.apps.web.library import Library
from mvhoi.apps.web.serving import COOKIE, guarded_app, is_loopback
from mvhoi.apps.web.uploads import LARGEST_UPLOAD
from mvhoi.apps.web.wording import explained
from mvhoi.core.errors import MvhoiError

POLICY = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
STATIC = {path.name: path for path in Path(__file__).with_name("static").iterdir()}
LARGEST_SETTINGS = 4 * 2**20


def _allows(request: Request) -> bool:
    """The routes need the cookie, and a body must say its length beforehand."""
    path = request.scope["path"]
    largest = LARGEST_UPLOAD if path == "/api/projects" or path.endswith("/files") else LARGEST_SETTINGS
    fits = "transfer-encoding" not in request.headers and int(request.headers.get("content-length", 0)) <= largest
    return fits and (bool(request.cookies.get(COOKIE)) or not path.startswith("/api/"))


async def _failed(_: Request, error: Exception) -> Response:
    traceback.print_exception(error)
    return Response(status_code=HTTPStatus.INTERNAL_SERVER_ERROR)


def swap_app(library: Library, host: str, device: str) -> FastAPI:
    app = guarded_app(host, POLICY, _allows)
    app.state.library, app.state.jobs = library, Jobs(device)
    app.state.device, app.state.is_local = device, is_loopback(host)
    for router in (project_routes.router, picture_routes.router):
        app.include_router(router, prefix="/api")
    mimetypes.add_type("text/javascript", ".js")  # Windows may have it as plain text, which no browser runs.

    @app.get("/")
    @app.get("/static/{name}")
    async def static(name: str = "index.html") -> Response:
        return FileResponse(STATIC[name]) if name in STATIC else Response(None, HTTPStatus.NOT_FOUND)

    async def refuse(_: Request, error: Exception) -> Response:
        known = explained(error, library.folder) if isinstance(error, MvhoiError | OSError) else None
        return JSONResponse({"detail": known or "The server could not read that request."}, HTTPStatus.BAD_REQUEST)

    for kind in (MvhoiError, OSError, RequestValidationError, ClientDisconnect):
        app.add_exception_handler(kind, refuse)
    app.add_exception_handler(Exception, _failed)
    return app
