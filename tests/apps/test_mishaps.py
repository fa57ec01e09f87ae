"""Whatever stops a run, it leaves nothing half-written, and the next run works."""

import os
import resource
import signal
import struct
import subprocess
import sys
import time
import zlib
from fractions import Fraction

import pytest
from helpers import make_video, pictures

import mvhoi
from mvhoi.models import weights

# The real command, on a track and a product that are ready, with rendering slow enough to be caught at it.
SLOWLY = """
import sys, time, mvhoi
from mvhoi.api import pipeline
from mvhoi.apps import cli
from mvhoi.render.composite import Compositor
pipeline._track_and_product = lambda *_: (mvhoi.load_track("../track"), mvhoi.load_product("../product"))
render, pause = Compositor.render, float(sys.argv.pop())
Compositor.render = lambda *given: time.sleep(pause) or render(*given)
cli.main()
"""


@pytest.fixture
def started(job, tmp_path):
    mvhoi.save(job.track, tmp_path / "track")
    mvhoi.save(job.product, tmp_path / "product")
    (tmp_path / "out").mkdir()
    command = [sys.executable, "-c", SLOWLY, "swap", job.video, job.photos, "--click", "9,9", "-o", "out.mkv", "-q"]
    return lambda pause, **options: subprocess.Popen(
        [*command, str(pause)], cwd=tmp_path / "out", stderr=subprocess.PIPE, text=True, **options
    )


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_stopped_run_leaves_no_output_and_the_next_clears_up(job, started, tmp_path, sent):
    run = started(0.3, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler))
    while run.poll() is None and not any((tmp_path / "out").iterdir()):
        time.sleep(0.02)
    run.send_signal(sent)
    assert "Traceback" not in run.communicate()[1]
    assert run.returncode != 0
    assert [path.suffix for path in (tmp_path / "out").iterdir()] == [".part"] * (sent == signal.SIGKILL)
    mvhoi.swap(job.video, job.product, tmp_path / "out/out.mkv", track=job.track, end=0.1)
    assert os.listdir(tmp_path / "out") == ["out.mkv"]  # noqa: PTH208
    assert len(pictures(tmp_path / "out/out.mkv")) == 24


def test_a_full_disk_gives_one_line_and_no_file(started, tmp_path):
    run = started(0, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000)))
    (line,) = run.communicate()[1].splitlines()
    assert run.returncode == 1
    assert line.startswith("error: could not write a video")
    assert not any((tmp_path / "out").iterdir())


def test_a_failed_download_is_named_and_tried_again(tmp_path, monkeypatch):
    answers = [ConnectionError(), tmp_path / "config.json"]

    def download(name, file, revision):
        if isinstance(answer := answers.pop(0), Exception):
            raise answer
        return answer

    monkeypatch.setattr(weights, "hf_hub_download", download)
    with pytest.raises(mvhoi.MvhoiError, match="could not download some/model"):
        weights.hub_folder("some/model", ("config.json",))
    assert weights.hub_folder("some/model", ("config.json",)) == tmp_path


def huge_png(path):
    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", 60000, 60000, 8, 2, 0, 0, 0))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT" + zlib.compress(bytes(1000))))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("huge.y4m front.png", "too large"),
        ("long.mkv front.png", "too long"),
        ("in.mp4 huge.png", "too large"),
        ("in.mp4" + " front.png" * 13, "the limit is 12"),
    ],
)
def test_input_past_a_limit_is_refused_in_little_memory(job, tmp_path, arguments, cause):
    (tmp_path / "huge.y4m").write_bytes(b"YUV4MPEG2 W12000 H12000 F25:1 C420\nFRAME\n" + bytes(1000))
    make_video(tmp_path / "long.mkv", frames=2, stamps=[0, 3 * 3600], time_base=Fraction(1))
    huge_png(tmp_path / "huge.png")
    (tmp_path / "in.mp4").symlink_to(job.video)
    (tmp_path / "front.png").symlink_to(job.photos / "front.png")
    command = [sys.executable, "-m", "mvhoi", "swap", *arguments.split(), "--click", "9,9", "-o", "out.mp4"]
    capped = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**29, 2**29))}
    done = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"}, **capped
    )
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert cause in line
