"""Both pages, served by the real commands and driven in Chromium. Screenshots are left in the tests' folders."""

import json
import shutil
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx
import numpy as np
import pytest
from browsing import needs_chromium, served
from helpers import pictures, write_pictures
from PIL import Image
from playwright.sync_api import expect

from mvhoi.apps.web.footage import Footage
from mvhoi.core.errors import InputError
from mvhoi.evaluate.answers import QUESTIONS
from mvhoi.evaluate.metrics.swap import changed

pytestmark = needs_chromium


def opened(browser, address):
    """A new visitor's page, and the hosts that answered it."""
    page, hosts = browser.new_context(viewport={"width": 1300, "height": 1500}).new_page(), set()
    page.on("response", lambda response: hosts.add(urlsplit(response.url).hostname))
    page.goto(address)
    return page, hosts


def click_picture(picture, point):
    """Click a pixel of a picture that is fitted into its box."""
    width, height = picture.evaluate("it => it.decode().then(() => [it.naturalWidth, it.naturalHeight])")
    box = picture.bounding_box()
    zoom = min(box["width"] / width, box["height"] / height, 1)
    x, y = (box["width"] / 2 + (point[0] - width / 2) * zoom, box["height"] / 2 + (point[1] - height / 2) * zoom)
    picture.click(position={"x": x, "y": y})


@contextmanager
def redrawn(picture):
    before = picture.get_attribute("src")
    yield
    expect(picture).not_to_have_attribute("src", before)


def test_a_visitor_swaps_a_video_from_start_to_download_and_nobody_else_sees_it(browser, brief, tmp_path):
    (tmp_path / "private.txt").write_text("mine")
    shutil.copy(brief.video, video := tmp_path / "my <b>clip.mp4")
    with served("serve", cwd=tmp_path) as (address, _):
        assert address.startswith("http://127.0.0.1:")
        page, hosts = opened(browser, address)
        page.get_by_role("button", name="Preview", exact=True).click()
        expect(page.get_by_text("add a video first")).to_be_visible()
        page.locator("#video input[type=file]").set_input_files(video)
        page.locator("#photos input[type=file]").set_input_files(sorted(brief.photos.iterdir()))
        frame, photo = page.locator("#frame img"), page.locator("#photo img")
        with redrawn(frame):
            click_picture(frame, brief.click)
        expect(page.locator("#cut-outs img")).to_have_count(2)
        expect(page.locator("#cut-outs")).to_contain_text("back")
        with redrawn(photo):
            click_picture(photo, (192, 192))
        page.get_by_label("This photo shows the").click()
        page.get_by_role("option", name="back-left").click()
        expect(page.locator("#cut-outs")).to_contain_text("back-left")
        with redrawn(frame):
            page.get_by_label("number input for Frame").fill("4")
        with redrawn(frame):
            click_picture(frame, brief.click)

        page.get_by_role("button", name="Preview", exact=True).click()
        expect(page.get_by_text("Tracking").first).to_be_visible()
        page.get_by_role("button", name="Cancel").click()
        expect(page.get_by_text("Nothing was written")).to_be_visible()
        page.get_by_role("button", name="Preview", exact=True).click()
        expect(page.locator("#previews img")).to_have_count(6)
        with redrawn(page.locator("#previews img").first):
            page.get_by_label("number input for Size").fill("1.2")
        page.get_by_role("button", name="Swap the video").click()
        expect(page.locator("#compared video")).to_have_js_property("videoWidth", 2 * brief.size[0])
        with page.expect_download() as download:
            page.locator("#download a").click()
        download.value.save_as(tmp_path / "out.mp4")
        page.screenshot(path=tmp_path / "swap.png", full_page=True)
        before, after = pictures(brief.video), pictures(tmp_path / "out.mp4")
        assert len(after) == len(before)
        assert changed(before[0], after[0])[brief.old].mean() > 0.8
        assert hosts - {None} == {"127.0.0.1"}

        result, other = page.locator("#download a").get_attribute("href"), opened(browser, address)[0]
        assert page.request.get(result).ok
        assert other.request.get(result).status == 403
        assert page.request.get(f"{address}/gradio_api/file={tmp_path / 'private.txt'}").status == 403
        assert httpx.get(address, headers={"Host": "elsewhere.test"}, trust_env=False).status_code == 403


def test_a_playlist_cannot_show_a_visitor_this_machines_videos(brief, tmp_path):
    shutil.copy(brief.video, tmp_path / "private.mp4")
    (tmp_path / "upload.mp4").write_text("ffconcat version 1.0\nfile private.mp4\n")
    with pytest.raises(InputError, match="is a playlist"):
        Footage(tmp_path / "upload.mp4", "cpu")


def test_the_study_is_blind_and_its_answers_survive_a_kill(browser, brief, tmp_path):
    for name, level in (("secretone", 60), ("secrettwo", 200)):
        (tmp_path / "methods" / name).mkdir(parents=True)
        write_pictures(tmp_path / f"methods/{name}/cup.mp4", [np.full((64, 48, 3), level, np.uint8)] * 6)
    (case := tmp_path / "cases/cup/product").mkdir(parents=True)
    shutil.copy(brief.video, case.parent / "video.mp4")
    (case.parent / "case.json").write_text(json.dumps({"click": brief.click}))
    Image.new("RGB", (50, 50), "red").save(case / "front.png")
    context = browser.new_context(viewport={"width": 1300, "height": 900})
    page, sent = context.new_page(), []
    page.on("response", lambda response: sent.append(response.url))
    for number, rating in ((1, "2"), (2, "4")):
        with served("study", "methods", "--cases", "cases", cwd=tmp_path) as (address, server):
            page.goto(address)
            expect(page.get_by_text(f"Video {number} of 2")).to_be_visible()
            expect(page.locator("video")).to_have_js_property("videoWidth", 2 * brief.size[0])
            assert "secret" not in page.content() + page.request.get(f"{address}/config").text() + "".join(sent)
            for question in QUESTIONS:
                page.locator(f"#{question}").get_by_label(rating, exact=True).check()
            page.screenshot(path=tmp_path / "study.png")
            page.get_by_role("button", name="Save and go on").click()
            expect(page.get_by_text("Video 2 of 2" if number == 1 else "Thank you")).to_be_visible()
            server.kill()
    command = [sys.executable, "-m", "mvhoi", "study", "methods", "--json"]
    means = json.loads(subprocess.check_output(command, cwd=tmp_path))
    assert {means[f"secret{name}, short/hoi_realism"] for name in ("one", "two")} == {2, 4}
