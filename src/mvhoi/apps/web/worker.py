"""The process that does long jobs. It reads each as a line of JSON, and answers with lines of progress."""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from mvhoi.api.project import Project, saved_product, saved_track
from mvhoi.apps.web.results import make_result
from mvhoi.apps.web.wording import explained, plainly
from mvhoi.core.errors import MvhoiError
from mvhoi.core.kernels import compiling_ahead
from mvhoi.core.progress import Progress


def _do(kind: str, project: Project, device: str, log: Progress) -> Iterator[str]:
    """Yields the name of each stage as it begins. Their bars tell the rest."""
    if project.photos or kind != "track":
        saved_product(project, device, log)
    if kind != "product":
        yield "Finding the object"
        saved_track(project, device, log)
    if kind == "swap":
        yield "Rendering"
        make_result(project, device, log)


def main(device: str) -> None:
    pipe = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # What a library prints must not reach the server.

    def tell(**news: object) -> None:
        try:
            os.write(pipe, f"{json.dumps(news)}\n".encode())
        except OSError:  # The server was killed.
            os._exit(1)

    for line in sys.stdin:
        kind, folder, settings = json.loads(line)
        project = Project.of(Path(folder), settings)
        try:
            with (log := Progress()).watched(lambda stage, share: tell(stage=stage, share=share)):
                for stage in _do(kind, project, device, log):
                    tell(stage=stage, share=0)
            tell(state="done", notes=[plainly(note, project.folder) for note in log.notes if kind == "product"])
        except (MvhoiError, OSError) as error:
            tell(state="failed", error=explained(error, project.folder))


if __name__ == "__main__":
    with compiling_ahead():
        main(sys.argv[1])
