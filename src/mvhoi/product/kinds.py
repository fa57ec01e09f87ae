"""What is usual for a product of its kind, which a classifier of ImageNet's classes tells.

A row of kinds.csv gives some classes, and their usual length, forms, chance of an open top, gloss and metalness.
"""

import csv
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np

from mvhoi.core.form import Form
from mvhoi.core.types import Array

# Of anything else: the log of its centimetres, its chance of an open top, gloss, metalness, and a weight for each form.
UNKNOWN = np.r_[np.log(14), 0.15, 0.4, 0, np.full(len(Form), 0.5)]
UNKNOWN_WEIGHT = 0.3  # Another class is more often a picture on the label than the product itself.
ODD_FORM = 0.06  # The weight of a form that a kind does not list.


@cache
def _by_class() -> tuple[Array, Array]:
    traits, weights = np.tile(UNKNOWN, (1000, 1)), np.full(1000, UNKNOWN_WEIGHT)
    for row in csv.DictReader(Path(__file__).with_suffix(".csv").read_text(encoding="utf-8").splitlines()):
        classes, forms = [*map(int, row["classes"].split())], row["forms"].split()
        numbers = np.log(float(row["centimetres"])), *(float(row[name]) for name in ("open", "gloss", "metal"))
        traits[classes], weights[classes] = [*numbers, *(1 if form in forms else ODD_FORM for form in Form)], 1
    return traits, weights


@dataclass(frozen=True, eq=False)
class Usual:
    length: float  # metres along its longest side
    open: float  # the probability of a vessel without a lid
    finish: Array  # gloss and metalness
    forms: Array  # each form's weight

    @classmethod
    def of(cls, chances: Array) -> Self:
        """From the probabilities of the classes."""
        traits, weights = _by_class()
        mean = np.average(traits, 0, weights * chances)
        return cls(float(np.exp(mean[0]) / 100), float(mean[1]), mean[2:4], mean[4:])
