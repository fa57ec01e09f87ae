"""Scoring one video, or a folder of methods."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mvhoi import pipeline
from mvhoi.devices import pick_device
from mvhoi.errors import InputError
from mvhoi.evaluate import report
from mvhoi.evaluate.cases import INPUTS, Case, read_cases, results_of
from mvhoi.evaluate.judge import Judge, Tools, distances
from mvhoi.evaluate.reenactment import RUNS, run_method, self_case
from mvhoi.evaluate.tables import Scores
from mvhoi.media.clip import Clip
from mvhoi.media.files import check_output
from mvhoi.media.photos import find_photos
from mvhoi.progress import Progress
from mvhoi.storage import load_track, save
from mvhoi.types import Array, Track


def evaluate_video(
    result: Path,
    *,
    truth: Path | None = None,
    source: Path | None = None,
    product: Sequence[Path] = (),
    every: int = 1,
    device: str | None = None,
    progress: bool = False,
    **pointed: Any,
) -> Scores:
    """`pointed` is the source's click, box or mask, as `analyse_clip` takes it. The source is by default the truth."""
    source, pointed = source or truth, {name: value for name, value in pointed.items() if value is not None}
    if source is None:
        raise InputError("give the true video as --truth, the video that was edited as --source, or both")
    if not pointed and truth is None:
        raise InputError("point the source's object out with --click, --box or --mask")
    log, clip = Progress(progress), Clip.open(result)
    tools = Tools(pick_device(device), log)
    case = Case(result.stem, source, truth, find_photos(product) if product else [])
    if product and not pointed:
        log.note("likeness is not measured, since no --click, --box or --mask says where the object is")
    track = pipeline.analyse_clip(source, device=tools.device, progress=log, **pointed) if pointed else None
    judge = Judge(case, track, tools)
    real, made = (tools.samples(judge.scored_frames(each)) for each in (judge.truth or judge.source, clip))
    return judge.score(clip, every) | distances(real, made)


def _tracked(case: Case, folder: Path, device: str, log: Progress) -> Track:
    """Saved, so that every method is given and judged by the same masks, whenever it joins."""
    path, inputs = folder / "source.track", [*case.source.parent.glob("[!.]*.*")]
    if not path.exists() or any(file.stat().st_mtime > path.stat().st_mtime for file in inputs):
        save(pipeline.analyse_clip(case.source, device=device, progress=log, **case.pointed), path, overwrite=True)
    return load_track(path)


def _mean(rows: Sequence[Scores]) -> Scores:
    names = dict.fromkeys(name for row in rows for name in row)
    columns = {name: [value for row in rows if (value := row.get(name)) is not None] for name in names}
    return {name: float(np.mean(values)) if values else None for name, values in columns.items()}


def evaluate_methods(
    methods: Path,
    cases: Path,
    output: Path | None = None,
    *,
    setting: str = "cross",
    run: Sequence[str] = (),
    model: str | None = None,
    every: int = 1,
    overwrite: bool = False,
    device: str | None = None,
    progress: bool = False,
) -> report.Comparison:
    """Score METHODS/NAME/CASE.mp4. The methods named in `run` first make whichever of their videos are missing."""
    if setting not in ("cross", "self"):
        raise InputError(f"there is no setting {setting!r}; choose cross or self")
    if unknown := [name for name in run if name not in RUNS]:
        raise InputError(f"mvhoi cannot run {unknown[0]!r}; choose from: {', '.join(RUNS)}")
    found, log, cross = read_cases(cases), Progress(progress), setting == "cross"
    if cross and not run and not any(results_of(case, methods, published=True) for case in found):
        raise InputError(f"{methods} holds no results; each is METHOD/CASE.mp4")
    if (methods / INPUTS / ("self" if cross else "cross")).exists():
        raise InputError(f"{methods} holds the other setting's results; give each setting a folder of its own")
    for name in report.FILES if output else ():
        check_output((output or Path()) / name, (), overwrite)
    tools, comparison = Tools(pick_device(device), log), report.Comparison(setting)
    samples: dict[tuple[str, bool], dict[str, list[Array]]] = defaultdict(lambda: defaultdict(list))
    for case in found:
        own = methods / INPUTS / setting / case.name
        track = _tracked(case, own, tools.device, log)
        case = case if cross else self_case(case, track, own)
        for name in (name for name in run if name not in results_of(case, methods, published=False)):
            run_method(name, case, track, methods / name / f"{case.name}.mp4", model, tools.device, log)
        judge, videos = Judge(case, track, tools), results_of(case, methods, published=cross)
        real = tools.samples(judge.scored_frames(judge.truth or judge.source))
        with log.bar("Scoring", len(videos)) as advance:
            for name, video in videos.items():
                clip = Clip.open(video)
                comparison.cases.setdefault(case.name, {})[name] = judge.score(clip, every)
                for is_real, features in ((True, real), (False, tools.samples(judge.scored_frames(clip)))):
                    for measure, more in features.items():
                        samples[name, is_real][measure] += more
                advance(1)
        comparison.shown.append(report.Shown(case, track, videos))
    for name in dict.fromkeys(name for scores in comparison.cases.values() for name in scores):
        rows = [scores[name] for scores in comparison.cases.values() if name in scores]
        comparison.methods[name] = (
            {"cases": len(rows)} | _mean(rows) | distances(samples[name, True], samples[name, False])
        )
    comparison = replace(comparison, unavailable=tools.unavailable)
    if output:
        report.write(comparison, output, overwrite)
    return comparison
