"""What evaluation reuses, leaves out and counts in a folder of methods."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from comparisons import level_of, stand_in_for_the_networks, write_case, write_flat
from PIL import Image

from mvhoi.apps import cli
from mvhoi.core.errors import InputError
from mvhoi.core.progress import Progress
from mvhoi.evaluate import command, runs
from mvhoi.evaluate.answers import QUESTIONS
from mvhoi.evaluate.study import open_study

METHODS, CASES, CUP = Path("methods"), Path("cases"), Path("cases/cup")


@pytest.fixture(autouse=True)
def made(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    write_case(CUP)
    return stand_in_for_the_networks(monkeypatch)


@pytest.fixture
def mvhoi(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["mvhoi", *arguments])
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        return stopped.value.code or 0, *capsys.readouterr()

    return run


def evaluate(*run, output=None, **options):
    return command.evaluate_methods(METHODS, CASES, output, run=run, device="cpu", **options)


def studied():
    """The methods on trial, and the notes."""
    with open_study(METHODS, CASES, METHODS / "answers.jsonl", log := Progress()) as study:
        return [trial.method for trial in study.trials.values()], log.notes


def test_a_replaced_case_with_an_older_date_is_tracked_and_run_again():
    assert evaluate("mvhoi").methods["mvhoi"]["motion"] == pytest.approx(100, abs=2)
    os.utime(write_flat(CUP / "video.mp4", 200), (1, 1))
    scores = evaluate("mvhoi").methods["mvhoi"]
    assert (scores["motion"], scores["likeness"]) == pytest.approx((200, 200), abs=3)


@pytest.mark.parametrize(
    ("change", "tracks", "swaps"),
    [
        (lambda: os.utime(CUP / "video.mp4", (2**31, 2**31)), 1, 1),
        (lambda: write_flat(CUP / "truth.mp4", 9), 1, 1),
        (lambda: (CUP / "case.json").write_text('{"click": [24, 32], "note": "a cup"}'), 1, 1),
        (lambda: (CUP / "case.json").write_text('{"click": [25, 32]}'), 2, 2),
        (lambda: Image.new("RGB", (20, 20), "blue").save(CUP / "product/front.png"), 1, 2),
        (lambda: (CUP / "product/front.png").rename(CUP / "product/back.png"), 1, 2),
        (lambda: (METHODS / "inputs/cross/cup/source.track").write_text("damaged"), 2, 1),
        (lambda: (METHODS / "inputs/cross/cup/made.v1.json").write_text("[1"), 2, 1),
        (lambda: (METHODS / "mvhoi/cup.mp4").write_text("damaged"), 1, 2),
    ],
    ids=["date", "truth", "note", "click", "photo", "side", "damaged track", "damaged record", "damaged result"],
)
def test_only_what_a_change_affects_is_made_again(made, change, tracks, swaps):
    before = evaluate("mvhoi").methods["mvhoi"]["likeness"]
    change()
    assert evaluate("mvhoi").methods["mvhoi"]["likeness"] == before
    assert (len(made.tracks), len(made.swaps)) == (tracks, swaps)


def test_a_mask_and_a_model_are_known_by_their_content(made):
    (CUP / "case.json").unlink()
    Path("wan").mkdir()
    counts = []
    for level, weights in ((0, "a"), (0, "a"), (0, "b"), (255, "b")):
        os.utime(write_flat(CUP / "mask.mp4", level), (1, 1))
        Path("wan/weights").write_text(weights)
        evaluate("vace", model="wan")
        counts.append((len(made.tracks), len(made.swaps)))
    assert counts == [(1, 1), (1, 1), (1, 2), (2, 3)]


def test_run_never_replaces_a_video_that_it_did_not_make():
    evaluate("mvhoi")
    mine = write_flat(METHODS / "mvhoi/cup.mp4", 30).read_bytes()
    write_flat(CUP / "video.mp4", 200)
    evaluate("mvhoi")
    assert (METHODS / "mvhoi/cup.mp4").read_bytes() == mine


def test_an_outdated_result_is_kept_but_neither_scored_nor_rated(monkeypatch):
    evaluate("mvhoi")
    write_flat(METHODS / "other/cup.mp4", 30)
    write_flat(CUP / "video.mp4", 200)
    assert "--run mvhoi" in evaluate().failed[0]
    assert studied()[0] == ["other"]

    def refuse(*_, **__):
        raise InputError("no product is in the photos")

    monkeypatch.setattr(runs.pipeline, "swap", refuse)
    assert list(evaluate("mvhoi").methods) == ["other"]
    assert level_of(METHODS / "mvhoi/cup.mp4") == pytest.approx(100, abs=3)


@pytest.mark.parametrize("name", ["evaluate", "study"])
def test_a_mistyped_folder_is_refused_and_not_created(mvhoi, name):
    write_flat(CUP / "published/theirs.mp4", 30)
    status, _, error = mvhoi(name, "methdos", "--cases", "cases")
    assert (status, error) == (1, "error: methdos does not exist; name a folder of METHOD/CASE.mp4\n")
    assert not Path("methdos").exists()


def test_each_misnamed_result_is_named():
    for name in ("a/cup.mp4", "a/cup.mkv", "b/cupp.mp4", "c/cup.mpg", "d/cup/out.mp4", "cup.mp4", "a/._cup.mp4"):
        write_flat(METHODS / name, 30)
    (METHODS / "a/cup.json").write_text("{}")
    misnamed = evaluate().misnamed
    assert [Path(line.split()[0]) for line in misnamed] == [
        METHODS / name for name in ("cup.mp4", "a/cup.mkv", "b/cupp.mp4", "c/cup.mpg", "d/cup")
    ]
    assert misnamed[2].endswith("the nearest is cup")
    assert studied() == (["a"], [f"left out: {line}" for line in misnamed])


def test_a_damaged_result_or_case_costs_only_its_own_scores(mvhoi):
    (write_case(CASES / "box") / "video.mp4").write_text("damaged")
    for name in ("good/cup.mp4", "good/box.mp4", "bad/cup.mp4"):
        write_flat(METHODS / name, 30)
    (METHODS / "bad/cup.mp4").write_text("damaged")
    status, printed, error = mvhoi("evaluate", "methods", "--cases", "cases", "-o", "report", "--json", "-q")
    assert (status, json.loads(printed)["good/cases"], error.count("\n")) == (1, 1, 1)
    failed = json.loads(Path("report/scores.json").read_text())["failed"]
    assert [line.split(" is ")[0] for line in failed] == [f"case box: {CASES}/box/video.mp4", f"{METHODS}/bad/cup.mp4"]
    assert all(line in Path("report/index.html").read_text() for line in failed)
    methods, notes = studied()
    assert (methods, len(notes)) == (["good"], 2)


def test_each_mean_says_how_many_cases_it_is_over(mvhoi):
    write_flat(write_case(CASES / "box") / "truth.mp4", 9)
    for name, level in (("all/cup", 40), ("all/box", 200), ("some/cup", 60)):
        write_flat(METHODS / f"{name}.mp4", level)
    comparison = evaluate()
    assert comparison.methods["all"].items() >= {"cases": 2, "psnr": 30, "psnr_cases": 1}.items()
    assert comparison.methods["all"]["likeness"] > comparison.methods["some"]["likeness"]
    assert comparison.common["all"]["likeness"] < comparison.common["some"]["likeness"]
    printed = mvhoi("evaluate", "methods", "--cases", "cases")[1]
    assert "30.00 (1 of 2 cases)" in printed
    assert "Over the cases that every method has" in printed


def test_a_new_report_drops_a_withdrawn_result_and_no_other_file():
    for name in ("kept", "withdrawn"):
        write_flat(METHODS / f"{name}/cup.mp4", 30)
    evaluate(output=Path("report"))
    mine = write_flat(Path("report/videos/mine.mp4"), 0)
    shutil.rmtree(METHODS / "withdrawn")
    evaluate(output=Path("report"), overwrite=True)
    page = Path("report/index.html").read_text()
    assert [path for path in Path("report/videos").iterdir() if path.name not in page] == [mine]
    assert page.count("<video") == len(list(Path("report/videos").iterdir())) - 1 == 4


def write_answers(*ratings):
    METHODS.mkdir()
    line = {"version": 1, "case": "cup", "method": "ours", "length": "short"}
    lines = (json.dumps(line | {"rater": str(rater), "ratings": given}) for rater, given in enumerate(ratings))
    (METHODS / "answers.jsonl").write_text("\n".join(lines))


def test_an_answer_that_lacks_a_question_counts_for_the_others(mvhoi):
    write_answers(dict.fromkeys(QUESTIONS, 2), {"motion_consistency": 4, "visual_quality": 4})
    status, printed, notes = mvhoi("study", "methods", "--json")
    assert [json.loads(printed)[f"ours, short/{name}"] for name in QUESTIONS] == [3, 3, 2]
    assert (status, notes) == (0, "note: hoi_realism is missing from 1 of the 2 answers\n")


@pytest.mark.parametrize("ratings", [None, [3, 3, 3], *({"hoi_realism": it} for it in ("3", None, 9, float("nan")))])
def test_a_rating_off_the_scale_is_refused_by_its_line(mvhoi, ratings):
    write_answers(dict.fromkeys(QUESTIONS, 2), ratings)
    status, _, error = mvhoi("study", "methods", "--results")
    assert (status, error.count("\n")) == (1, 1)
    assert error.startswith("error: line 2 of")
