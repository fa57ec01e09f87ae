"""A choice of prior and renderer, with the networks that it needs. The heavy ones are imported only if chosen."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mvhoi.devices import mapped
from mvhoi.errors import InputError, needing_extra
from mvhoi.media.clip import Clip
from mvhoi.media.frame import Frame
from mvhoi.motion.reader import MotionReader, load_reader
from mvhoi.priors.rigid.placement import Adjustments, rigid_anchors
from mvhoi.progress import Progress
from mvhoi.render.composite.renderer import CompositeRenderer
from mvhoi.render.wan.options import WanOptions
from mvhoi.types import Anchors, Patch, Product, Track
from mvhoi.weights import Source

if TYPE_CHECKING:
    from mvhoi.priors.mdop.checkpoints import Networks
    from mvhoi.render.wan.model import WanModel

PRIORS = "rigid", "mdop", "combined"
RENDERERS = "composite", "wan"
Edits = Iterator[tuple[Frame, Patch | None]]  # every frame of a clip, in order


@dataclass(frozen=True)
class Choice:
    prior: str
    renderer: str
    mdop: Source | None
    motion_encoder: Source | None
    wan: Mapping[str, Any]

    def __post_init__(self) -> None:
        for kind, name, known in (("prior", self.prior, PRIORS), ("renderer", self.renderer, RENDERERS)):
            if name not in known:
                raise InputError(f"there is no {kind} {name!r}; choose from: {', '.join(known)}")
        if self.mdop is not None and self.prior == "rigid":
            raise InputError("--mdop needs --prior mdop or --prior combined")
        WanOptions(**self.wan)
        if self.wan and self.renderer != "wan":
            raise InputError(f"--{next(iter(self.wan)).replace('_', '-')} needs --renderer wan")

    @property
    def files(self) -> list[Path]:
        return [Path(it) for it in (self.mdop, self.motion_encoder, *WanOptions(**self.wan).loras) if it]


class Method:
    """Loads everything at once, so that missing weights are refused before the long work."""

    def __init__(self, choice: Choice, frame_size: tuple[int, int], device: str, log: Progress) -> None:
        self._choice, self._device, self._log = choice, device, log
        self._networks: Networks | None = None
        self._model: WanModel | None = None
        if choice.prior != "rigid":
            from mvhoi.priors.mdop.checkpoints import load_networks

            self._networks = load_networks(device, choice.mdop, choice.motion_encoder)
        if choice.renderer == "wan":
            with needing_extra("wan"):
                from mvhoi.render.wan import model

            self._model = model.WanModel(WanOptions(**choice.wan), frame_size, device, log)

    @property
    def settings(self) -> dict[str, Any]:
        own = {"prior": self._choice.prior, "renderer": self._choice.renderer, "device": self._device}
        return own | (self._model.settings if self._model else {})

    def reader(self) -> MotionReader:
        return self._networks.pose_reader if self._networks else load_reader(self._device, self._choice.motion_encoder)

    @contextmanager
    def swapping(
        self, clip: Clip, track: Track, product: Product, adjustments: Adjustments, output: Path
    ) -> Iterator[tuple[Anchors, Edits]]:
        """What is generated on the way waits beside `output` until the block has ended well."""
        anchors, follower, log = rigid_anchors(track, product, adjustments), None, self._log
        if self._networks:
            from mvhoi.priors.mdop.prior import MdopPrior, mdop_anchors

            with log.timed("anchors"):
                follower = MdopPrior(self._networks, product)
                anchors = mdop_anchors(follower, clip, track, anchors, self._choice.prior == "combined", log)
        if self._model is None:
            render = CompositeRenderer(track, product, anchors).render
            yield anchors, mapped(lambda it: (it, render(it) if track.seen[it.index] else None), clip.frames())
            return
        from mvhoi.segments import SegmentedRenderer, waiting_room

        with waiting_room(output) as folder:
            segments = SegmentedRenderer(self._model, track, product, anchors, follower, folder)
            with log.timed("generating"):
                segments.generate(clip, log)
            yield anchors, ((it, segments.render(it) if track.seen[it.index] else None) for it in clip.frames())
            segments.tidy()
