"""The study's page, served by the real command."""

import json
import shutil
import subprocess
import sys

import numpy as np
from browsing import needs_chromium, served
from helpers import write_pictures
from PIL import Image
from playwright.sync_api import expect

from mvhoi.evaluate.answers import QUESTIONS

pytestmark = needs_chromium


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
