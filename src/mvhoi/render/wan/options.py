"""What the user asks of the `wan` renderer, and what a model was trained for."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from os import PathLike
from typing import Self

from mvhoi.core.errors import InputError

DEFAULT_MODEL = "Wan-AI/Wan2.1-VACE-1.3B-diffusers"
DEFAULT_TEXT = "A hand holds a product and shows it to the camera."
# Wan's own negative prompt (`sample_neg_prompt`): garish, overexposed, static, blurred, extra fingers, and so on.
DEFAULT_NEGATIVE_TEXT = (
    "色调艳丽 过曝 静态 细节模糊不清 字幕 风格 作品 画作 画面 静止 整体发灰 最差质量 低质量 "
    "JPEG压缩残留 丑陋的 残缺的 多余的手指 画得不好的手部 画得不好的脸部 畸形的 毁容的 形态畸形的肢体 "
    "手指融合 静止不动的画面 杂乱的背景 三条腿 背景人很多 倒着走"
).replace(" ", "\N{FULLWIDTH COMMA}")
DEFAULTS_FILE, DEFAULTS_VERSION = "mvhoi.json", 1


@dataclass(frozen=True)
class WanOptions:
    model: str | PathLike[str] = DEFAULT_MODEL
    lora: str | PathLike[str] | Sequence[str | PathLike[str]] = ()
    text: str | None = None
    guidance: float | None = None
    steps: int | None = None
    noise: float = 0.7  # the share of noise in the starting composite; 1 starts from noise alone
    alpha: float = 1.0  # Eq. 3's
    seed: int = 0
    full_frame: bool = False
    size: int | None = None  # the side at which the window is generated
    references: int = 8  # the most photos that the model sees
    compile: bool = False
    fp8: bool = False
    restore: bool = True
    anchors: bool = True  # without, the masked stream is grey, as in plain VACE
    cross_iterate: bool = True  # MDOP starts each segment from the generated product
    negative_text: str = DEFAULT_NEGATIVE_TEXT  # what guidance leads away from
    shift: float | None = None  # how far the steps lean towards high noise
    skeleton: bool = False  # the hand is generated too, from its skeleton; a model trained so needs no telling

    def __post_init__(self) -> None:
        ranges = {"guidance": (0, 50), "noise": (0.01, 1), "alpha": (0, 20), "shift": (0.1, 100)}
        whole = {"steps": (1, 500), "seed": (0, 2**62), "size": (16, 2048), "references": (1, 8)}
        for name, (least, most) in (ranges | whole).items():
            value = getattr(self, name)
            if value is not None and not (least <= value <= most and (name in ranges or value == math.floor(value))):
                kind = "a whole number " * (name in whole)
                raise InputError(f"--{name} must be {kind}from {least:g} to {most:g}, not {value}")

    @property
    def loras(self) -> list[str | PathLike[str]]:
        return [self.lora] if isinstance(self.lora, str | PathLike) else list(self.lora)


@dataclass(frozen=True)
class ModelDefaults:
    """A model's own defaults. Our fine-tunes carry them, and so may a model's folder."""

    size: int | None = None  # by default it follows from the model's width
    frames: int = 81  # in a segment
    steps: int = 30
    guidance: float = 5.0
    text: str = DEFAULT_TEXT
    text_tokens: int = 512
    anchors: bool = True  # False for the ablation that was trained without
    random: bool = False  # its weights were never trained
    skeleton: bool = False  # it was trained to draw the hand from its skeleton

    @property
    def overlap(self) -> int:
        """The frames at the start of a segment that the one before has generated."""
        return 5 if self.frames > 20 else 1

    def dumps(self) -> str:
        return json.dumps({"version": DEFAULTS_VERSION, **asdict(self)})

    @classmethod
    def loads(cls, text: str, source: object) -> Self:
        try:
            values = json.loads(text)
            version, defaults = values.pop("version"), None
            defaults = cls(**values) if version <= DEFAULTS_VERSION else None
            sound = defaults is None or (defaults.frames >= 5 and defaults.frames % 4 == 1)
        except (AttributeError, KeyError, TypeError, ValueError):
            sound = False
        if not sound:
            raise InputError(f"the settings in {source} are damaged")
        if defaults is None:
            raise InputError(f"{source} was saved by a later mvhoi; upgrade to use it")
        return defaults
