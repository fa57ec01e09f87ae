from concurrent.futures import ThreadPoolExecutor

import pytest

from mvhoi.core.errors import InputError
from mvhoi.media.files import check_output, path_in_table, whole_file


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "out.mp4").write_text("old")
    with pytest.raises(KeyboardInterrupt), whole_file(tmp_path / "out.mp4", overwrite=True) as partial:
        partial.write_text("half")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.mp4", "old")]


def test_a_file_that_appears_meanwhile_is_not_replaced(tmp_path):
    with pytest.raises(InputError, match="exists"), whole_file(tmp_path / "out.mp4", overwrite=False) as partial:
        partial.write_text("ours")
        (tmp_path / "out.mp4").write_text("theirs")
    assert (tmp_path / "out.mp4").read_text() == "theirs"


@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
def test_an_input_is_not_replaced_under_another_name(tmp_path, link):
    (tmp_path / "in.mp4").write_text("video")
    getattr(tmp_path / "out.mp4", link)(tmp_path / "in.mp4")
    with pytest.raises(InputError, match="one of the inputs"):
        check_output(tmp_path / "out.mp4", [tmp_path / "in.mp4"], overwrite=True)


def test_an_input_is_not_replaced_by_way_of_a_folder_that_is_yet_to_be_made(tmp_path):
    (tmp_path / "in.mp4").write_text("video")
    with pytest.raises(InputError, match="one of the inputs"):
        check_output(tmp_path / "new/../in.mp4", [tmp_path / "in.mp4"], overwrite=True)
    with pytest.raises(InputError, match="exists"), whole_file(tmp_path / "new/../in.mp4", overwrite=False):
        pass
    with whole_file(tmp_path / "new/../out.mp4", overwrite=False) as partial:
        partial.write_text("new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"in.mp4": "video", "out.mp4": "new"}


def test_a_second_writer_leaves_the_first_ones_part_alone(tmp_path):
    with whole_file(tmp_path / "out", overwrite=True) as first:
        first.write_text("first")
        with whole_file(tmp_path / "out", overwrite=True) as second:
            second.write_text("second")
        assert (tmp_path / "out").read_text() == "second"
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out", "first")]


def test_many_writers_at_once_all_succeed(tmp_path):
    def write(number):
        with whole_file(tmp_path / "out", overwrite=True) as partial:
            partial.write_text(f"{number:03}" * 100)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(200)))
    assert [(path.name, len(path.read_text())) for path in tmp_path.iterdir()] == [("out", 300)]


def test_typed_paths_mean_what_a_shell_would_make_of_them(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/shop")
    cells = {"~/a.mp4": "/home/shop/a.mp4", "~\\a.mp4": "/home/shop/a.mp4", "~a.mp4": "~a.mp4", "x\\a:b": "x/a:b"}
    assert {cell: path_in_table(cell, tmp_path) for cell in cells} == {
        cell: tmp_path / it for cell, it in cells.items()
    }
    for cell in ("C:\\x\\b.mp4", "d:/x/b.mp4", "\\\\server\\share\\b.mp4"):
        with pytest.raises(InputError, match="Windows path"):
            path_in_table(cell, tmp_path)
