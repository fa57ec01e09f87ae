"""A folder of methods: its setting, each method's video of a case, and the files that are no case's."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Self

from mvhoi.core.errors import InputError
from mvhoi.evaluate.cases import VIDEOS, Case, videos_in
from mvhoi.evaluate.provenance import Provenance
from mvhoi.media.clip import Clip

SETTINGS = "cross", "self"
INPUTS = "inputs"  # The folder beside the methods' that holds the tracks, and what self-reenactment gives them.


def _visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith(".")) if folder.is_dir() else []


@dataclass(frozen=True)
class Methods:
    folder: Path
    setting: str

    def __post_init__(self) -> None:
        if self.setting not in SETTINGS:
            raise InputError(f"there is no setting {self.setting!r}; choose cross or self")
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"{self.folder} is not a folder of methods")
        if any((self.folder / INPUTS / other).exists() for other in SETTINGS if other != self.setting):
            raise InputError(f"{self.folder} holds the other setting's results; give each setting a folder of its own")

    @classmethod
    def open(cls, folder: Path) -> Self:
        """One that exists, in the setting that it was evaluated in."""
        methods = cls(folder, "self" if (folder / INPUTS / "self").exists() else "cross")
        methods.check_exists()
        return methods

    def check_exists(self) -> None:
        if not self.folder.exists():
            raise InputError(f"{self.folder} does not exist; name a folder of METHOD/CASE.mp4")

    def provenance(self, case: Case) -> Provenance:
        return Provenance(case, self.folder / INPUTS / self.setting / case.name, self.setting)

    def results(self, case: Case) -> dict[str, Path]:
        """By method: FOLDER/NAME/CASE.mp4 and, in cross-reenactment, the case's own published/NAME.mp4."""
        published = videos_in(case.source.parent / "published") if self.setting == "cross" else {}
        own = {folder.name: video for folder in _visible(self.folder) if (video := videos_in(folder).get(case.name))}
        return {f"{name} (published)": video for name, video in published.items()} | own

    def clips(self, case: Case, provenance: Provenance, leave_out: Callable[[str], object]) -> dict[str, Clip]:
        """The results that can be judged. `leave_out` is told why each other one cannot."""
        clips = {}
        for name, video in self.results(case).items():
            try:
                if provenance.is_outdated(name, video):
                    raise InputError(f"{video} was made before its case changed; make it again with --run {name}")
                clips[name] = Clip.open(video)
            except (InputError, OSError) as error:
                leave_out(str(error))
        return clips

    def misnamed(self, cases: Sequence[Case]) -> Iterator[str]:
        """A line for each file that looks like a result, and is not taken for one."""
        names = [case.name for case in cases]
        for video in videos_in(self.folder).values():
            yield f"{video} is in no method's folder"
        for folder in _visible(self.folder):
            taken = videos_in(folder)
            for path in _visible(folder):
                if path.suffix.lower() not in VIDEOS:
                    if path.stem in names and path.stem not in taken:
                        yield f"{path} is not a video file that ends in {', '.join(VIDEOS)}"
                elif path.stem not in names:
                    near = get_close_matches(path.stem.casefold(), names, 1)
                    yield f"{path} is named after no case" + (f"; the nearest is {near[0]}" if near else "")
                elif path != taken[path.stem]:
                    yield f"{path} is a second result beside {taken[path.stem].name}"
