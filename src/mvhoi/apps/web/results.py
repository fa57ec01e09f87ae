"""A project's finished swaps. Each has a numbered folder, which appears whole and is never written again."""

import json
import shutil
import time
import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from mvhoi.api.pipeline import swap
from mvhoi.api.project import FORMATS, Project, swap_arguments
from mvhoi.apps.web.wording import plainly
from mvhoi.core.progress import Progress
from mvhoi.media.clip import Clip
from mvhoi.media.excerpts import shrunk, write_excerpt
from mvhoi.media.files import sole_use
from mvhoi.media.patterns import WRITTEN_SUFFIXES

RESULTS, RECORD, COMPARED = "results", "result.json", "before-and-after.mp4"
COMPARED_SIDE = 960


def result_folders(folder: Path) -> dict[int, Path]:
    """By number, the newest first."""
    found = {int(path.name): path for path in folder.glob(f"{RESULTS}/*") if path.name.isdecimal()}
    return dict(sorted(found.items(), reverse=True))


def results_in(folder: Path) -> list[dict[str, Any]]:
    return [json.loads((path / RECORD).read_text()) for path in result_folders(folder).values()]


def delete_result(folder: Path) -> None:
    shutil.rmtree(folder.rename(folder.with_name(f".deleted-{folder.name}")))


def _zipped(folder: Path) -> Path:
    """Without compression, which the passes already have."""
    with zipfile.ZipFile(archive := folder.with_name(f"{folder.name}.zip"), "w") as file:
        for path in sorted(folder.rglob("*")):
            file.write(path, path.relative_to(folder.parent))
    shutil.rmtree(folder)
    return archive


def _write_compared(source: Clip, result: Clip, path: Path, log: Progress) -> None:
    pairs = zip(source.frames(), result.frames(), strict=True)
    with log.bar("Comparing", len(source)):
        both = (np.hstack([shrunk(frame, COMPARED_SIDE) for frame in pair]) for pair in log.counted(pairs))
        write_excerpt(path, both, source.rate)


def make_result(project: Project, device: str, log: Progress) -> None:
    (new := project.folder / RESULTS / ".new").parent.mkdir(exist_ok=True)
    with sole_use(new):
        shutil.rmtree(new, ignore_errors=True)
        number, stem = max(result_folders(project.folder), default=0) + 1, Path(project.video).stem
        name, suffix = f"{stem}-swapped-{number}", FORMATS[project.format]
        video = new / name / f"frame.####{suffix}" if suffix in WRITTEN_SUFFIXES else new / (name + suffix)
        layer = new / f"{stem}-product-{number}.mov" if project.layer else None
        passes = new / f"{stem}-passes-{number}" if project.passes else None
        outputs: dict[str, Any] = {"output": video, "layer": layer, "passes": passes}
        arguments, prores = swap_arguments(project, device, log), project.format == "prores"
        report = swap(**arguments, **outputs, prores=prores, device=device, progress=log)
        _write_compared(source := Clip.open(arguments["video"]), Clip.open(video), new / COMPARED, log)
        files = {"video": video if video.parent == new else _zipped(video.parent), "layer": layer}
        files |= {"passes": passes and _zipped(passes)}
        told = {*source.notes, *(problem.message for problem in report.problems)}
        record = {
            "number": number,
            "time": time.time(),
            "settings": project.as_json(),
            "frames": len(source),
            "rate": float(source.rate),
            "files": {kind: {"name": it.name, "bytes": it.stat().st_size} for kind, it in files.items() if it},
            "verdict": report.verdict,
            "problems": [*map(asdict, report.problems)],
            "notes": [plainly(note, project.folder) for note in report.notes if note not in told],
        }
        (new / RECORD).write_text(json.dumps(record))
        new.rename(new.with_name(str(number)))
