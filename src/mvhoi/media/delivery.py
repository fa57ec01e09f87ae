"""Outputs that are one file or a sequence's many. Either appears when it is whole, and harms no file of the user's."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from mvhoi.core.errors import InputError
from mvhoi.media.files import check_output, staging_folder, whole_file
from mvhoi.media.marks import is_ours
from mvhoi.media.patterns import Pattern, files_at


def _inodes(paths: Iterable[Path]) -> set[tuple[int, int]]:
    return {(status.st_dev, status.st_ino) for status in (path.stat() for path in paths if path.exists())}


def check_delivery(path: Path, inputs: Iterable[Path], overwrite: bool) -> None:
    """A pattern claims every file that matches it, whatever its number."""
    check_output(path, inputs, overwrite)
    if pattern := Pattern.of(path):
        frames = [frame.parent.resolve() / frame.name for frame in pattern.existing().values()]
        if _inodes(frames) & _inodes(inputs):
            raise InputError(f"{path} is one of the inputs; choose another output")
        for frame in pattern.existing().values():
            check_output(frame, (), overwrite)


def strays(path: Path, numbers: Iterable[int]) -> list[Path]:
    """The user's pictures that match a pattern, and that writing these frames leaves in place."""
    pattern, written = Pattern.of(path), set(numbers)
    frames = pattern.existing() if pattern else {}
    return [frame for number, frame in frames.items() if number not in written and not is_ours(frame, number)]


def deliver(finished: Path, path: Path) -> None:
    """Rename a file, or a pattern's frames. Those that an earlier, longer run wrote beyond them are removed."""
    path = path.parent.resolve() / path.name
    source, target = Pattern.of(finished), Pattern.of(path)
    if not (source and target):
        finished.replace(path)
        return
    frames = source.existing()
    stale = [old for number, old in target.existing().items() if number not in frames and is_ours(old, number)]
    for number, frame in frames.items():
        frame.replace(target.frame(number))
    for old in stale:
        old.unlink()


def discard(path: Path) -> None:
    for file in files_at(path):
        file.unlink(missing_ok=True)


@contextmanager
def _whole_sequence(path: Path, overwrite: bool) -> Iterator[Path]:
    check_delivery(path, (), overwrite)
    with staging_folder(path) as part:
        yield part / path.name
        check_delivery(path, (), overwrite)  # Another program may have written frames meanwhile.
        deliver(part / path.name, path)


def whole_output(path: Path, overwrite: bool) -> AbstractContextManager[Path]:
    """Yield a file or a pattern to write to, which becomes `path` only if the block ends well."""
    return _whole_sequence(path, overwrite) if Pattern.of(path) else whole_file(path, overwrite)
