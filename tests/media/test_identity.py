import hashlib
import os
import time

import pytest
from huggingface_hub.utils import _cache_assets

from mvhoi.media import identity
from mvhoi.media.identity import cache_key, content_digest, weights_digest, weights_key


def overwrite_keeping_size_and_time(path, content):
    before = path.stat()
    time.sleep(0.02)  # The kernel's clock ticks coarsely.
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.fixture
def hashed(tmp_path, monkeypatch):
    """The files that are read whole, where every file counts as large and old."""
    files = []
    for name, value in {"LARGE_BYTES": 0, "SAMPLED_BYTES": 1, "CLOCK_TICK": -1}.items():
        monkeypatch.setattr(identity, name, value)
    monkeypatch.setattr(identity, "content_digest", lambda path: files.append(path) or content_digest(path))
    monkeypatch.setattr(_cache_assets, "HF_ASSETS_CACHE", tmp_path / "assets")
    return files


def test_a_key_follows_content_and_not_name_size_or_time(tmp_path):
    for name in "ab":
        (tmp_path / name).write_bytes(b"one")
    assert cache_key([tmp_path / "a"], 1) == cache_key([tmp_path / "b"], 1) != cache_key([tmp_path / "b"], 2)
    overwrite_keeping_size_and_time(tmp_path / "b", b"two")
    assert cache_key([tmp_path / "a"], 1) != cache_key([tmp_path / "b"], 1)


def test_large_weights_are_hashed_once_and_again_after_any_write(tmp_path, hashed):
    (path := tmp_path / "weights").write_bytes(b"[one]")
    assert [weights_digest(path), weights_digest(path)] == [hashlib.sha256(b"[one]").hexdigest()] * 2
    assert len(hashed) == 1
    overwrite_keeping_size_and_time(path, b"[two]")
    assert weights_digest(path) == hashlib.sha256(b"[two]").hexdigest()


def test_a_folder_of_weights_is_hashed_once_and_without_its_hidden_files(tmp_path, hashed):
    (folder := tmp_path / ".model").mkdir()
    (folder / "weights").write_bytes(b"[one]")
    before = weights_key(folder)
    (folder / ".cache").mkdir()
    (folder / ".cache/log").write_text("downloaded")
    assert (weights_key(folder), weights_key(folder / "weights"), len(hashed)) == (before, before, 1)
    overwrite_keeping_size_and_time(folder / "weights", b"[two]")
    assert len({before, weights_key(folder), weights_key("owner/one"), weights_key("owner/two")}) == 4


def test_weights_from_the_hub_are_known_by_their_blobs_name(tmp_path, hashed):
    digest = hashlib.sha256(b"one").hexdigest()
    (tmp_path / "blobs").mkdir()
    (tmp_path / "blobs" / digest).write_bytes(b"one")
    (tmp_path / "weights").symlink_to(f"blobs/{digest}")
    assert (weights_digest(tmp_path / "weights"), hashed) == (digest, [])


@pytest.mark.parametrize("fault", ["damaged", "unwritable"])
def test_a_faulty_cache_costs_only_time(tmp_path, hashed, fault):
    (path := tmp_path / "weights").write_bytes(b"one")
    if fault == "unwritable":
        (tmp_path / "assets").touch()
    weights_digest(path)
    for record in tmp_path.glob("assets/mvhoi/digests/*/*"):
        record.write_bytes(b"\xff cut")
    assert (weights_digest(path), len(hashed)) == (hashlib.sha256(b"one").hexdigest(), 2)
