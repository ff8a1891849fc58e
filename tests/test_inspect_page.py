"""Drives the inspection report in headless Chromium."""

import io

import numpy as np
import pytest
from browsing import MARKUP, Page, open_browser, set_screen, wait_until
from inspections import COLORS, ColorSegmenter, paint_tracks, write_register, write_survey
from PIL import Image
from selenium.webdriver import ActionChains, Keys

from railpath.applications.inspection import api


@pytest.fixture
def page():
    with open_browser() as browser:
        set_screen(browser, 1100, 760)
        yield Page(browser)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """A report with a new object and a vehicle, in a directory that was moved."""
    directory = tmp_path_factory.mktemp("report")
    current = paint_tracks([("obstruction", 120, -0.6, 2, 2), ("vehicle", 40, 4.5, 20, 3)])
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(api, "ObstructionSegmenter", ColorSegmenter)
        inspection = api.inspect_tracks(
            write_register(directory / "map.geojson", line_name=MARKUP),
            write_survey(directory / "current.tif", current),
            before=write_survey(directory / "before.tif", paint_tracks(), 1 + 2j),
        )
    inspection.save(directory / "first")
    return (directory / "first").rename(directory / "moved #1 ü")


def open_report(page, report, fragment=""):
    page.browser.get("about:blank")
    page.browser.get((report / "index.html").as_uri() + fragment)
    wait_until(page.browser, "document.querySelector('#strips img')")


def measure_color_fraction(page, selector, color):
    """Returns the fraction of an element's pixels on the screen that have `color`."""
    wait_until(page.browser, "[...document.images].every((image) => image.naturalWidth)")
    image = np.asarray(Image.open(io.BytesIO(page.find_element(selector).screenshot_as_png)).convert("RGB"))
    return (abs(image.astype(int) - color).max(axis=2) < 25).mean()


def test_selected_finding_is_outlined_on_its_strips_before_and_after(page, report):
    open_report(page, report)
    assert page.get_texts(".row b") == ["Obstruction", "Changed", "Vehicle"]
    assert page.find_element("#caption b").text == "Obstruction at km 12.120"
    assert measure_color_fraction(page, ".current .box[aria-current=true]", COLORS["obstruction"]) > 0.2
    assert measure_color_fraction(page, ".before .box[aria-current=true]", COLORS["obstruction"]) == 0
    ActionChains(page.browser).send_keys(Keys.DOWN, Keys.DOWN).perform()
    assert page.browser.current_url.endswith("#finding=3")
    assert measure_color_fraction(page, ".current .box[aria-current=true]", COLORS["vehicle"]) > 0.5


def test_overview_click_selects_and_filters_hide(page, report):
    open_report(page, report)
    overview = page.find_element("#overview")
    image = np.asarray(Image.open(io.BytesIO(overview.screenshot_as_png)).convert("RGB"))
    rows, columns = np.nonzero((image == (0x1C, 0x6F, 0xD6)).all(axis=2))
    offset = (columns.mean() - image.shape[1] / 2, rows.mean() - image.shape[0] / 2)
    assert offset[0] < 0
    ActionChains(page.browser).move_to_element_with_offset(overview, *offset).click().perform()
    assert page.get_texts(".row[aria-current=true] b") == ["Vehicle"]
    page.find_element("#kinds [name=changed]").click()
    assert page.get_texts(".row b") == ["Obstruction", "Vehicle"]


def test_line_names_stay_text_and_unknown_links_show_a_message(page, report):
    open_report(page, report, "#finding=9")
    assert page.find_element("#caption").text.startswith(f"This report has no finding 9.{MARKUP}")
    assert all(text.startswith(MARKUP) for text in page.get_texts(".row small"))
    assert page.browser.title == "map.geojson · railpath inspect"


@pytest.mark.parametrize(("width", "height"), [(1024, 768), (768, 1024)])
def test_report_fits_the_screen(page, report, width, height):
    set_screen(page.browser, width, height, touch=True)
    open_report(page, report)
    script = "const root = document.documentElement; return [root.scrollWidth, root.scrollHeight]"
    assert page.browser.execute_script(script) == [width, height]
