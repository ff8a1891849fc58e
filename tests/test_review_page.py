"""Drives the review page in headless Chromium, and checks screenshots."""

import hashlib
import io
import json
import random
import shutil
from dataclasses import replace
from itertools import accumulate

import numpy as np
import pytest
from browsing import (
    MARKUP,
    Page,
    open_browser,
    set_screen,
    wait_until,
    wait_until_displayed,
)
from PIL import Image
from reviews import (
    HEIGHT,
    WIDTH,
    create_numbered_image,
    create_numbered_scene,
    decode_frame_number,
    get_route_x,
    write_ride,
)
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

from railpath import Scene, Switch, read_labels
from railpath.applications.review.footage_search import FootageSearch
from railpath.applications.review.marks import export_marked_frames
from railpath.applications.review.page import write_review
from railpath.io.formats import records
from railpath.structures.obstacle import Clearance, Obstacle

CONSTANT_TIMES = [number / 25 for number in range(60)]
VARIABLE_TIMES = list(accumulate(random.Random(1).choices([0.01, 0.02, 0.04, 0.3], [4, 4, 4, 1], k=59), initial=0))
B_FRAMES = {"g": "25", "bf": "3", "b_strategy": "0"}
RECORD_FRAMES_SCRIPT = """
window.presentedFrames = [];
const video = document.querySelector("video");
const onFrame = (_, { mediaTime }) => {
  presentedFrames.push([mediaTime, document.getElementById("stage").dataset.shown]);
  video.requestVideoFrameCallback(onFrame);
};
video.requestVideoFrameCallback(onFrame);
"""
FIND_TRUNCATED_SCRIPT = """
const hasName = (element) => element.textContent.includes(arguments[0]);
const elements = [...document.querySelectorAll("#app *")].filter(hasName);
return elements.filter((element) => element.scrollWidth > element.clientWidth + 1).map((element) => element.outerHTML);
"""


class ReviewPage(Page):
    def open_url(self, directory, fragment="", index=0):
        self.browser.get("about:blank")
        self.browser.get((directory / "index.html").as_uri() + fragment)
        wait_until_displayed(self.browser, index)

    def press_keys(self, *keys, index=None):
        ActionChains(self.browser).send_keys(*keys).perform()
        if index is not None:
            wait_until_displayed(self.browser, index)

    def capture_stage(self):
        """The footage as it is on the screen, without the bars beside it."""
        stage = np.asarray(Image.open(io.BytesIO(self.find_element("#stage").screenshot_as_png)).convert("RGB")).astype(
            int
        )
        scale = min(stage.shape[0] / HEIGHT, stage.shape[1] / WIDTH)
        top = round((stage.shape[0] - HEIGHT * scale) / 2)
        left = round((stage.shape[1] - WIDTH * scale) / 2)
        return stage[top : top + round(HEIGHT * scale), left : left + round(WIDTH * scale)]

    def read_synchronized_frame(self):
        """The number of the frame on the screen, once the route over it is found to be its own."""
        image = self.capture_stage()
        columns = np.flatnonzero(find_rail_pixels(image).any(axis=0))
        center = (columns[0] + columns[-1] + 1) / 2 * WIDTH / image.shape[1] - 0.5
        assert center == pytest.approx(get_route_x(decode_frame_number(image)), abs=1)
        return decode_frame_number(image)


def find_rail_pixels(image):
    return (image[..., 1] > 200) & (image[..., 0] < 40)


@pytest.fixture
def page():
    with open_browser() as browser:
        yield ReviewPage(browser)


@pytest.fixture(scope="module")
def event_page(tmp_path_factory):
    """A page with a switch, a warning, an uncertain interval and metres, in a directory that was moved."""

    def modify_scene(scene):
        route = scene.paths[0]
        route.ground_m = np.linspace((5, 0, 0), (60, 20 * (scene.frame > 10), 0), 12)
        if scene.frame == 1:
            route.seen = np.arange(12) < 6
        if 20 <= scene.frame < 40:
            scene.switches = [Switch(route.center[4], [0], set="left")]
        if 110 <= scene.frame < 120:
            scene.obstacles = [Obstacle(np.array([10.0, 70, 30, 100]), [Clearance("fouls", 0, 20)], label=MARKUP)]
            scene.warning = "stop"
        route.score = 0.4 if 150 <= scene.frame < 170 else 1.0

    directory = tmp_path_factory.mktemp("event_page")
    write_ride(directory, [number / 25 for number in range(190)], modify_scene=modify_scene)
    write_review(directory / "ride.jsonl", directory / "first")
    return (directory / "first").rename(directory / "moved #1 ü")


@pytest.mark.parametrize(
    ("times", "options"),
    [
        (VARIABLE_TIMES, {"encoding": B_FRAMES}),
        (VARIABLE_TIMES, {"encoding": B_FRAMES, "name": "ride.mkv", "excerpt": slice(31, 55, 3)}),
        (
            CONSTANT_TIMES,
            {"encoding": B_FRAMES | {"x264-params": "open-gop=1"}, "name": "ride.ts", "excerpt": slice(22, None)},
        ),
        (CONSTANT_TIMES, {"name": "ride.webm", "codec": "libvpx-vp9"}),
        (CONSTANT_TIMES, {"name": "ride.avi", "codec": "mpeg4", "excerpt": slice(5, None, 2)}),
    ],
    ids=["variable rate", "excerpt", "open groups", "vp9", "re-encoded"],
)
def test_the_overlay_is_on_its_frame_after_any_seek(page, tmp_path, times, options):
    write_review(write_ride(tmp_path, times, **options), tmp_path / "out")
    frames = list(range(len(times)))[options.get("excerpt", slice(None))]
    page.open_url(tmp_path / "out")
    assert page.read_synchronized_frame() == frames[0]
    for number, frame in enumerate([frames[-1], *random.Random(0).sample(frames[:-1], min(len(frames) - 1, 12))]):
        page.browser.execute_script(f"location.hash = 'frame={frame}'")
        wait_until_displayed(page.browser, frames.index(frame))
        # Screenshots are slow.
        if number < 2:
            assert page.read_synchronized_frame() == frame


def test_the_overlay_stays_in_sync_during_playback(page, event_page):
    page.open_url(event_page)
    page.browser.execute_script(RECORD_FRAMES_SCRIPT)
    page.press_keys(" ")
    wait_until(page.browser, "presentedFrames.filter(([time, shown]) => time && shown).length > 3")
    pairs = [
        (round(time * 25), int(shown)) for time, shown in page.browser.execute_script("return presentedFrames") if shown
    ]
    assert all(presented == drawn for presented, drawn in pairs), pairs
    page.find_element("#next").click()
    wait_until(page.browser, "location.hash === '#frame=' + document.getElementById('stage').dataset.shown")
    assert page.find_element("#frame").text == f"frame {page.read_synchronized_frame()}"
    assert page.find_element("#play").get_attribute("aria-pressed") == "false"


def test_between_records_the_last_is_dimmed_and_then_removed(page, tmp_path):
    write_review(write_ride(tmp_path, CONSTANT_TIMES, excerpt=slice(None, None, 25)), tmp_path / "out")
    page.open_url(tmp_path / "out")
    page.browser.execute_script("document.querySelector('video').currentTime = 0.21")
    wait_until(page.browser, "getComputedStyle(document.getElementById('overlay')).opacity < 1")
    assert page.get_texts("#facts span") == ["1 route · score 0.95"]
    page.browser.execute_script("document.querySelector('video').currentTime = 0.81")
    wait_until(page.browser, "!document.getElementById('facts').textContent")
    page.press_keys(Keys.RIGHT, index=1)
    assert page.read_synchronized_frame() == 25


def test_keys_and_clicks_select_events_and_update_the_url(page, event_page):
    page.open_url(event_page)
    page.press_keys(Keys.RIGHT * 3, Keys.LEFT, index=2)
    page.press_keys(Keys.DOWN, index=20)
    assert page.get_texts(".row[aria-current=true] b") == ["Switch, set left"]
    page.find_element("#kinds [name=jumpy]").click()
    assert page.get_texts(".row b") == ["Switch, set left", "Stop", "Doubtful"]
    page.find_element(".row:nth-child(2)").click()
    wait_until_displayed(page.browser, 110)
    assert page.get_texts("#facts .stop") == [f"Stop: {MARKUP} at 20 m"]
    page.press_keys(Keys.DOWN, Keys.RIGHT, index=151)
    wait_until(page.browser, "location.hash === '#frame=151'")
    page.open_url(event_page, "#frame=151", 151)
    assert page.read_synchronized_frame() == 151
    timeline = page.find_element("#timeline")
    lane = 20 - timeline.size["height"] // 2
    x = 90 + (timeline.size["width"] - 104) * 20 / 190 - timeline.size["width"] / 2
    ActionChains(page.browser).move_to_element_with_offset(timeline, x + 5, lane).click().perform()
    wait_until_displayed(page.browser, 20)
    page.open_url(event_page, "#t=2", 50)


def test_inferred_stretches_are_dashed_and_layers_turn_off(page, event_page):
    page.open_url(event_page, "#frame=1", 1)
    rows = find_rail_pixels(page.capture_stage()).any(axis=1)
    far, near = np.array_split(rows[rows.argmax() : -rows[::-1].argmax()], 2)
    assert near[len(near) // 4 :].all()
    assert 0.3 < far.mean() < 0.7
    page.find_element("#layers [name=paths]").click()
    assert not find_rail_pixels(page.capture_stage()).any()
    page.press_keys("o", "o")
    assert find_rail_pixels(page.capture_stage()).any()


def test_plan_view_shows_a_route_to_the_left(page, event_page):
    def measure_route_offset():
        plan = np.asarray(Image.open(io.BytesIO(page.find_element("#plan").screenshot_as_png)).convert("RGB")).astype(
            int
        )
        return np.nonzero(plan[..., 1] - plan[..., 0] > 80)[1].mean() - plan.shape[1] / 2

    page.open_url(event_page)
    assert measure_route_offset() == pytest.approx(0, abs=1.5)
    page.open_url(event_page, "#frame=15", 15)
    assert measure_route_offset() < -5


def test_marks_survive_a_reload_and_become_labels(page, event_page, tmp_path):
    page.open_url(event_page, "#frame=7", 7)
    page.press_keys("m", Keys.RIGHT, "m", Keys.RIGHT, "m", "m")
    page.find_element("#labels-tab").click()
    page.find_element(".card .star").click()
    page.open_url(event_page)
    page.find_element("#labels-tab").click()
    assert page.find_element("#mark-count").text == "3"
    page.browser.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)})
    page.find_element("#save-marks").click()
    wait_until_downloaded(page.browser, tmp_path / "marks.json")
    frames = [mark["frame"] for mark in json.loads((tmp_path / "marks.json").read_text())["marks"]]
    assert frames[:2] == [7, 8]
    search = FootageSearch(event_page.parent / "ride.jsonl")
    export_marked_frames(search, tmp_path / "marks.json", tmp_path / "labels", overwrite=False)
    assert sorted(scene.frame for scene in read_labels(tmp_path / "labels").scenes) == frames


def wait_until_downloaded(browser, file):
    WebDriverWait(browser, 60, 0.02).until(lambda _: file.exists() and file.stat().st_size)


def test_labels_stay_text(page, event_page):
    page.open_url(event_page)
    assert any(MARKUP in text for text in page.get_texts(".row small"))
    assert page.browser.title == "ride.mp4 · railpath review"


def test_stills_and_videos_play_in_sequence_and_names_stay_text(page, tmp_path):
    write_ride(tmp_path, CONSTANT_TIMES[:5])
    Image.fromarray(create_numbered_image(9)).save(tmp_path / "a#&%.png")
    still = create_numbered_scene(9, None, "a#&%.png")
    still.frame = 0
    scenes = [still, *records.read(tmp_path / "ride.jsonl"), create_numbered_scene(0, None, MARKUP)]
    records.write(scenes, tmp_path / "all.jsonl")
    write_review(tmp_path / "all.jsonl", tmp_path / "out")
    page.open_url(tmp_path / "out", "#source=ride.mp4&frame=2", 3)
    assert page.read_synchronized_frame() == 2
    page.press_keys(Keys.HOME, index=0)
    assert page.read_synchronized_frame() == 9
    assert not page.find_element("#plan-view").is_displayed()
    page.press_keys(" ", index=6)
    assert page.find_element("#notice").text.startswith(f"{MARKUP} was missing")
    assert page.find_element("#frame").text == MARKUP


def test_an_incomplete_copy_shows_a_message(page, event_page, tmp_path):
    copy = shutil.copytree(event_page, tmp_path / "copy")
    shutil.rmtree(copy / "review-files/footage")
    page.open_url(copy)
    assert "review-files/footage/0.mp4 is missing" in page.find_element("#notice").text
    shutil.rmtree(copy / "review-files")
    page.browser.refresh()
    wait_until(page.browser, "document.body.innerText.includes('Copy the whole directory')")


@pytest.mark.parametrize(("width", "height", "theme"), [(1280, 720, "dark"), (768, 1024, "light"), (1024, 768, "dark")])
def test_the_page_fits_the_screen_and_follows_its_theme(page, event_page, width, height, theme):
    set_screen(page.browser, width, height, theme, touch=width < 1280)
    page.open_url(event_page)
    screen = Image.open(io.BytesIO(page.browser.get_screenshot_as_png())).convert("L")
    assert (screen.getpixel((2, 2)) < 128) == (theme == "dark")
    size = page.browser.execute_script(
        "const all = document.documentElement; return [all.scrollWidth, all.scrollHeight]"
    )
    assert size == [width, height]
    panel = page.find_element("main")
    assert panel.get_property("scrollHeight") == panel.get_property("clientHeight")
    assert page.read_synchronized_frame() == 0


def write_still_page(directory, scenes):
    """Writes an image for each scene's source, and the page. Returns the page's directory."""
    for number, scene in enumerate(scenes):
        (directory / scene.source).parent.mkdir(parents=True, exist_ok=True)
        if not (directory / scene.source).exists():
            Image.fromarray(create_numbered_image(number)).save(directory / scene.source)
    records.write(scenes, directory / "r.jsonl")
    write_review(directory / "r.jsonl", directory / "out", overwrite=True)
    return directory / "out"


def create_still_scene(number, source, **record):
    return Scene.from_dict(create_numbered_scene(number, None, source).to_dict() | {"frame": 0} | record)


def find_color(image, color):
    return abs(image - color).max(axis=2) < 12


def test_marks_survive_a_change_of_the_image_set(page, tmp_path):
    scenes = [create_still_scene(0, f"{tmp_path.name}/{name}.png") for name in ("a", "kept")]
    page.open_url(write_still_page(tmp_path, scenes), "#source=kept.png", 1)
    page.press_keys("m")
    page.open_url(write_still_page(tmp_path, [create_still_scene(0, "other/kept.png"), *scenes]))
    page.find_element("#labels-tab").click()
    assert page.get_texts("#marks button") == [f"{tmp_path.name}/kept.png"]


def test_marks_and_links_of_version_0_5_0_still_open(page, tmp_path):
    names = ["x/old-1.png", "y/old-ü.png"]
    directory = write_still_page(tmp_path, [create_still_scene(0, name) for name in names])
    sizes = [(tmp_path / name).stat().st_size for name in names]
    key = f"railpath marks {hashlib.sha256(ascii([*names, *sizes]).encode()).hexdigest()[:16]}"
    page.open_url(directory)
    page.browser.execute_script("localStorage.setItem(...arguments)", key, json.dumps([json.dumps([names[1], 0])]))
    page.open_url(directory, f"#source={names[1]}&frame=0", 1)
    assert page.find_element("#mark").get_attribute("aria-pressed") == "true"
    page.press_keys("m")
    page.open_url(directory, f"#source={names[1]}&frame=0", 1)
    assert page.find_element("#mark").get_attribute("aria-pressed") == "false"


def test_set_route_is_named_and_can_be_shown_alone(page, tmp_path):
    scene = create_still_scene(10, "a.png")
    scene.paths.append(replace(create_still_scene(40, "a.png").paths[0], set=True))
    page.open_url(write_still_page(tmp_path, [scene, replace(scene, source="b.png", paths=scene.paths[:1] * 2)]))
    assert "Set route" in page.get_texts("#facts span")
    assert page.find_element("#facts .swatch").value_of_css_property("background-color") == "rgba(255, 145, 0, 1)"
    assert find_rail_pixels(page.capture_stage()).any()
    page.find_element("#set-route-only").click()
    image = page.capture_stage()
    assert not find_rail_pixels(image).any()
    assert find_color(image[len(image) // 2 :], (255, 145, 0)).any()
    page.press_keys(Keys.RIGHT, index=1)
    assert "No route is known to be set" in page.get_texts("#facts span")


def test_clear_tag_does_not_cover_the_fouling_tag(page, tmp_path):
    box = np.array([150.0, 90, 170, 120])
    fouling = Obstacle(box, [Clearance("fouls", 0, 20)], label="person")
    clear = Obstacle(box + 1, [Clearance("clear", 3, 20)], label="a long label")
    scenes = [
        replace(create_still_scene(0, f"{index}.png"), obstacles=obstacles)
        for index, obstacles in enumerate([[fouling], [fouling, clear]])
    ]
    page.open_url(write_still_page(tmp_path, scenes))
    expected = find_color(page.capture_stage(), (255, 64, 64))
    page.press_keys(Keys.RIGHT, index=1)
    image = page.capture_stage()
    assert expected.sum() > 1000
    assert find_color(image, (255, 64, 64))[expected].mean() > 0.98
    assert find_color(image, (90, 220, 90)).sum() > 1000


def test_warning_levels_have_distinct_colors_and_causes(page, tmp_path):
    scenes = [
        create_still_scene(0, "a.png", warning="stop"),
        create_still_scene(0, "b.png", warning="caution", clear_m=40.0, stopping_m=85.0),
        create_still_scene(0, "c.png", warning="unknown", camera_state="frozen"),
        create_still_scene(0, "d.png", warning="none"),
    ]
    page.open_url(write_still_page(tmp_path, scenes), "#source=b.png", 1)
    assert page.get_texts(".row b") == ["Stop", "Caution"]
    assert page.get_texts("#facts .caution") == ["Caution: clear for 40 m, but stopping takes 85 m"]
    timeline = Image.open(io.BytesIO(page.find_element("#timeline").screenshot_as_png)).convert("RGB")
    colors = [timeline.getpixel((90 + (timeline.width - 104) * (index + 0.25) / 4, 42)) for index in range(4)]
    assert len(set(colors)) == 4
    page.press_keys(Keys.RIGHT, index=2)
    assert page.get_texts("#facts .unknown") == ["Not known to be clear: camera frozen"]


def test_route_is_filled_only_up_to_clear_row(page, tmp_path):
    scene = create_still_scene(30, "a.png", warning="none", clear_m=42.4, clear_row=110.0, speed_m_s=10.0)
    page.open_url(write_still_page(tmp_path, [scene]))
    assert {"Clear for 42 m", "36 km/h"} <= set(page.get_texts("#facts span"))
    image = page.capture_stage()
    column = image[:, round(get_route_x(30) * image.shape[1] / WIDTH)]
    filled_rows = np.flatnonzero(column[:, 1] - column[:, 0] > 30) * HEIGHT / len(image)
    assert (filled_rows.min(), filled_rows.max()) == pytest.approx((111, 150), abs=2)


def test_long_names_are_not_truncated(page, tmp_path):
    names = [f"2026-05-12_inspection_of_the_northern_approach_camera_front_left_{index:04}.png" for index in range(2)]
    set_screen(page.browser, 1024, 768)
    page.open_url(write_still_page(tmp_path, [create_still_scene(0, name, paths=[]) for name in names]))
    page.press_keys("m")
    for tab, selector in [("#events-tab", ".row"), ("#labels-tab", ".card"), ("#labels-tab", "#marks")]:
        page.find_element(tab).click()
        assert names[0] in page.find_element(selector).text
        assert page.browser.execute_script(FIND_TRUNCATED_SCRIPT, names[0]) == []


@pytest.mark.parametrize(
    ("fragment", "index", "message"),
    [("#source=gone.mp4", 0, "gone.mp4, which is not in"), ("#frame=900", 189, "frame 900"), ("#t=60", 189, "60 s")],
)
def test_unresolved_link_shows_a_message(page, event_page, fragment, index, message):
    page.open_url(event_page, fragment, index)
    assert message in page.find_element("#notice").text
    page.press_keys(Keys.LEFT if index else Keys.RIGHT, index=abs(index - 1))
    assert not page.find_element("#notice").is_displayed()


def test_speed_box_keeps_the_keys_only_if_tabbed_to(page, event_page):
    page.open_url(event_page)
    speed = Select(page.find_element("#speed"))
    page.find_element("#speed").click()
    page.press_keys(Keys.DOWN, Keys.ENTER)
    page.press_keys(Keys.RIGHT, index=1)
    page.press_keys(" ")
    assert page.find_element("#play").get_attribute("aria-pressed") == "true"
    assert speed.first_selected_option.text == "2×"
    page.browser.execute_script("document.getElementById('next-event').focus()")
    page.press_keys(Keys.TAB, Keys.DOWN)
    assert speed.first_selected_option.text == "4×"
