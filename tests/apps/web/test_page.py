"""The swap page, served by the real command and driven in Chromium. Screenshots are left in the tests' folders."""

import json
import secrets
import shutil
import zipfile
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from subprocess import STDOUT
from urllib.parse import parse_qs, urlsplit

import httpx
import numpy as np
import pytest
from browsing import PHONE, needs_chromium, served
from helpers import make_video, pictures, write_pictures
from PIL import Image
from playwright.sync_api import expect

import mvhoi
from mvhoi.api.project import Click, Project, swap_arguments
from mvhoi.evaluate.metrics.swap import changed
from mvhoi.media.files import sole_use

pytestmark = needs_chromium
DESK = {"viewport": {"width": 1100, "height": 720}, "reduced_motion": "reduce"}
ALPHA_AT = (
    """(canvas, [x, y]) => canvas.getContext('2d').getImageData(x * canvas.width, y * canvas.height, 1, 1).data[3]"""
)


class Site:
    """The server, which a test may kill and start again. It takes any free port."""

    def __init__(self, folder):
        self.folder, self.stack = folder, ExitStack()
        self.start()

    def start(self):
        arguments = "serve", "--projects", self.folder
        self.address, self.process = self.stack.enter_context(served(*arguments, cwd=self.folder.parent, stderr=STDOUT))
        self.owners_link = next(line for line in self.process.stdout if "#owner=" in line).split()[-1]

    def project_of(self, page):
        """As it is on the disk, once the page has saved it."""
        expect(page.locator("#saved")).to_have_text("Saved")
        return Project.read(self.folder / parse_qs(urlsplit(page.url).query)["project"][0])


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with (running := Site(tmp_path_factory.mktemp("site") / "projects")).stack:
        yield running


@contextmanager
def visiting(browser, **options):
    """A browser's tab, in which no script may fail and nothing may be asked of another host."""
    faults = []
    with browser.new_context(**options) as context:
        context.set_default_timeout(120_000)
        context.on("weberror", lambda it: faults.append(it.error))
        context.on("console", lambda it: "Content Security Policy" in it.text and faults.append(it.text))
        context.on("request", lambda it: "//127.0.0.1:" in it.url or faults.append(it.url))
        yield context.new_page()
    assert not faults


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def go_to(page, step):
    page.get_by_role("navigation").get_by_role("button", name=step).click()


def choose(page, zone, *files):
    page.locator(f"#{zone} input").set_input_files(files)


def enter(page, label, text):
    (box := page.get_by_role("spinbutton", name=label)).fill(text)
    box.press("Enter")
    return box


def settled(page, name):
    expect(found := page.locator(name)).to_have_attribute("aria-busy", "false")
    return found


def click_at(picture, shares, **options):
    box = picture.bounding_box()
    picture.click(position={"x": shares[0] * box["width"], "y": shares[1] * box["height"]}, **options)


def drag(page, target, right, down):
    target.hover()
    box = target.bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 2 + right, box["y"] + box["height"] / 2 + down, steps=2)
    page.mouse.up()


def drawn(page):
    return settled(page, "#picture").locator("#frame").evaluate("canvas => canvas.toDataURL()")


def downloaded(page, name, folder):
    with page.expect_download() as download:
        page.get_by_role("link", name=name).or_(page.get_by_role("button", name=name)).click()
    download.value.save_as(path := folder / download.value.suggested_filename)
    return path


@pytest.fixture(scope="module")
def finished(browser, site, brief, tmp_path_factory):
    """A visitor's cookie, and the project that they took from a video to a result without a click on it."""
    shutil.copy(brief.video, video := tmp_path_factory.mktemp("upload") / "my <b>clip.mp4")
    with visiting(browser, **DESK) as page:
        page.goto(site.address)
        choose(page, "new-video", video)
        expect(page.locator("#mark-status")).to_contain_text("The held object is marked")
        assert settled(page, "#mask").evaluate(ALPHA_AT, list(np.divide(brief.click, brief.size)))
        press(page, "Add your product")
        choose(page, "more-photos", *brief.photos.iterdir())
        expect(page.locator("#photos li")).to_have_count(2)
        press(page, "Swap the video")
        expect(page.locator("#compared video")).to_have_js_property("videoWidth", 2 * brief.size[0])
        page.screenshot(path=video.with_name("result.png"))
        return page.context.storage_state()["cookies"], site.project_of(page).folder


@pytest.fixture
def project(site, finished):
    return Project.read(shutil.copytree(finished[1], site.folder / secrets.token_hex(4)))


@pytest.fixture
def tab(browser, finished):
    """That visitor again."""
    with visiting(browser, storage_state={"cookies": finished[0]}, **DESK) as page:
        yield page


@pytest.fixture
def page(tab, site, project):
    """With a copy of their project open."""
    tab.goto(f"{site.address}/?project={project.folder.name}&step=result")
    return tab


def test_download_is_a_button_and_gives_what_the_project_gives_in_python(page, project, brief, tmp_path):
    expect(page.get_by_label("Project name")).to_have_value("my <b>clip")
    file = downloaded(page, "Download the video", tmp_path)
    before, after = pictures(brief.video), pictures(file)
    assert changed(before[0], after[0])[brief.old].mean() > 0.8
    mvhoi.swap(**swap_arguments(project.folder), output=tmp_path / "again.mp4")
    np.testing.assert_array_equal(pictures(tmp_path / "again.mp4"), after)
    page.get_by_role("slider", name="Frame", exact=True).fill("4")
    expect(page.locator("#compared video")).to_have_js_property("currentTime", 4.5 / 25)
    assert all(page.request.get(link.evaluate("it => it.href")).ok for link in page.locator("a[href]").all())


def test_a_result_says_when_it_is_out_of_date_and_a_new_one_has_its_own_name(page, tmp_path):
    go_to(page, "Adjust")
    enter(page, "Size", "1.2")
    go_to(page, "Result")
    expect(page.locator("#stale")).to_have_text("Out of date: you have changed the adjustments. Swap again.")
    old = downloaded(page, "Download the video (out of date)", tmp_path)
    page.get_by_label("Format").select_option("PNG frames")
    page.get_by_label("Passes").check()
    press(page, "Swap the video")
    expect(page.locator("#versions li")).to_have_count(2)
    expect(page.locator("#stale")).to_be_hidden()
    new, passes = (downloaded(page, f"Download the {name}", tmp_path) for name in ("video", "passes"))
    assert (old.stem[-9:], new.name[-13:]) == ("swapped-1", "swapped-2.zip")
    assert len(zipfile.ZipFile(new).namelist()) == 6
    assert "scene.glb" in {Path(name).name for name in zipfile.ZipFile(passes).namelist()}

    page.get_by_label("Project name").fill("A name is no setting")
    go_to(page, "Product")
    press(page, "Remove back.png")
    expect(page.locator("#stale")).to_contain_text("changed the product")
    press(page, "Undo")
    expect(page.locator("#stale")).to_have_text("")


def test_sides_and_cut_out_clicks_stay_on_their_photos_and_can_be_undone(page, site, brief, tmp_path):
    page.route(
        "**/jobs/product", lambda route: route.fulfill(status=400)
    )  # Building takes time, and is not the subject.
    go_to(page, "Product")
    held = []
    page.route("**/api/projects/*", lambda route: held.append(route) if not held else route.continue_())
    page.get_by_label("Side in back.png").select_option("left")
    page.get_by_label("Side in front.png").select_option("right")  # While the server has yet to answer.
    press(page, "Correct front.png")
    cut_out = settled(page, "#cut-out")
    click_at(cut_out, (0.5, 0.5), button="right")
    held[0].continue_()
    shutil.copy(brief.photos / "front.png", tmp_path / "top <i>.png")
    choose(page, "more-photos", tmp_path / "top <i>.png")
    expect(page.locator("#photos .name")).to_have_text(["back.png", "front.png", "top <i>.png"])
    photos = site.project_of(page).photos
    assert [(photo.side, len(photo.clicks)) for photo in photos] == [("left", 0), ("right", 1), (None, 0)]
    expect(page.locator("#cut-dots .off")).to_have_count(1)
    for _ in range(2):
        page.keyboard.press("Control+z")
    expect(page.locator("#cut-dots .off")).to_have_count(0)
    assert [(photo.side, photo.clicks) for photo in site.project_of(page).photos] == [("left", ()), ("right", ())]


def test_a_lone_photos_side_turns_the_product_and_a_saved_product_is_used_as_it_is(page, site, project, tmp_path):
    go_to(page, "Product")
    press(page, "Remove back.png")
    page.get_by_label("Side in front.png").select_option("back")
    expect(page.locator("#no-product")).to_be_hidden()
    towards_camera = mvhoi.load_product(site.project_of(page).product_file).views.rotation[0, 2]
    assert towards_camera[2] < -0.9
    for _ in range(6):
        page.locator("#turntable").press("ArrowLeft")
    expect(page.locator("#turntable-side")).to_contain_text("right")
    choose(page, "more-photos", shutil.copy(project.product_file, tmp_path / "can.product"))
    expect(page.locator("#photos li")).to_have_text(["can.product"])
    expect(page.locator("#no-product")).to_be_hidden()
    expect(page.get_by_label("Shape")).to_be_disabled()


def test_a_mask_is_trimmed_by_a_click_and_a_range_may_leave_the_clicks_out(page, site, brief):
    go_to(page, "Video")
    picture, centre = page.locator("#picture"), np.divide(brief.click, brief.size)
    rows, columns = np.nonzero(brief.old)
    top = [columns[rows < rows.min() + 12].mean() / brief.size[0], (rows.min() + 8) / brief.size[1]]
    click_at(picture, centre)
    assert settled(page, "#mask").evaluate(ALPHA_AT, top)
    page.get_by_role("radio", name="Remove").check()
    click_at(picture, top)
    assert not settled(page, "#mask").evaluate(ALPHA_AT, top)
    press(page, "Undo")
    assert settled(page, "#mask").evaluate(ALPHA_AT, top)

    enter(page, "Start", "0.08")
    page.get_by_label("Last frame to swap").fill("3")
    expect(page.get_by_role("spinbutton", name="End")).to_have_value("0.16")
    expect(page.locator("#range-frames")).to_contain_text("Frames 2 to 3")
    expect(page.locator("#clicks")).to_contain_text("0:00.00 · frame 01 click, outside the range")
    press(page, "Preview")
    expect(page.locator("#ring")).to_be_visible()
    assert mvhoi.load_track(site.project_of(page).track_file).at == 0
    press(page, "Clicks in frame 0")
    expect(page.locator("#ring")).to_be_hidden()


def test_drags_and_keys_set_keyframes_that_the_edits_file_holds(page, site, brief, tmp_path):
    go_to(page, "Adjust")
    plain, picture = drawn(page), page.locator("#picture")
    expect(page.locator("#verdict")).to_be_visible()
    drag(page, picture, 20 * picture.bounding_box()["width"] / brief.size[0], 0)
    assert drawn(page) != plain
    page.get_by_role("slider", name="Frame", exact=True).fill("5")
    page.get_by_role("radio", name="Turn").check()
    settled(page, "#picture").press("Shift+ArrowRight")
    drag(page, page.locator("[data-grip=size]"), 15, 15)
    first, last = site.project_of(page).edits.keyframes
    assert (first.frame, *first.offset) == pytest.approx((0, 20, 0), abs=1)
    assert (last.frame, *last.rotation) == (5, 0, 10, 0) and last.scale > 1.05
    assert last.offset == pytest.approx(first.offset, abs=3)
    expect(page.locator("#marks .key")).to_have_count(2)
    page.screenshot(path=tmp_path / "adjust.png")

    page.get_by_text("Your own matte").click()
    file = downloaded(page, "Save edits", tmp_path)
    assert mvhoi.Edits.of(json.loads(file.read_text())).keyframes == (first, last)
    press(page, "Remove the keyframe in frame 5")
    choose(page, "edits", file)
    expect(page.locator("#marks .key")).to_have_count(2)
    without = drawn(page)
    Image.new("RGB", brief.size, "red").save(tmp_path / "plate.png")
    choose(page, "plate", tmp_path / "plate.png")
    expect(page.locator("#elements")).to_have_text("plate.png is the plate")
    assert drawn(page) != without


def test_a_problem_shows_on_the_timeline_and_leads_to_its_frame(tab, site, project):
    track = mvhoi.load_track(project.track_file)
    mvhoi.save(replace(track, seen=np.arange(6) < 3), project.track_file, overwrite=True)
    tab.goto(f"{site.address}/?project={project.folder.name}&step=adjust")
    expect(tab.locator("#verdict")).to_contain_text("not seen in frames 3-5")
    tab.locator("#marks .problem[title*='3-5']").press("Enter")
    expect(tab.locator("#time")).to_have_text("0:00.12 · frame 3")


def test_bad_input_gets_one_plain_line_that_stays_beside_its_cause(page, site, project, brief, tmp_path):
    page.clock.install()
    go_to(page, "Adjust")
    expect(enter(page, "Size", "")).to_have_accessible_description("Enter a number from 0.1 to 5.")
    page.get_by_text("Your own matte").click()
    Image.new("L", (10, 99), "white").save(tmp_path / "tall.png")
    (tmp_path / "edits.json").write_text('{"glos": 2}')
    (tmp_path / "notes.png").write_text("no picture")
    private = make_video(tmp_path / "private.ts")
    (tmp_path / "list.m3u8").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{private}\n#EXT-X-ENDLIST\n")
    refusals = {
        "matte": ("tall.png", "tall.png"),
        "edits": ("edits.json", "The edits cannot have 'glos'; write gloss."),
        "more-photos": ("notes.png", "notes.png is not a picture that can be read."),
        "other-video": ("list.m3u8", "list.m3u8 is a playlist; add the video itself."),
    }
    for zone, (name, _) in refusals.items():
        choose(page, zone, tmp_path / name)
    go_to(page, "Video")
    expect(enter(page, "Start", "9")).to_have_accessible_description(
        "No frame would be left. The video's last is at 0:00.20."
    )
    click_at(page.locator("#picture"), (0.02, 0.02))
    expect(page.locator("#mark-error")).to_contain_text("That click was taken back. There is no object")
    page.clock.fast_forward("10:00")
    for zone, (_, message) in refusals.items():
        expect(line := page.locator(f"#{zone} [role=alert]")).to_contain_text(message)
        assert "/" not in line.text_content() and "--" not in line.text_content()
    assert site.project_of(page) == project
    assert len([*project.folder.glob("files/*")]) == len(project.files)


def test_it_fits_a_phone(browser, site, finished, project, tmp_path):
    with visiting(browser, storage_state={"cookies": finished[0]}, **PHONE) as page:
        page.goto(f"{site.address}/?project={project.folder.name}")
        for step in ("Video", "Product", "Adjust", "Result"):
            go_to(page, step)
            expect(page.locator(".picture:visible").first).to_be_in_viewport(ratio=0.99)
            expect(page.get_by_role("button", name="Swap the video")).to_be_in_viewport(ratio=1)
            assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]
            page.screenshot(path=tmp_path / f"{step}.png")


def test_only_its_visitor_and_the_owner_reach_a_project_and_deleting_it_leaves_nothing(browser, page, site, project):
    result = page.get_by_role("link", name="Download the video").evaluate("it => it.href")
    own = f"{site.address}/api/projects/{project.folder.name}"
    assert page.request.get(f"{own}/frame?video=../{project.folder.name}/{project.video}&index=0").status == 400
    assert page.request.delete(own, headers={"Origin": "http://elsewhere.test"}).status == 403
    assert httpx.get(result, trust_env=False).status_code == 403
    assert httpx.get(site.address, headers={"Host": "elsewhere.test"}, trust_env=False).status_code == 403
    assert not project.folder.stat().st_mode & 0o077
    with visiting(browser) as other:
        other.goto(page.url)
        expect(other.locator("#home-error")).to_contain_text("made in another browser")
        assert (other.request.get(result).status, other.request.delete(own).status) == (404, 404)
        other.goto(site.owners_link + "wrong")
        expect(other.locator("#home-error")).to_contain_text("from an earlier run")
        assert other.request.get(f"{site.address}/api/projects").json() == []
        other.goto(site.owners_link)
        (card := other.locator(f"#projects li:has([href$='{project.folder.name}'])")).get_by_role("button").click()
        press(other, "Delete")
        expect(card).to_have_count(0)
    assert not project.folder.exists()


def test_cancel_stops_a_waiting_job_a_second_swap_and_tracking_and_keeps_the_first_result(
    page, site, project, brief, finished, tmp_path
):
    long = Project.read(shutil.copytree(finished[1], site.folder / "long"))
    (long.folder / "files/long").mkdir()
    write_pictures(long.folder / "files/long/clip.mp4", pictures(brief.video) * 50)
    (long := replace(long, video="files/long/clip.mp4", clicks=(Click(*map(float, brief.click)),))).write()
    (other := page.context.new_page()).route("**/frame?*", lambda route: route.fulfill(status=400))  # To save time.
    other.goto(f"{site.address}/?project=long&step=result")
    expect(other.locator("#stale")).to_contain_text("the video")

    def cancel(tab, stage):
        expect(tab.locator("#clip-job")).to_contain_text(stage)
        press(tab, "Cancel")
        expect(tab.locator("#clip-job")).to_contain_text("Cancelled")

    with sole_use(project.folder / "results/.new"):  # The swap is stuck, and reports no progress.
        press(page, "Swap the video")
        expect(page.locator("#clip-job")).to_contain_text("Drawing the video")
        press(other, "Preview")
        cancel(other, "Waiting for another job")
        cancel(page, "Drawing the video")
    press(other, "Preview")
    cancel(other, "Tracking")
    assert not long.track_file.exists()
    expect(page.locator("#versions li")).to_have_count(1)
    assert len(pictures(downloaded(page, "Download the video", tmp_path))) == 6


def test_work_survives_a_dropped_connection_a_reload_a_closed_tab_a_kill_and_another_port(page, site, tmp_path):
    go_to(page, "Adjust")
    address, context = page.url, page.context

    def enter_offline(label, text):
        context.set_offline(True)
        enter(page, label, text)
        expect(page.locator("#saved")).to_contain_text("Offline")

    enter_offline("Warmth", "0.5")
    context.set_offline(False)
    assert site.project_of(page).edits.warmth == 0.5
    page.reload()
    press(page, "Undo")
    assert site.project_of(page).edits.warmth == 0

    enter_offline("Exposure", "1")
    page.close()
    context.set_offline(False)
    (page := context.new_page()).goto(address)
    assert site.project_of(page).edits.exposure == 1

    site.process.kill()
    site.start()
    page.goto(site.address)
    page.locator("#projects a").first.click()
    go_to(page, "Adjust")
    expect(page.get_by_role("spinbutton", name="Exposure")).to_have_value("1")
    expect(page.locator("#ring")).to_be_visible()
    go_to(page, "Result")
    assert len(pictures(downloaded(page, "Download the video", tmp_path))) == 6
