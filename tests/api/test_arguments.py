import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import pictures

import mvhoi
from mvhoi.api.arguments import with_project


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(Path(__file__).parents[1] / "stored/1.project", tmp_path / "project")


def test_what_is_given_beside_a_project_replaces_that_part_of_it(project):
    own = with_project({"video": project, "scale": None})
    assert (own["scale"], own["height"], own["track"].suffix) == (1.1, 0.12, ".track")
    other = with_project({"video": project, "photos": ["new.jpg"], "click": [(5, 5)], "scale": 1})
    assert (other["video"], other["turn"], other["scale"], other["photos"]) == (own["video"], 30, 1, ["new.jpg"])
    assert not other.keys() & {"track", "height"}


def test_a_project_is_a_batchs_row(project, tmp_path):
    (tmp_path / "jobs.csv").write_text("video,output\nproject,row.mkv\n")
    assert [mvhoi.run_batch(tmp_path / "jobs.csv")[2].state for _ in range(2)] == ["done", "skipped"]
    mvhoi.swap(**mvhoi.swap_arguments(project), output=tmp_path / "own.mkv")
    assert np.array_equal(pictures(tmp_path / "row.mkv"), pictures(tmp_path / "own.mkv"))
