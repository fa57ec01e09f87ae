"""The paper's human study: results without their names, in an order of each rater's own."""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from mvhoi.core.errors import InputError
from mvhoi.core.progress import Progress
from mvhoi.evaluate.answers import Answer, add_answer, read_answers
from mvhoi.evaluate.cases import Case, in_step, read_cases, write_thumbnail
from mvhoi.evaluate.methods import Methods
from mvhoi.evaluate.provenance import SELF_PHOTOS, Provenance
from mvhoi.media.clip import Clip
from mvhoi.media.excerpts import shrunk, write_excerpt
from mvhoi.media.files import check_output, pictures_in
from mvhoi.media.identity import cache_key

LONG = 6  # Seconds; the paper's short clips last three.
SIDE = 960


@dataclass(frozen=True, eq=False)
class Trial:
    key: str  # from the files' content, so it hides the method and outlasts a restart
    case: str
    method: str
    length: str
    video: Path  # the source beside the result, encoded alike for every method
    photos: list[Path]


class Study:
    def __init__(self, setting: str, trials: Sequence[Trial], path: Path, answers: Sequence[Answer]) -> None:
        self.setting, self.trials, self._path = setting, {trial.key: trial for trial in trials}, path
        self._ratings = {(one.rater, one.case, one.method): one.ratings for one in answers}

    def ratings(self, rater: str, trial: Trial) -> dict[str, int] | None:
        return self._ratings.get((rater, trial.case, trial.method))

    def unrated(self, rater: str) -> list[Trial]:
        order = random.Random(rater).sample(list(self.trials.values()), len(self.trials))
        return [trial for trial in order if self.ratings(rater, trial) is None]

    def rate(self, rater: str, trial: Trial, ratings: dict[str, int]) -> None:
        add_answer(self._path, Answer(rater, trial.case, trial.method, trial.length, ratings))
        self._ratings[rater, trial.case, trial.method] = ratings


def _self_photos(provenance: Provenance) -> list[Path]:
    folder = provenance.folder / SELF_PHOTOS
    photos = pictures_in(folder) if folder.is_dir() else []
    if not photos or any(provenance.is_outdated(SELF_PHOTOS, photo) for photo in photos):
        raise InputError(f"{folder} has no photos of the case as it is now; run `mvhoi evaluate --setting self`")
    return photos


def _trials(case: Case, methods: Methods, folder: Path, leave_out: Callable[[str], object]) -> list[Trial]:
    provenance, trials = methods.provenance(case), []
    if not (clips := methods.clips(case, provenance, leave_out)):
        return []
    source, given = Clip.open(case.source), _self_photos(provenance) if methods.setting == "self" else case.photos
    photos = [write_thumbnail(photo, folder) for photo in given]
    for method, clip in clips.items():
        key = cache_key([clip.path], provenance.case_key, case.name, method)
        pairs = zip(source.frames(), in_step(clip, source), strict=False)
        both = (np.hstack([shrunk(frame, SIDE) for frame in pair]) for pair in pairs)
        video = write_excerpt(folder / f"{key}.mp4", both, source.rate)
        trials.append(Trial(key, case.name, method, "long" if source.seconds()[-1] > LONG else "short", video, photos))
    return trials


@contextmanager
def open_study(methods: Path, cases: Path, answers: Path, log: Progress) -> Iterator[Study]:
    """Its videos and photos lie in a temporary folder until the block ends."""

    def leave_out(why: str) -> None:
        log.note(f"left out: {why}")

    results = Methods.open(methods)
    check_output(answers, (), overwrite=True)
    given, found, trials = read_answers(answers), read_cases(cases), []
    for why in results.misnamed(found):
        leave_out(why)
    with TemporaryDirectory(prefix="mvhoi-", ignore_cleanup_errors=True) as folder:
        with log.bar("Preparing", len(found)) as advance:
            for case in found:
                try:
                    trials += _trials(case, results, Path(folder), leave_out)
                except InputError as error:
                    leave_out(f"case {case.name}: {error}")
                advance(1)
        if not trials:
            raise InputError(f"{methods} holds no results that can be shown; each is METHOD/CASE.mp4")
        answers.parent.mkdir(parents=True, exist_ok=True)
        yield Study(results.setting, trials, answers, given)
