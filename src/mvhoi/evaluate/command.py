"""Scoring one video, or a folder of methods."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mvhoi.api import pipeline
from mvhoi.core.devices import pick_device
from mvhoi.core.errors import InputError
from mvhoi.core.progress import Progress
from mvhoi.evaluate import report
from mvhoi.evaluate.cases import Case, read_cases
from mvhoi.evaluate.comparison import Comparison, Judged, compare, distances
from mvhoi.evaluate.judge import Judge, Tools
from mvhoi.evaluate.methods import Methods
from mvhoi.evaluate.reenactment import self_case
from mvhoi.evaluate.runs import RUNS, Runner
from mvhoi.evaluate.tables import Scores
from mvhoi.media.clip import Clip
from mvhoi.media.files import check_output
from mvhoi.media.photos import find_photos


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
    tools = Tools(pick_device(device, log.note), log)
    case = Case(result.stem, source, truth, find_photos(product) if product else [])
    if product and not pointed:
        log.note("likeness is not measured, since no --click, --box or --mask says where the object is")
    track = pipeline.analyse_clip(source, device=tools.device, progress=log, **pointed) if pointed else None
    judge = Judge(case, track, tools)
    real, made = (tools.samples(judge.scored_frames(each)) for each in (judge.truth or judge.source, clip))
    return judge.score(clip, every) | distances(real, made)


def _evaluate_case(
    case: Case, runner: Runner, run: Sequence[str], tools: Tools, every: int, fail: Callable[[str], object]
) -> tuple[dict[str, Judged], report.Shown | None]:
    """By method, and what the report shows of them. `fail` is told why a result has no scores."""
    provenance = runner.methods.provenance(case)
    track = runner.track(case, provenance)
    if runner.methods.setting == "self":
        case = self_case(case, track, provenance)
    for name in run:
        try:
            runner.run(name, case, track, provenance)
        except InputError as error:
            fail(f"{name} could not make {case.name}: {error}")
    if not (clips := runner.methods.clips(case, provenance, fail)):
        return {}, None
    judge, judged = Judge(case, track, tools), {}
    real = tools.samples(judge.scored_frames(judge.truth or judge.source))
    with runner.log.bar("Scoring", len(clips)) as advance:
        for name, clip in clips.items():
            for message in clip.notes:
                runner.log.note(message)
            judged[name] = Judged(judge.score(clip, every), real, tools.samples(judge.scored_frames(clip)))
            advance(1)
    return judged, report.Shown(case, track, judge.source, judge.truth, clips)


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
) -> Comparison:
    """Score METHODS/NAME/CASE.mp4. The methods named in `run` first make their videos that are missing or outdated.

    A case or a result that cannot be used is left out, and named in the comparison's `failed`.
    """
    folder, log = Methods(methods, setting), Progress(progress)
    if unknown := [name for name in run if name not in RUNS]:
        raise InputError(f"mvhoi cannot run {unknown[0]!r}; choose from: {', '.join(RUNS)}")
    found, failed = read_cases(cases), list[str]()
    misnamed = list(folder.misnamed(found))
    for why in misnamed:
        log.note(f"left out: {why}")
    if setting == "cross" and not run:  # Otherwise this command is what starts the folder.
        folder.check_exists()
        if not any(map(folder.results, found)):
            raise InputError(f"{methods} holds no results; each is METHOD/CASE.mp4")
    for name in report.FILES if output else ():
        check_output((output or Path()) / name, (), overwrite)

    def fail(why: str) -> None:
        failed.append(why)
        log.note(f"left out: {why}")

    tools, judged, shown = Tools(pick_device(device, log.note), log), {}, []
    runner = Runner(folder, model, tools.device, log)
    for case in found:
        try:
            by_method, section = _evaluate_case(case, runner, run, tools, every, fail)
        except InputError as error:
            fail(f"case {case.name}: {error}")
            continue
        if section:
            judged[case.name] = by_method
            shown.append(section)
    if failed and not judged:
        raise InputError(failed[0])
    comparison = replace(compare(setting, judged), unavailable=tools.unavailable, misnamed=misnamed, failed=failed)
    if output:
        report.write(comparison, shown, output, overwrite)
    return comparison
