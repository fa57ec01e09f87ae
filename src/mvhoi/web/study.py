"""The paper's human study as a page: one result at a time, unnamed, in an order of each rater's own."""

import random
import secrets
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from mvhoi.errors import InputError
from mvhoi.evaluate.answers import QUESTIONS, SCALE, Answer, add_answer, read_answers
from mvhoi.evaluate.cases import Case, in_step, read_cases, results_of
from mvhoi.media.clip import Clip
from mvhoi.media.excerpts import shrunk, write_excerpt
from mvhoi.media.files import check_output
from mvhoi.media.photos import read_photo
from mvhoi.progress import Progress
from mvhoi.web.hosting import Site, gr, visitor

LONG = 6  # Seconds; the paper's short clips last three.
SIDE = 960


@dataclass(frozen=True, eq=False)
class Trial:
    case: str
    method: str
    length: str
    video: Path  # the source beside the result, encoded alike for every method
    photos: list[Path]


def _trials(case: Case, methods: Path, folder: Path) -> list[Trial]:
    source, trials = Clip.open(case.source), []
    photos = [folder / f"{secrets.token_hex(8)}.png" for _ in case.photos]
    for photo, path in zip(case.photos, photos, strict=True):
        picture = Image.fromarray(read_photo(photo))
        picture.thumbnail((480, 480))
        picture.save(path)
    for method, video in results_of(case, methods, published=True).items():
        pairs = zip(source.frames(), in_step(Clip.open(video), source), strict=False)
        both = (np.hstack([shrunk(frame, SIDE) for frame in pair]) for pair in pairs)
        path = write_excerpt(folder / f"{secrets.token_hex(8)}.mp4", both, source.rate)
        trials.append(Trial(case.name, method, "long" if source.seconds()[-1] > LONG else "short", path, photos))
    return trials


class Study:
    def __init__(self, site: Site, methods: Path, cases: Path, answers: Path, log: Progress) -> None:
        check_output(answers, (), overwrite=True)
        self._site, self._answers, self._trials = site, answers, list[Trial]()
        self._rated = {(one.rater, one.case, one.method) for one in read_answers(answers)}
        found = read_cases(cases)
        (folder := site.uploads / "study").mkdir()
        with log.bar("Preparing", len(found)) as advance:
            for case in found:
                self._trials += _trials(case, methods, folder)
                advance(1)
        if not self._trials:
            raise InputError(f"{methods} holds no results; each is METHOD/CASE.mp4")
        answers.parent.mkdir(parents=True, exist_ok=True)

    def _left(self, rater: str) -> list[Trial]:
        order = random.Random(rater).sample(self._trials, len(self._trials))
        return [trial for trial in order if (rater, trial.case, trial.method) not in self._rated]

    def next(self, request: gr.Request) -> tuple[Any, ...]:
        left, folder = self._left(visitor(request)), self._site.folder_of(request)
        if not left:
            return "## Thank you. You have rated every video.", gr.Column(visible=False), *[None] * (3 + len(QUESTIONS))
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        video, *photos = (shutil.copy(path, folder) for path in (left[0].video, *left[0].photos))
        title = f"## Video {len(self._trials) - len(left) + 1} of {len(self._trials)}"
        return title, gr.Column(visible=True), left[0].video.stem, video, photos, *[None] * len(QUESTIONS)

    def answer(self, request: gr.Request, shown: str, *ratings: int | None) -> tuple[Any, ...]:
        if not all(rating in SCALE for rating in ratings):
            raise gr.Error("Answer all three questions.", print_exception=False, title="Not yet")
        rater = visitor(request)
        for trial in self._left(rater):
            if trial.video.stem == shown:  # A second tab or a second press may be behind.
                given = {name: int(rating or 0) for name, rating in zip(QUESTIONS, ratings, strict=True)}
                add_answer(self._answers, Answer(rater, trial.case, trial.method, trial.length, given))
                self._rated.add((rater, trial.case, trial.method))
        return self.next(request)


def study_page(study: Study) -> gr.Blocks:
    with gr.Blocks(title="Rate these videos", analytics_enabled=False) as page:
        title, shown = gr.Markdown(), gr.State()
        with gr.Column() as form:
            gr.Markdown(
                "The original is on the left. On the right, the product in the photos has taken the old one's place."
            )
            with gr.Row():
                video = gr.Video(
                    show_label=False, autoplay=True, loop=True, height=520, buttons=[], interactive=False, scale=2
                )
                photos = gr.Gallery(
                    label="The new product", columns=2, height=520, buttons=[], object_fit="contain", interactive=False
                )
            with gr.Row():
                ratings = [
                    gr.Radio(list(SCALE), label=text, info="1 is not at all, 5 is fully", elem_id=name)
                    for name, text in QUESTIONS.items()
                ]
            button = gr.Button("Save and go on", variant="primary")
        outputs = [title, form, shown, video, photos, *ratings]
        page.load(study.next, None, outputs)
        button.click(study.answer, [shown, *ratings], outputs)
    return page
