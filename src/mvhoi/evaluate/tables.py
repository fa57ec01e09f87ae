"""Scores as text."""

from collections.abc import Mapping

Scores = dict[str, float | None]  # None where a measure is unavailable
FORMS = {
    "cases": "d",
    "raters": "d",
    "frames": ".0f",
    "fingers_lost": ".1%",
    "old_left": ".1%",
    "flicker": ".2f",
    "likeness_drift": "+.3f",
}
FORMS |= dict.fromkeys(("psnr", "hoi_psnr", "outside_psnr", "fid", "fvd"), ".2f")


def cells(columns: Mapping[str, Scores]) -> list[list[str]]:
    """A header, and a row for each measure."""
    names = dict.fromkeys(name for scores in columns.values() for name in scores)

    def cell(scores: Scores, name: str) -> str:
        return "unavailable" if scores.get(name) is None else format(scores[name], FORMS.get(name, ".3f"))

    return [["", *columns], *([name, *(cell(scores, name) for scores in columns.values())] for name in names)]


def table(columns: Mapping[str, Scores]) -> str:
    rows = cells(columns)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows)


def flattened(columns: Mapping[str, Scores]) -> Scores:
    return {f"{column}/{name}": value for column, scores in columns.items() for name, value in scores.items()}
