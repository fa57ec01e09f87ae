"""A batch's results, as a table and as one page that needs no other file."""

import base64
import csv
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from string import Template
from typing import Literal

from mvhoi.api.verdict import VERDICTS, Problem

FORMULA = tuple("=+-@\t\r\n\N{FULLWIDTH EQUALS SIGN}")  # A spreadsheet runs a cell that starts with one of these.
COLUMNS = "row", "video", "photos", "output", "state", "verdict", "problems"


@dataclass(frozen=True)
class Outcome:
    state: Literal["done", "skipped", "failed"]
    message: str  # the output's path, or why there is none
    notes: list[str] = field(default_factory=list)
    verdict: str | None = None
    problems: list[Problem] = field(default_factory=list)

    @property
    def remarks(self) -> list[str]:
        return [self.message] if self.state == "failed" else [problem.message for problem in self.problems]


@dataclass(frozen=True)
class Result:
    number: int
    cells: Mapping[str, str]  # as the user wrote them
    outcome: Outcome
    sheet: Path | None

    @property
    def label(self) -> str:
        return self.outcome.verdict or self.outcome.state

    @property
    def names(self) -> list[str]:
        return [
            self.cells.get("video", ""),
            self.cells.get("photos", ""),
            self.cells.get("preview") or self.cells.get("output", ""),
        ]


def write_table(results: list[Result], path: Path) -> None:
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        (writer := csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)).writerow(COLUMNS)
        for one in results:
            texts = *one.names, one.outcome.state, one.outcome.verdict or "", " | ".join(one.outcome.remarks)
            writer.writerow([one.number, *("'" * text.startswith(FORMULA) + text for text in texts)])


def _article(result: Result) -> str:
    video, photos, output = map(escape, result.names)
    remarks, picture = "".join(f"<li>{escape(text)}</li>" for text in result.outcome.remarks), ""
    if result.sheet:
        data = base64.b64encode(result.sheet.read_bytes()).decode()
        picture = f'<img alt="The source, over the result" loading="lazy" src="data:image/jpeg;base64,{data}">'
    return (
        f'<article><h2><span class="{result.label}">{result.label}</span> Row {result.number}: {output}</h2>'
        f"<p>{video} with {photos}</p><ul>{remarks}</ul>{picture}</article>\n"
    )


def write_page(results: list[Result], path: Path, title: str) -> None:
    """The rows that need most attention come first."""
    order, counts = ["failed", *VERDICTS[::-1], "done", "skipped"], Counter(result.label for result in results)
    summary = " ".join(f'<span class="{label}">{counts[label]} {label}</span>' for label in order if counts[label])
    head = Template(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"))
    with path.open("w", encoding="utf-8", errors="replace") as file:
        file.write(head.substitute(title=escape(title), summary=summary))
        file.writelines(map(_article, sorted(results, key=lambda result: order.index(result.label))))
