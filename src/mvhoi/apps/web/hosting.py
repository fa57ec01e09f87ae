"""Serving a Gradio page so that it tells nobody else, and shows each visitor only their own files."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"  # Read when the library loads.
import gradio as gr
from fastapi import FastAPI, Request

from mvhoi.apps.web.serving import COOKIE, guarded_app, visitor

LARGEST_UPLOAD = "20gb"
# Gradio's own page would fetch fonts and scripts from other hosts.
POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' blob: data:; frame-ancestors 'none'"
FILE_ROUTE = re.compile(r"/gradio_api/file[=/](.*)", re.DOTALL)
CLOSED_ROUTES = re.compile(r"/gradio_api/(proxy|deep_link|process_recording)|/(monitoring|vibe)")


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

    def _allows(self, request: Request) -> bool:
        path = request.scope["path"]
        if asked := FILE_ROUTE.match(path):
            return COOKIE in request.cookies and Path(os.path.normpath(asked[1])).is_relative_to(
                self.folder_of(request)
            )
        return not CLOSED_ROUTES.match(path) and (COOKIE in request.cookies or request.method == "GET")

    def app(self, page: gr.Blocks, host: str) -> FastAPI:
        theme = gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"])
        return gr.mount_gradio_app(
            guarded_app(host, POLICY, self._allows),
            page,
            "/",
            theme=theme,
            footer_links=[],
            max_file_size=LARGEST_UPLOAD,
            ssr_mode=False,
            enable_monitoring=False,
        )


@contextmanager
def temporary_site() -> Iterator[Site]:
    with TemporaryDirectory(prefix="mvhoi-", ignore_cleanup_errors=True) as folder:
        site = Site(Path(folder))
        try:
            yield site
        finally:
            site.closed.set()  # Python would wait for a swap that is still running.
