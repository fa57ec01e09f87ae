"""Methods' scores by case, and their means."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from mvhoi.core.types import Array
from mvhoi.evaluate.metrics.networks import frechet_distance
from mvhoi.evaluate.tables import Scores

Samples = dict[str, list[Array]]  # a video's features, for FID and for FVD


def distances(real: Samples, made: Samples) -> Scores:
    return {
        name: frechet_distance(np.array(real[name]), np.array(made[name]))
        if min(len(real[name]), len(made[name])) > 1
        else None
        for name in real
    }


@dataclass(frozen=True, eq=False)
class Judged:
    """One method's result of one case."""

    scores: Scores
    real: Samples
    made: Samples


@dataclass(frozen=True, eq=False)
class Comparison:
    setting: str
    methods: dict[str, Scores]  # means over the cases that each has
    cases: dict[str, dict[str, Scores]]  # by case, then by method
    common: dict[str, Scores] = field(default_factory=dict)  # means over the cases that all have, if others are too
    unavailable: dict[str, str] = field(default_factory=dict)  # the measures whose networks could not be had, and why
    misnamed: list[str] = field(default_factory=list)  # the files that were taken for no case's result
    failed: list[str] = field(default_factory=list)  # why some cases or results have no scores


def _pooled(videos: Sequence[Samples]) -> Samples:
    return {name: [feature for samples in videos for feature in samples[name]] for name in videos[0]}


def _mean(rows: Sequence[Judged]) -> Scores:
    """A measure that only some of the cases have is followed by their count, as MEASURE_cases."""
    names = dict.fromkeys(name for row in rows for name in row.scores)
    columns = {name: [value for row in rows if (value := row.scores.get(name)) is not None] for name in names}
    means: Scores = {name: float(np.mean(values)) if values else None for name, values in columns.items()}
    counts = {name: len(values) for name, values in columns.items()}
    for name, distance in distances(_pooled([row.real for row in rows]), _pooled([row.made for row in rows])).items():
        means[name], counts[name] = distance, sum(bool(row.made[name]) for row in rows)
    fewer = {f"{name}_cases": count for name, count in counts.items() if means[name] is not None and count < len(rows)}
    return {"cases": len(rows), **means, **fewer}


def _means(cases: Sequence[dict[str, Judged]]) -> dict[str, Scores]:
    names = dict.fromkeys(name for case in cases for name in case)
    return {name: _mean([case[name] for case in cases if name in case]) for name in names}


def compare(setting: str, judged: dict[str, dict[str, Judged]]) -> Comparison:
    """`judged` is by case, then by method."""
    methods = _means(list(judged.values()))
    complete = [case for case in judged.values() if len(case) == len(methods)]
    cases = {name: {method: one.scores for method, one in case.items()} for name, case in judged.items()}
    return Comparison(setting, methods, cases, _means(complete) if len(complete) < len(judged) else {})
