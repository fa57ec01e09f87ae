"""The study's page, in Chromium."""

import io
import socket
from contextlib import contextmanager
from pathlib import Path
from threading import Thread
from urllib.parse import urlsplit

import httpx
import numpy as np
import pytest
import uvicorn
from browsing import PHONE, needs_chromium
from comparisons import write_case, write_flat
from fastapi.responses import HTMLResponse
from PIL import Image
from playwright.sync_api import expect

from mvhoi.apps.web.serving import COOKIE
from mvhoi.apps.web.study import study_app
from mvhoi.core.errors import InputError
from mvhoi.core.progress import Progress
from mvhoi.evaluate.answers import QUESTIONS, read_answers
from mvhoi.evaluate.cases import read_cases
from mvhoi.evaluate.methods import Methods
from mvhoi.evaluate.provenance import SELF_PHOTOS
from mvhoi.evaluate.study import open_study

pytestmark = needs_chromium
METHODS, CASES, ANSWERS = Path("methods"), Path("cases"), Path("methods/answers.jsonl")
# Each piece of text's colour, and the nearest colour behind it.
COLOURS = """() => [...document.querySelectorAll("h1, p, legend, label, span, button")].map(element => {
    let back = element;
    while (getComputedStyle(back).backgroundColor === "rgba(0, 0, 0, 0)") back = back.parentElement;
    const colours = [getComputedStyle(element).color, getComputedStyle(back).backgroundColor];
    return colours.map(colour => colour.match(/\\d+/g).map(Number));
})"""


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_case(CASES / "cup")
    for name, level in (("one", 60), ("two", 200)):
        write_flat(METHODS / name / "cup.mp4", level)


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        context.set_default_timeout(120_000)
        yield context.new_page()


@contextmanager
def running(app, port=0):
    with socket.create_server(("127.0.0.1", port)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", timeout_graceful_shutdown=1))
        (thread := Thread(target=server.run, args=([listener],))).start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def study(port=0):
    with open_study(METHODS, CASES, ANSWERS, Progress()) as opened, running(study_app(opened, "127.0.0.1"), port) as at:
        yield at


@contextmanager
def other_site(html):
    """To a browser, localhost is another site than 127.0.0.1."""
    with running(HTMLResponse(html)) as address:
        yield address.replace("127.0.0.1", "localhost")


def choose(page, rating, questions=QUESTIONS):
    for question in questions:
        page.locator(f"#{question}").get_by_label(str(rating), exact=True).check()


def save(page, then):
    page.get_by_role("button", name="Save and go on").click()
    expect(page.get_by_text(then)).to_be_visible()


def saved():
    return [answer.ratings["hoi_realism"] for answer in read_answers(ANSWERS)]


def test_an_open_tab_keeps_its_answer_through_a_restart(page):
    with study() as address:
        page.goto(address)
        choose(page, 4)
    save(page, "Not saved: the server does not answer")
    with study(urlsplit(address).port):
        save(page, "Video 2 of 2")
    assert saved() == [4]


def test_an_answer_for_a_video_that_was_replaced_meanwhile_is_not_given_to_the_new_one(page):
    with study() as address:
        page.goto(address)
        choose(page, 4)
    for name in ("one", "two"):
        write_flat(METHODS / name / "cup.mp4", 130)
    with study(urlsplit(address).port):
        save(page, "Not saved: that video is no longer in the study")
    assert saved() == []


def test_an_unanswered_question_keeps_the_form_and_the_other_answers(page):
    *others, last = QUESTIONS
    with study() as address:
        page.goto(address)
        choose(page, 2, others)
        save(page, "Video 1 of 2")
        expect(page.locator(f"#{last} input").first).to_be_focused()
        page.locator("form").evaluate("form => form.noValidate = true")  # As a browser that does not check.
        save(page, "Not saved: answer all three questions")
        assert saved() == []
        choose(page, 5, [last])
        save(page, "Video 2 of 2")
        expect(page.locator("input:checked")).to_have_count(0)
    assert [list(answer.ratings.values()) for answer in read_answers(ANSWERS)] == [[2, 2, 5]]


def test_an_answer_that_cannot_be_written_says_so_and_can_be_sent_again(page):
    with study() as address:
        page.goto(address)
        choose(page, 3)
        ANSWERS.mkdir()
        save(page, "Not saved: the server cannot write")
        ANSWERS.rmdir()
        save(page, "Video 2 of 2")
    assert saved() == [3]


def test_a_second_tab_does_not_rate_a_video_twice(page):
    with study() as address:
        for tab in (tabs := [page, page.context.new_page()]):
            tab.goto(address)
        for tab, rating, then in zip(tabs, (1, 5), ("Video 2 of 2", "your first answer stands"), strict=True):
            choose(tab, rating)
            save(tab, then)
    assert saved() == [1]


@pytest.mark.parametrize("same_site", ["Lax", "Strict"], ids=["this release's cookie", "0.5.0's cookie"])
def test_a_rater_who_returns_by_another_sites_link_is_the_same_rater(page, same_site):
    with study() as address, other_site(f'<a href="{address}">Rate</a>') as mail:
        for rating, then in ((1, "Video 2 of 2"), (2, "Thank you")):
            page.goto(mail)
            page.get_by_text("Rate").click()
            choose(page, rating)
            save(page, then)
            (cookie,) = page.context.cookies()
            assert cookie["sameSite"] == "Lax"
            page.context.add_cookies([cookie | {"sameSite": same_site}])
    assert len({answer.rater for answer in read_answers(ANSWERS)}) == 1


def test_a_rater_without_the_cookie_is_told_that_nothing_was_saved(page):
    with study() as address:
        page.goto(address)
        choose(page, 3)
        page.context.clear_cookies()
        save(page, "Not saved: the study needs its cookie")
    assert saved() == []


def test_another_site_can_neither_answer_nor_replace_the_cookie(page):
    with study() as address:
        page.goto(address)
        cookies = page.context.cookies()
        form = dict.fromkeys(QUESTIONS, "5") | {"trial": page.locator("[name=trial]").input_value()}
        fields = "".join(f'<input name="{name}" value="{value}">' for name, value in form.items())
        with other_site(f'<form method="post" action="{address}">{fields}<button>Go</button></form>') as other:
            page.goto(other)
            with page.expect_response(address) as response:
                page.get_by_text("Go").click()
        assert (response.value.status, page.context.cookies()) == (403, cookies)
        with httpx.Client(base_url=address, cookies={COOKIE: cookies[0]["value"]}, trust_env=False) as client:
            # Over plain HTTP on a network, a browser says only this of where a request comes from.
            assert client.post("/", data=form, headers={"Origin": other.rstrip("/")}).status_code == 403
            assert saved() == []
            assert client.post("/", data=form, headers={"Origin": address.rstrip("/")}).status_code == 303
            assert client.get("/media/answers.jsonl").status_code == 404


def test_a_self_folder_is_shown_with_its_own_photos_and_no_published_video(page):
    write_flat(CASES / "cup/published/theirs.mp4", 30)
    provenance = Methods(METHODS, "self").provenance(read_cases(CASES)[0])
    (photo := provenance.folder / SELF_PHOTOS / "frame-0-front.png").parent.mkdir(parents=True)
    Image.new("RGB", (20, 20), "blue").save(photo)
    provenance.record(SELF_PHOTOS, photo, provenance.case_key)
    with study() as address:
        page.goto(address)
        expect(page.get_by_text("Video 1 of 2")).to_be_visible()
        expect(page.get_by_text("its product was removed")).to_be_visible()
        shown = page.request.get(address + page.locator("img").get_attribute("src")).body()
    assert Image.open(io.BytesIO(shown)).getpixel((0, 0)) == (0, 0, 255, 255)
    write_flat(CASES / "cup/video.mp4", 10)
    with pytest.raises(InputError, match="no results that can be shown"), study():
        pass


def test_on_a_phone_the_video_is_in_view_while_rating_and_after_saving(browser, tmp_path):
    with study() as address, browser.new_context(**PHONE) as context:
        (page := context.new_page()).goto(address)
        expect(page.locator("video")).to_have_js_property("videoWidth", 96)
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]
        choose(page, 3)
        page.get_by_role("button", name="Save and go on").scroll_into_view_if_needed()
        assert page.evaluate("scrollY") > 0
        expect(page.locator("video")).to_be_in_viewport(ratio=0.99)
        save(page, "Video 2 of 2")
        expect(page.locator("video")).to_have_js_property("paused", False)
        assert page.evaluate("scrollY") == 0
        page.screenshot(path=tmp_path / "phone.png")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_has_wcags_contrast(page, scheme):
    page.emulate_media(color_scheme=scheme)
    with study() as address:
        page.goto(address)
        choose(page, 3)
        expect(page.get_by_text("1 is not at all")).to_have_count(len(QUESTIONS))
    page.get_by_role("button", name="Save and go on").click()
    expect(page.get_by_text("Not saved")).to_be_visible()
    colours = np.array(page.evaluate(COLOURS)) / 255
    linear = np.where(colours <= 0.04045, colours / 12.92, ((colours + 0.055) / 1.055) ** 2.4)
    luminance = linear @ (0.2126, 0.7152, 0.0722) + 0.05
    assert (luminance.max(1) / luminance.min(1)).min() >= 4.5
