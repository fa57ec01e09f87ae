"""The files that a swap writes. All appear when it has ended well, and none before."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import av

from mvhoi.api import keep as kept
from mvhoi.core.errors import InputError
from mvhoi.core.parallel import mapped
from mvhoi.media.files import check_output, whole_file
from mvhoi.media.layer import layer_container, layer_writer
from mvhoi.media.writer import container_for, write_edited
from mvhoi.priors.protocol import SwapJob
from mvhoi.render.protocol import Render


@dataclass(frozen=True)
class Outputs:
    video: Path
    layer: Path | None = None
    keep: Path | None = None
    prores: bool = False
    overwrite: bool = False
    passes: Path | None = None

    @property
    def files(self) -> list[Path]:
        return [self.video, *filter(None, [self.layer]), *(self.keep / name for name in kept.FILES if self.keep)]

    def check(self, inputs: Sequence[Path]) -> None:
        if container_for(self.video) != "mov" and self.prores:
            raise InputError(f"ProRes needs a .mov, not {self.video}")
        if self.layer:
            layer_container(self.layer)
        places = [path.resolve() for path in self.files]
        if any(one.is_relative_to(other) for i, one in enumerate(places) for other in places[:i] + places[i + 1 :]):
            raise InputError(f"{self.video} clashes with what --keep or --layer writes")
        for path in self.files:
            check_output(path, inputs, self.overwrite)

    @contextmanager
    def staged(self) -> Iterator["Outputs"]:
        """Hidden names beside these, for a caller that records the files before it renames them. The rest are removed.

        The names are the same in every run, since a stopped `wan` run finds its finished segments by its output's.
        """

        def hidden(path: Path) -> Path:
            return path.parent.resolve() / f".mvhoi-{path.name}"

        layer, keep = self.layer and hidden(self.layer), self.keep and self.keep.resolve() / ".mvhoi-keep"
        staged = Outputs(hidden(self.video), layer, keep, self.prores, overwrite=True)
        try:
            yield staged
        finally:
            for path in staged.files:
                path.unlink(missing_ok=True)
            if keep and keep.is_dir():
                keep.rmdir()

    def write(self, stack: ExitStack, job: SwapJob, render: Render) -> kept.Keeper | None:
        """The files appear as `stack` closes."""
        clip, track, log = job.clip, job.track, job.progress
        partial, add_layer = stack.enter_context(whole_file(self.video, self.overwrite)), None
        if self.layer:
            file = stack.enter_context(whole_file(self.layer, self.overwrite))
            add_layer = stack.enter_context(layer_writer(clip, file, layer_container(self.layer)))
        keeper = kept.Keeper(stack, self.keep, clip, track, self.overwrite) if self.keep else None

        def frames() -> Iterator[av.VideoFrame]:
            for frame, patch in mapped(lambda it: (it, render(it) if track.seen[it.index] else None), clip.frames()):
                if keeper:
                    keeper.add(frame, patch)
                if add_layer:
                    add_layer(patch)
                yield frame.edited(patch) if patch else frame.stored
                advance(1)

        with log.timed("rendering"), log.bar("Rendering", len(clip)) as advance:
            dropped = write_edited(clip, frames(), partial, container_for(self.video), self.prores)
        for name in dropped:
            log.note(f"{name} does not fit in a {self.video.suffix} file and is left out")
        return keeper
