"""What each file that evaluation keeps for a case was made from. Files are known by their content alone."""

import json
from pathlib import Path

from mvhoi.evaluate.cases import Case
from mvhoi.media.files import whole_file
from mvhoi.media.identity import cache_key, content_digest

RECORD = "made.v1.json"
SELF_PHOTOS = "product"  # The folder of photos that self-reenactment cuts from the source.


class Provenance:
    """The record in a case's folder of inputs. By name, then by digest, it holds the keys of a file's inputs.

    Earlier digests stay, so a file can be recorded before it replaces the old one, and a kill leaves both known.
    """

    def __init__(self, case: Case, folder: Path, setting: str) -> None:
        self.folder = folder
        mask = [case.pointed["mask"]] if "mask" in case.pointed else []
        self.source_key = cache_key([case.source, *mask], {} if mask else case.pointed)
        # A photo's name says which side it shows. Self-reenactment takes its photos from the source.
        photos = case.photos if setting == "cross" else []
        self.case_key = cache_key(photos, [photo.name for photo in photos], self.source_key)
        self._made: dict[str, dict[str, list[str]]]
        try:
            stored = json.loads((folder / RECORD).read_bytes())
            self._made = {name: {it: list(keys) for it, keys in made.items()} for name, made in stored.items()}
        except (FileNotFoundError, ValueError, TypeError, AttributeError):
            self._made = {}

    def __contains__(self, name: str) -> bool:
        return name in self._made

    def keys_of(self, name: str, path: Path) -> list[str] | None:
        """None for a file that is missing, damaged, or not the one that was recorded."""
        return self._made[name].get(content_digest(path)) if name in self and path.is_file() else None

    def is_outdated(self, name: str, path: Path) -> bool:
        """Whether it is known to have been made before the case changed."""
        keys = self.keys_of(name, path)
        return keys is not None and self.case_key not in keys

    def record(self, name: str, path: Path, *keys: str) -> None:
        self._made.setdefault(name, {})[content_digest(path)] = list(keys)
        with whole_file(self.folder / RECORD, overwrite=True) as partial:
            partial.write_text(json.dumps(self._made, indent=1), encoding="utf-8")
