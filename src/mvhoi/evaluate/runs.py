"""The methods that mvhoi can run itself, and the tracks that they share. Both are kept while their inputs stay."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from mvhoi.api import pipeline
from mvhoi.api.outputs import Outputs
from mvhoi.core.errors import InputError
from mvhoi.core.progress import Progress
from mvhoi.core.types import Track
from mvhoi.evaluate.cases import Case
from mvhoi.evaluate.methods import Methods
from mvhoi.evaluate.provenance import Provenance
from mvhoi.evaluate.reenactment import is_box
from mvhoi.media.clip import Clip
from mvhoi.media.identity import cache_key, weights_key
from mvhoi.media.storage import load_track, save
from mvhoi.scene.fingerprint import fingerprinted

TRACK = "source.track"
PAPER = {"renderer": "wan", "full_frame": True, "noise": 1, "restore": False}
RUNS: dict[str, dict[str, Any]] = {
    "mvhoi": {},
    "mvhoi-mdop": {"prior": "mdop"},
    "mvhoi-free": {"prior": "free"},
    "mvhoi-wan": {"renderer": "wan"},
    "paper": PAPER | {"prior": "free"},
    "vace": PAPER | {"anchors": False, "alpha": 0},
}


def _is_damaged(video: Path) -> bool:
    try:
        Clip.open(video)
    except InputError:
        return True
    return False


@dataclass(frozen=True, eq=False)
class Runner:
    methods: Methods
    model: str | None  # for the methods that use Wan
    device: str
    log: Progress

    @cached_property
    def _model_key(self) -> str:
        return weights_key(self.model) if self.model else cache_key([], self.model)

    def track(self, case: Case, provenance: Provenance) -> Track:
        """Saved, so that every method is given and judged by the same masks, whenever it joins."""
        path = provenance.folder / TRACK
        if (keys := provenance.keys_of(TRACK, path)) != [provenance.source_key]:
            if keys:
                self.log.note(f"{case.name} has changed, and is tracked again; renew the results that you supplied")
            track = pipeline.analyse_clip(case.source, device=self.device, progress=self.log, **case.pointed)
            save(track, path, overwrite=True)
            provenance.record(TRACK, path, provenance.source_key)
        return load_track(path)

    def run(self, name: str, case: Case, track: Track, provenance: Provenance) -> None:
        """Make a method's result, unless it is up to date or came from elsewhere."""
        uses_wan = "renderer" in RUNS[name]
        keys = [provenance.case_key, cache_key([], RUNS[name], uses_wan and self._model_key)]
        output = self.methods.results(case).get(name, self.methods.folder / name / f"{case.name}.mp4")
        if output.exists():
            if (made_from := provenance.keys_of(name, output)) == keys:
                return
            if made_from is None and not (name in provenance and _is_damaged(output)):
                return self.log.note(f"{output} is kept, since --run has no record of it; delete it to make it again")
        options: dict[str, Any] = RUNS[name] | ({"model": self.model} if self.model and uses_wan else {})
        video = case.source
        if case.left_out:
            video = provenance.folder / "hidden.mkv"
            track = fingerprinted(track, Clip.open(video))
            options["height"] = 2 * track.extent[1] * track.metres  # The product is the old object itself.
            options["shape"] = "box" if is_box(track) else None
        options |= {"track": track, "overwrite": True, "device": self.device, "progress": self.log}
        with Outputs(output).staged() as staged:
            pipeline.swap(video, case.photos, staged.video, **options)
            provenance.record(name, staged.video, *keys)
            staged.video.replace(output)
