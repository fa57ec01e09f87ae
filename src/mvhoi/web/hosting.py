"""Serving a Gradio page so that it tells nobody else, and shows each visitor only their own files."""

import hashlib
import ipaddress
import os
import re
import secrets
import socket
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"  # Read when the library loads.
import gradio as gr
import uvicorn
from fastapi import FastAPI, Request, Response

from mvhoi.errors import MvhoiError

COOKIE = "mvhoi-visitor"
LARGEST_UPLOAD = "20gb"
# Gradio's own page would fetch fonts and scripts from other hosts.
POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' blob: data:; frame-ancestors 'none'"
FILE_ROUTE = re.compile(r"/gradio_api/file[=/](.*)", re.DOTALL)
CLOSED_ROUTES = re.compile(r"/gradio_api/(proxy|deep_link|process_recording)|/(monitoring|vibe)")


def visitor(request: gr.Request | Request) -> str:
    """A name for the browser that asks. The cookie is its secret, so only a digest is used."""
    return hashlib.sha256(dict(request.cookies).get(COOKIE, "").encode()).hexdigest()[:24]


class Site:
    """A work folder, of which each visitor is served their own part."""

    def __init__(self, folder: Path) -> None:
        self.uploads, self.closed = folder.resolve(), Event()
        self._visitors = self.uploads / "visitors"
        # What already lies in Gradio's folder is served from where it is, with no copy that others could reach.
        os.environ["GRADIO_TEMP_DIR"] = str(self.uploads)

    def folder_of(self, request: gr.Request | Request) -> Path:
        return self._visitors / visitor(request)

    def is_upload(self, path: Path) -> bool:
        return path.resolve().parent.parent == self.uploads and not path.resolve().is_relative_to(self._visitors)

    def _allows(self, request: Request, loopback: bool) -> bool:
        # Another site's page can reach a local server by its own name, or by sending requests across.
        if loopback and not _is_loopback(request.url.hostname or ""):
            return False
        if request.method != "GET" and request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
            return False
        path = request.scope["path"]
        if asked := FILE_ROUTE.match(path):
            return COOKIE in request.cookies and Path(os.path.normpath(asked[1])).is_relative_to(
                self.folder_of(request)
            )
        return not CLOSED_ROUTES.match(path) and (COOKIE in request.cookies or request.method == "GET")

    def app(self, page: gr.Blocks, loopback: bool) -> FastAPI:
        app = FastAPI(openapi_url=None)

        @app.middleware("http")
        async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
            response = await answer(request) if self._allows(request, loopback) else Response(status_code=403)
            response.headers["Content-Security-Policy"] = POLICY
            if COOKIE not in request.cookies and request.scope["path"] == "/":
                response.set_cookie(COOKIE, secrets.token_hex(16), 365 * 86400, httponly=True, samesite="strict")
            return response

        theme = gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"])
        return gr.mount_gradio_app(
            app,
            page,
            "/",
            theme=theme,
            footer_links=[],
            max_file_size=LARGEST_UPLOAD,
            ssr_mode=False,
            enable_monitoring=False,
        )


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@contextmanager
def temporary_site() -> Iterator[Site]:
    with TemporaryDirectory(prefix="mvhoi-", ignore_cleanup_errors=True) as folder:
        site = Site(Path(folder))
        try:
            yield site
        finally:
            site.closed.set()  # Python would wait for a swap that is still running.


def serve(site: Site, page: gr.Blocks, host: str, port: int, opened: Callable[[str], object]) -> None:
    """Until it is interrupted. `opened` is told the page's address."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise MvhoiError(f"cannot listen on port {port} of {host}: {error.strerror}; choose another --port") from error
    config = uvicorn.Config(site.app(page, _is_loopback(host)), log_level="critical", timeout_graceful_shutdown=1)
    opened(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
    uvicorn.Server(config).run([listener])
