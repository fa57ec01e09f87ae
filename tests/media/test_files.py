import pytest

from mvhoi.errors import InputError
from mvhoi.media.files import check_output, whole_file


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
