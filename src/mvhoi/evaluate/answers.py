"""A human study's answers: a file with a line of JSON for each, and their means."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from scipy import stats

from mvhoi.core.errors import InputError

VERSION = 1
QUESTIONS = {
    "motion_consistency": "Does the new product move and turn as the old one did?",
    "visual_quality": "Is the picture sharp, steady and free of faults?",
    "hoi_realism": "Does the hand really seem to hold the product?",
}
SCALE = range(1, 6)


@dataclass(frozen=True)
class Answer:
    rater: str
    case: str
    method: str
    length: str  # short or long
    ratings: dict[str, int]  # by question; an edited or merged file may lack some

    def __post_init__(self) -> None:
        names = self.rater, self.case, self.method, self.length
        if not all(isinstance(name, str) for name in names) or not isinstance(self.ratings, dict):
            raise TypeError("an answer is four names and a dictionary of ratings")
        for question, rating in self.ratings.items():
            if type(rating) not in (int, float) or not SCALE[0] <= rating <= SCALE[-1]:
                raise ValueError(f"its {question} is {rating!r}, which is not from {SCALE[0]} to {SCALE[-1]}")


def read_answers(path: Path) -> list[Answer]:
    answers = []
    for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else (), 1):
        try:
            values = json.loads(line)
        except ValueError:
            if b'{"version": '.startswith(line[:12]):  # A crash cut it short, before the rater was told it was saved.
                continue
            values = None
        if not isinstance(values, dict) or not isinstance(version := values.pop("version", None), int):
            raise InputError(f"line {number} of {path} is not a study's answer")
        if version > VERSION:
            raise InputError(f"{path} was written by a later mvhoi; upgrade to open it")
        try:
            answers.append(Answer(**values))
        except TypeError as error:
            raise InputError(f"line {number} of {path} is not a study's answer") from error
        except ValueError as error:
            raise InputError(f"line {number} of {path} is not a study's answer: {error}") from error
    return answers


def add_answer(path: Path, answer: Answer) -> None:
    """It is on the disk when this returns."""
    with path.open("a+b") as file:
        file.seek(max(file.tell() - 1, 0))
        start = b"" if file.read(1) in (b"", b"\n") else b"\n"
        file.write(start + json.dumps({"version": VERSION, **asdict(answer)}).encode() + b"\n")
        file.flush()
        os.fsync(file.fileno())


def summary(answers: Iterable[Answer]) -> dict[str, dict[str, float | None]]:
    """By method and length: the raters, and each question's mean with half its 95% interval.

    One person's answers are not independent, so the interval is Student's over the raters' own means. An answer
    counts for the questions that it has.
    """
    groups: dict[str, dict[str, list[dict[str, int]]]] = defaultdict(lambda: defaultdict(list))
    for one in answers:
        groups[f"{one.method}, {one.length}"][one.rater].append(one.ratings)
    found = {}
    for group, raters in sorted(groups.items()):
        found[group] = dict[str, float | None](raters=len(raters))
        for name in QUESTIONS:
            given = ([ratings[name] for ratings in own if name in ratings] for own in raters.values())
            means = [np.mean(ratings) for ratings in given if ratings]
            half = float(stats.t.ppf(0.975, len(means) - 1) * stats.sem(means)) if len(means) > 1 else None
            found[group] |= {name: float(np.mean(means)) if means else None, f"{name}_95": half}
    return found
