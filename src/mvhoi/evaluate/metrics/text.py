"""How much of a label's text can be read, by RapidOCR with the models that its package carries."""

from collections.abc import Callable, Iterable, Sequence
from difflib import SequenceMatcher

import numpy as np

from mvhoi.core.types import Array
from mvhoi.models.graphs import runtime  # noqa: F401  (It must be the first to import ONNX Runtime.)

SURE = 0.8  # The recogniser's score, from which a line counts as a photo's text.
SHORTEST = 2  # Characters in a row. One alone matches by chance.

Reader = Callable[[Array], dict[str, float]]  # From a uint8 picture to its lines, each with its score.


def reader() -> Reader:
    from rapidocr import RapidOCR

    engine = RapidOCR(params={"Global.log_level": "critical", "Det.limit_type": "max", "Det.limit_side_len": 960})

    def read(picture: Array) -> dict[str, float]:
        found = engine(np.ascontiguousarray(picture[..., ::-1]))
        lines = zip(getattr(found, "txts", None) or (), getattr(found, "scores", None) or (), strict=True)
        return {"".join(filter(str.isalnum, line.casefold())): score for line, score in lines}

    return read


def label_of(readings: Iterable[dict[str, float]]) -> list[str]:
    """The distinct lines that are plain to read in a product's photos."""
    return sorted({line for one in readings for line, score in one.items() if score >= SURE and len(line) >= SHORTEST})


def legibility(label: Sequence[str], read: Iterable[str]) -> float:
    """The share of a label's characters that are read back, taking each line where it is read best."""
    lines = set(read)

    def matched(wanted: str, line: str) -> int:
        blocks = SequenceMatcher(None, wanted, line, autojunk=False).get_matching_blocks()
        return sum(block.size for block in blocks if block.size >= SHORTEST)

    return sum(max((matched(wanted, line) for line in lines), default=0) for wanted in label) / sum(map(len, label))
