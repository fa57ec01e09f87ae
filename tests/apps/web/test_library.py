import os
import shutil
from pathlib import Path

from mvhoi.apps.web.library import Library

STORED, VISITOR = Path(__file__).parents[2] / "stored/1.project", "a" * 24


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


def test_a_start_removes_only_what_has_long_been_unused(tmp_path):
    unused = {Path("files/old/clip.mp4"), Path("made/old.track"), Path("results/.new/half.mp4")}
    for name in ("idle", "recent"):
        shutil.copytree(STORED, tmp_path / name, copy_function=shutil.copy)
        for file in (tmp_path / name / each for each in (*unused, "results/1/clip.mp4")):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch()
    half_uploaded = Library(tmp_path).new_folder(VISITOR)
    (foreign := tmp_path / "foreign/project.json").parent.mkdir()
    foreign.write_text("{}")
    for file in (tmp_path / "idle/project.json", foreign, *half_uploaded.iterdir()):
        os.utime(file, (0, 0))
    before, library = files_in(tmp_path / "recent"), Library(tmp_path)
    assert files_in(tmp_path / "recent") == before
    assert files_in(tmp_path / "idle") == before - unused
    assert foreign.exists() and not half_uploaded.exists()
    library.admit_owner(VISITOR, library.key)
    assert [folder.name for folder in library.folders_of(VISITOR)] == ["recent", "idle"]
