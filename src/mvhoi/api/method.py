"""A choice of prior and renderer, with the networks that it needs. The heavy ones are imported only if chosen."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mvhoi.core.errors import InputError, needing_extra
from mvhoi.core.progress import Progress
from mvhoi.models.motion.reader import MotionReader
from mvhoi.models.motion.runtime import load_reader
from mvhoi.models.weights import Source
from mvhoi.priors.protocol import Prior
from mvhoi.priors.rigid import RigidPrior
from mvhoi.render.composite import CompositeRenderer
from mvhoi.render.protocol import Renderer
from mvhoi.render.wan.options import WanOptions

MDOP_PRIORS = "mdop", "combined", "free"
PRIORS, RENDERERS = ("rigid", *MDOP_PRIORS), ("composite", "wan")


@dataclass(frozen=True, eq=False)
class Method:
    prior: Prior
    renderer: Renderer
    motion: Source | MotionReader | None  # the motion encoder for pose estimation, or where to load it from
    device: str
    settings: dict[str, Any]  # for the report

    def motion_reader(self) -> MotionReader:
        """Loaded only when asked for, since a saved track needs none."""
        return self.motion if isinstance(self.motion, MotionReader) else load_reader(self.device, self.motion)


def _name(choice: object) -> str:
    return choice if isinstance(choice, str) else type(choice).__name__


@dataclass(frozen=True)
class Choice:
    prior: str | Prior
    renderer: str | Renderer
    mdop: Source | None
    motion_encoder: Source | None
    wan: Mapping[str, Any]

    def __post_init__(self) -> None:
        needs = ("prior", self.prior, PRIORS, "poses"), ("renderer", self.renderer, RENDERERS, "open")
        for kind, given, known, method in needs:
            if given not in known and not hasattr(given, method):
                raise InputError(f"there is no {kind} {given!r}; choose from: {', '.join(known)}")
        if self.mdop is not None and self.prior not in MDOP_PRIORS:
            raise InputError("--mdop needs --prior mdop, combined or free")
        WanOptions(**self.wan)
        if self.wan and self.renderer != "wan":
            raise InputError(f"--{next(iter(self.wan)).replace('_', '-')} needs --renderer wan")

    @property
    def files(self) -> list[Path]:
        return [Path(it) for it in (self.mdop, self.motion_encoder, *WanOptions(**self.wan).loras) if it]

    def _load_prior(self, device: str) -> tuple[Prior, Source | MotionReader | None]:
        if self.prior not in MDOP_PRIORS:
            return RigidPrior() if isinstance(self.prior, str) else self.prior, self.motion_encoder
        with needing_extra("mdop"):
            from mvhoi.models.mdop.checkpoints import load_networks
            from mvhoi.priors.mdop.prior import MdopPrior

        networks = load_networks(device, self.mdop, self.motion_encoder)
        return MdopPrior(networks, combined=self.prior == "combined", free=self.prior == "free"), networks.pose_reader

    def load(self, frame_size: tuple[int, int], output: Path, device: str, log: Progress) -> Method:
        """Load both at once, so that missing weights are refused before the long work."""
        prior, motion = self._load_prior(device)
        settings = {"prior": _name(self.prior), "renderer": _name(self.renderer), "device": device}
        if self.renderer != "wan":
            renderer = CompositeRenderer() if isinstance(self.renderer, str) else self.renderer
            return Method(prior, renderer, motion, device, settings)
        with needing_extra("wan"):
            from mvhoi.render.wan.model import WanModel
            from mvhoi.render.wan.segments import WanRenderer

        model = WanModel(WanOptions(**self.wan), frame_size, device, log)
        return Method(prior, WanRenderer(model, prior, output), motion, device, settings | model.settings)
