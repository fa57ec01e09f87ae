import re

import pytest
import torch
from huggingface_hub import constants

from mvhoi.core.errors import InputError
from mvhoi.models import weights
from mvhoi.models.weights.revisions import REVISIONS, revision_of
from mvhoi.models.weights.tensors import read_tensors

SAM = "facebook/sam2.1-hiera-tiny"


@pytest.mark.parametrize("zipped", [False, True])
def test_pytorch_files_of_both_formats_are_read_unless_they_hold_code(tmp_path, zipped):
    torch.save({"model": {"a": torch.arange(3)}}, tmp_path / "good.pt", _use_new_zipfile_serialization=zipped)
    torch.save({"a": print}, tmp_path / "bad.pt", _use_new_zipfile_serialization=zipped)
    assert read_tensors(tmp_path / "good.pt")["a"].tolist() == [0, 1, 2]
    with pytest.raises(InputError, match="free of code"):
        read_tensors(tmp_path / "bad.pt")


def cache_main(folder, name, commit):
    """The hub's cache as a download of the main branch leaves it."""
    repository = folder / f"models--{name.replace('/', '--')}"
    for file, text in (("refs/main", commit), (f"snapshots/{commit}/config.json", "{}")):
        (repository / file).parent.mkdir(parents=True)
        (repository / file).write_text(text)
    return repository / "snapshots" / commit


@pytest.fixture
def downloads(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(constants, "HF_HUB_CACHE", tmp_path)
    monkeypatch.setattr(weights, "hf_hub_download", lambda *_, revision: asked.append(revision) or tmp_path / "file")
    return asked


@pytest.mark.parametrize(("name", "commit"), [(SAM, REVISIONS[SAM]), ("someone/own", "a" * 40)])
def test_a_model_that_was_cached_from_its_main_branch_needs_no_network(tmp_path, downloads, name, commit):
    snapshot = cache_main(tmp_path, name, commit)
    assert (weights.hub_folder(name, ("config.json",)), downloads) == (snapshot, [])


def test_a_pinned_model_is_fetched_at_its_commit_although_another_is_cached(tmp_path, downloads):
    cache_main(tmp_path, SAM, "a" * 40)
    weights.find_weights(SAM, ("config.json",))
    assert downloads == [REVISIONS[SAM]] == [revision_of(SAM.upper())]


def test_every_pin_is_a_whole_commit():
    assert all(re.fullmatch("[0-9a-f]{40}", commit) for commit in REVISIONS.values())
