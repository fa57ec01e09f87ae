import csv
import hashlib
import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import av
import numpy as np
import pytest
import typer
from helpers import pictures
from PIL import Image

import mvhoi
from mvhoi.api import pipeline
from mvhoi.apps import cli
from mvhoi.apps.batch import columns, run
from mvhoi.apps.batch.columns import VALUES, check_spelling
from mvhoi.apps.batch.jobs import read_jobs
from mvhoi.apps.batch.store import Store
from mvhoi.evaluate.metrics.swap import changed
from mvhoi.media.tables import read_table


@pytest.fixture
def shop(job, tmp_path):
    shutil.copy(job.video, tmp_path / "clip.mp4")
    shutil.copytree(job.photos, tmp_path / "can")
    return tmp_path


@pytest.fixture
def calls(job, monkeypatch):
    """Counts the two long steps, which give what the tests have already made."""
    counts = Counter()
    for module, name, made in ((pipeline, "analyse_clip", job.track), (run, "build_product", job.product)):
        monkeypatch.setattr(module, name, lambda *_, name=name, made=made, **__: counts.update([name]) or made)
    return counts


def jobs_in(table):
    return read_jobs(table, read_table(table, ["video"]))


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
    shutil.copy(shop / "can/back.png", shop / "can/front.png")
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
    (job,) = jobs_in(shop / "jobs.csv").values()
    assert (job.video, len(job.photos), job.outputs.video) == (shop / "clip.mp4", 4, shop / "a.mp4")
    assert (job.tracking["click"], job.swapping["scale"]) == ([(12, 30)], 1.5)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"video,photos,output,click\nclip.mp4,can,a.mp4,12,30\n", "put quotes round"),
        (b"video,photos,output,scael\nclip.mp4,can,a.mp4,2\n", "name it scale"),
        ("video,photos,output\nvidéo.mp4,can,a.mp4\n".encode("cp1252"), "save it as UTF-8"),
        (b"film,photos,output\nclip.mp4,a.mp4\n", "no header row"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(shop, content, cause):
    (shop / "jobs.csv").write_bytes(content)
    with pytest.raises(mvhoi.InputError, match=cause):
        mvhoi.run_batch(shop / "jobs.csv")


def test_a_place_with_a_mark_for_thousands_is_not_guessed_at(shop):
    (shop / "jobs.csv").write_text("video;photos;output;x;y\nclip.mp4;can;a.mp4;1.183;60\n")
    assert "may be in thousands" in jobs_in(shop / "jobs.csv")[2]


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


def only_job(shop, **cells):
    row = {"video": "clip.mp4", "photos": "can", "output": "a.mp4"} | cells
    (shop / "jobs.csv").write_text("\t".join(row) + "\n" + "\t".join(row.values()), encoding="utf-8")
    return jobs_in(shop / "jobs.csv")[2]


def test_files_are_known_by_content_and_not_by_name_size_or_time(shop):
    for name, colour in (("milk", "white"), ("tiger", "orange"), ("copy", "white")):
        (shop / name).mkdir()
        Image.new("RGB", (20, 20), colour).save(shop / name / "front.bmp")
        os.utime(shop / name / "front.bmp", (0, 9 * (name == "copy")))
    milk, tiger, copy = (only_job(shop, photos=name).product_key for name in ("milk", "tiger", "copy"))
    assert milk == copy != tiger


def test_every_option_of_swap_is_a_column():
    options = typer.main.get_command(cli.app).commands["swap"].params
    names = {option.opts[0].lstrip("-").replace("-", "_") for option in options}
    assert names <= columns.USUAL_COLUMNS | {*columns.WAN, *columns.NEGATED}


def test_a_row_writes_prores_a_layer_and_the_kept_files_and_knows_them_as_its_own(shop, calls):
    only_job(shop, output="a.mov", prores="TRUE", layer="alone.mkv", keep="kept", end="0.1", turn="\u221220")
    assert states(shop / "jobs.csv") == ["done"]
    with av.open(shop / "a.mov") as video:
        assert video.streams.video[0].cctx.name == "prores"
    assert json.loads((shop / "kept/report.json").read_text())["settings"]["turn"] == -20
    assert states(shop / "jobs.csv") == ["skipped"]
    (shop / "alone.mkv").unlink()
    assert states(shop / "jobs.csv") == ["done"]
    assert len(pictures(shop / "alone.mkv")) == 24
    assert not list(shop.rglob(".mvhoi-*"))


def test_wans_columns_count_only_where_wan_is_chosen(shop):
    assert only_job(shop, model="X200", size="large", sizes="S M").swapping == {}
    (shop / "mine.safetensors").write_text("weights")
    cells = {"steps": "4", "noise": "0,5", "no_restore": "yes", "lora": "mine.safetensors|four-step", "text": "A can"}
    assert only_job(shop, renderer="Wan", **cells).swapping == {
        "renderer": "wan",
        "steps": 4,
        "noise": 0.5,
        "restore": False,
        "lora": [shop / "mine.safetensors", "four-step"],
        "text": "A can",
    }


def test_typeset_numbers_are_read_and_nan_is_not(shop):
    wide = str.maketrans({char: chr(ord(char) + 0xFEE0) for char in "0123456789,.:"})
    job = only_job(shop, turn="\u221290", click="12,30".translate(wide), start="0:01.5".translate(wide))
    assert (job.swapping["turn"], job.tracking["click"], job.tracking["start"]) == (-90, [(12, 30)], 1.5)
    for cells in ({"turn": "NaN"}, {"scale": "inf"}, {"x": "nan", "y": "3"}):
        assert "takes a number" in only_job(shop, **cells)


def test_an_output_may_be_in_the_home_folder_and_not_on_a_windows_drive(shop, monkeypatch):
    monkeypatch.setenv("HOME", str(shop / "home"))
    assert only_job(shop, output="~/a.mp4").outputs.video == shop / "home/a.mp4"
    assert "Windows path" in only_job(shop, output="C:\\x\\b.mp4")


def test_damaged_cache_entries_are_made_again(shop, calls):
    only_job(shop, end="0.1")
    assert states(shop / "jobs.csv") == ["done"]
    for path in (shop / ".jobs.csv.mvhoi").iterdir():
        data = bytearray(path.read_bytes())
        data[len(data) // 2 : len(data) // 2 + 40] = b"\xff" * 40
        path.write_bytes(data)
    assert states(shop / "jobs.csv", overwrite=True) == ["done"]
    assert calls == {"analyse_clip": 2, "build_product": 2}


def test_a_record_of_format_1_still_tells_the_batchs_own_output(shop, calls):
    only_job(shop, end="0.1")
    (shop / "a.mp4").write_text("from an earlier release")
    os.utime(shop / "a.mp4", ns=(5, 5))
    name = hashlib.sha256(b"a.mp4").hexdigest()[:24]
    (Store(shop / "jobs.csv").folder / f"{name}.v1.json").write_text('{"key": [23, 5]}')
    assert [states(shop / "jobs.csv") for _ in range(2)] == [["done"], ["skipped"]]


def test_a_height_needs_its_unit_and_a_shops_weight_is_no_misspelling_of_it():
    check_spelling([{"video": "a", "weight": "200 g", "height": "12cm"}], Path("table.csv"))
    lengths = [VALUES["height"](cell, "height") for cell in ("120mm", "12,0 CM", '4.724"')]
    assert lengths == pytest.approx([0.12] * 3, rel=1e-3)
    with pytest.raises(mvhoi.InputError, match="with its unit"):
        VALUES["height"]("12", "height")


def test_the_results_are_kept_across_reruns_and_the_users_text_stays_text(shop, calls):
    name = "=1+1<img src=x>" if os.name != "nt" else "=1+1"
    (shop / "jobs.csv").write_text(f"video,photos,output,end\nclip.mp4,can,{name}.mp4,0.1\n@gone<b>.mp4,can,b.mp4,\n")
    first, pages = mvhoi.run_batch(shop / "jobs.csv")[2], [(shop / "jobs-results.html").read_text()]
    again = mvhoi.run_batch(shop / "jobs.csv")[2]
    assert (again.state, again.verdict, again.problems) == ("skipped", first.verdict, first.problems)
    assert pages == [page := (shop / "jobs-results.html").read_text()]
    assert (page.count("<img"), page.count("data:image/jpeg"), page.count("<b>")) == (1, 1, 0)
    assert page.index("Row 3") < page.index("Row 2")
    with (shop / "jobs-results.csv").open(encoding="utf-8-sig") as file:
        done, failed = csv.DictReader(file)
    assert (done["output"], done["verdict"], failed["video"]) == (f"'{name}.mp4", first.verdict, "'@gone<b>.mp4")
    assert "does not exist" in failed["problems"]

    (shop / "jobs-results.csv").write_text("my remarks")
    mvhoi.run_batch(shop / "jobs.csv")
    assert (shop / "jobs-results.csv").read_text() == "my remarks"
    assert (shop / "jobs-results-2.csv").exists()


def test_a_row_takes_a_track_edits_and_a_preview_and_follows_changes_to_them(job, shop, calls):
    mvhoi.save(job.track, shop / "clip.track")
    (shop / "jobs.csv").write_text("video,photos,preview,track,edits,reviews\nclip.mp4,can,a.png,clip.track,e.json,4\n")
    sheets = []
    for exposure, state in (0, "done"), (0.0, "skipped"), (-2, "done"):
        (shop / "e.json").write_text(json.dumps({"exposure": exposure}))
        assert states(shop / "jobs.csv") == [state]
        sheets.append(np.asarray(Image.open(shop / "a.png")).mean())
    assert sheets[2] < sheets[0] - 1
    assert calls == {"build_product": 1}
