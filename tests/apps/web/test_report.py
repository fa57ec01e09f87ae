"""The comparison's page, opened from the disk in Chromium."""

import pytest
from browsing import PHONE, needs_chromium
from comparisons import stand_in_for_the_networks, write_case, write_flat
from playwright.sync_api import expect

from mvhoi.evaluate.command import evaluate_methods

pytestmark = needs_chromium
FRAMES, RATE = 100, 25
VIDEOS = "[...document.querySelectorAll('section:last-of-type video')]"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    write_flat(write_case(folder / "cases/box") / "truth.mp4", 150)
    write_case(folder / "cases/cup", frames=FRAMES)
    write_flat(folder / "methods/whole/box.mp4", 60)
    write_flat(folder / "methods/whole/cup.mp4", 60, FRAMES)
    write_flat(folder / "methods/<b>short/cup.mp4", 200, 10)
    with pytest.MonkeyPatch.context() as monkeypatch:
        stand_in_for_the_networks(monkeypatch)
        evaluate_methods(folder / "methods", folder / "cases", folder / "report", device="cpu")
    return (folder / "report/index.html").as_uri()


@pytest.fixture
def page(browser, report):
    with browser.new_context(**PHONE) as context:
        context.set_default_timeout(120_000)
        (page := context.new_page()).goto(report)
        yield page


def test_a_short_result_stays_in_step_after_a_pause_and_round_the_loop(page):
    section = page.locator("section").last
    expect(section).to_contain_text("<b>short (ends at frame 9)")
    section.get_by_label("Frame").fill("50")
    page.wait_for_function(f"{VIDEOS}.every(it => !it.seeking && Math.floor(it.currentTime * {RATE}) === 50)")
    section.get_by_role("button", name="Play").click()
    for low, high in ((2.2, FRAMES / RATE), (0, 2)):
        page.wait_for_function(
            f"""{VIDEOS}.every((it, _, [lead]) => !it.paused && Math.abs(it.currentTime - lead.currentTime) < 0.1
                && lead.currentTime > {low} && lead.currentTime < {high})"""
        )
    section.get_by_role("button", name="Pause").click()
    frames = page.evaluate(f"{VIDEOS}.map(it => it.paused && Math.floor(it.currentTime * {RATE}))")
    assert frames == [int(section.locator("output").text_content())] * 6


def test_it_shows_the_photos_the_truth_the_counts_and_which_way_is_better(page, tmp_path):
    box = page.locator("section").first
    expect(box.locator("figcaption")).to_have_text(["front.png", "source", "truth", "whole"])
    expect(box.locator("img")).to_have_js_property("naturalWidth", 20)
    expect(page.locator("#means tr", has_text="psnr").locator("td")).to_have_text(
        ["higher", "30.00 (1 of 2 cases)", "unavailable"]
    )
    expect(page.locator("#means tr", has_text="fvd")).to_contain_text("lower")
    expect(page.get_by_text("<b>short lacks box")).to_be_visible()
    expect(page.locator("#common tr", has_text="cases").locator("td")).to_have_text(["", "1", "1"])
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]
    page.screenshot(path=tmp_path / "phone.png", full_page=True)
