import os
import shutil
import subprocess
import sys
from collections import Counter

import pytest
from helpers import pictures

import mvhoi
from mvhoi import pipeline
from mvhoi.batch.jobs import read_jobs
from mvhoi.metrics.swap import changed


@pytest.fixture
def shop(job, tmp_path):
    shutil.copy(job.video, tmp_path / "clip.mp4")
    shutil.copytree(job.photos, tmp_path / "can")
    return tmp_path


@pytest.fixture
def calls(job, monkeypatch):
    """Counts the two long steps, which give what the tests have already made."""
    counts = Counter()
    for name, made in (("analyse_clip", job.track), ("build_product", job.product)):
        monkeypatch.setattr(pipeline, name, lambda *_, name=name, made=made, **__: counts.update([name]) or made)
    return counts


def states(table, **options):
    return [outcome.state for outcome in mvhoi.run_batch(table, **options).values()]


def test_rows_share_their_work_and_a_rerun_does_only_what_has_changed(shop, calls):
    table = shop / "jobs.csv"
    rows = "video,photos,output,x,y,scale\nclip.mp4,can,a.mp4,9,9,\n"
    rows += "gone.mp4,can,b.mp4,9,9,\nclip.mp4,can,out/c.mp4,9,9,{}\n"
    table.write_text(rows.format(0.8))
    assert states(table) == ["done", "failed", "done"]
    assert calls == {"analyse_clip": 1, "build_product": 1}
    assert changed(pictures(shop / "a.mp4")[0], pictures(shop / "out/c.mp4")[0]).any()
    assert states(table) == ["skipped", "failed", "skipped"]
    table.write_text(rows.format(1.2))
    assert states(table) == ["skipped", "failed", "done"]
    assert calls == {"analyse_clip": 1, "build_product": 1}

    (shop / "a.mp4").write_text("edited by hand")
    os.utime(shop / "can/front.png", (0, 0))
    assert states(table) == ["failed", "failed", "done"]
    assert calls == {"analyse_clip": 1, "build_product": 2}
    assert (shop / "a.mp4").read_text() == "edited by hand"
    assert not list(shop.rglob(".mvhoi-*"))


@pytest.mark.parametrize(
    "text",
    [
        'video,photos,output,click,scale\nclip.mp4,can,a.mp4,"12,30",1.5\n',
        "\ufeffVideo;PHOTOS;Output;X;Y;Scale;Price\r\n;;;;;;\r\nclip.mp4;can;a.mp4;12;30;1,5;9,99\r\n",
        "sep=;\nSpring catalogue;;\n\nvideo;photos;output;click;scale\n.\\clip.mp4;can\\;a.mp4;12, 30;1.5\n",
        "video\tphotos\toutput\tx\ty\tscale\nclip.mp4\tcan\ta.mp4\t12.0\t30\t1.5\n",
    ],
)
def test_tables_are_read_as_spreadsheets_save_them(shop, text):
    (shop / "jobs.csv").write_text(text, encoding="utf-8")
    (job,) = read_jobs(shop / "jobs.csv").values()
    assert (job.video, len(job.photos), job.output) == (shop / "clip.mp4", 4, shop / "a.mp4")
    assert (job.tracking["click"], job.swapping["scale"]) == ([(12, 30)], 1.5)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"video,photos,output,click\nclip.mp4,can,a.mp4,12,30\n", "put quotes round"),
        (b"video,photos,output,scael\nclip.mp4,can,a.mp4,2\n", "name it scale"),
        ("video,photos,output\nvidéo.mp4,can,a.mp4\n".encode("cp1252"), "save it as UTF-8"),
        (b"video,output\nclip.mp4,a.mp4\n", "no header row"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(shop, content, cause):
    (shop / "jobs.csv").write_bytes(content)
    with pytest.raises(mvhoi.InputError, match=cause):
        mvhoi.run_batch(shop / "jobs.csv")


def test_a_place_with_a_mark_for_thousands_is_not_guessed_at(shop):
    (shop / "jobs.csv").write_text("video;photos;output;x;y\nclip.mp4;can;a.mp4;1.183;60\n")
    assert "may be in thousands" in read_jobs(shop / "jobs.csv")[2]


def test_no_row_replaces_an_input_or_another_rows_output(shop):
    shutil.copy(shop / "clip.mp4", shop / "other.mp4")
    rows = ["clip.mp4,can,other.mp4", "other.mp4,gone,x.mp4", "clip.mp4,can,same.mp4", "clip.mp4,can,./Same.mp4"]
    (shop / "jobs.csv").write_text("\n".join(["video,photos,output", *rows]))
    messages = [outcome.message for outcome in mvhoi.run_batch(shop / "jobs.csv", overwrite=True).values()]
    for message, cause in zip(
        messages, ["one of the inputs", "does not exist", "another row", "another row"], strict=True
    ):
        assert cause in message


def test_two_processes_share_the_rows_and_one_summary_tells_of_all(brief, tmp_path):
    rows = [f"{brief.video},{brief.photos},{name}.mp4,{brief.click[0]},{brief.click[1]}" for name in "ab"]
    (tmp_path / "jobs.csv").write_text("\n".join(["video,photos,output,x,y", *rows, "gone.mp4,gone,c.mp4,1,1"]))
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    command = [*launcher, "--nproc-per-node", "2", "-m", "mvhoi", "batch", "jobs.csv", "-q"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stdout.endswith("row 4 failed: gone does not exist\n2 done, 0 skipped, 1 failed\n")
    assert len(list(tmp_path.glob(".jobs.csv.mvhoi/*.track"))) == 1
    assert changed(pictures(tmp_path / "b.mp4")[0], pictures(brief.video)[0])[brief.old].mean() > 0.8
