"""Headless Chromium, for the pages' tests and benchmarks."""

import atexit
import os
import shutil
from contextlib import contextmanager
from functools import cache

import pytest
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

MARKUP = "<img src=x onerror=document.title='run'>&amp;"
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


def find_executables():
    """The browser and its driver, each None if it is not on the PATH. Selenium would otherwise download them."""
    browsers = map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])
    return next(filter(None, browsers), None), shutil.which("chromedriver")


def start_browser():
    options = webdriver.ChromeOptions()
    options.binary_location, driver = find_executables()
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in FLAGS + ["--no-sandbox"] * is_root:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


def set_screen(browser, width, height, theme="light", touch=False):
    screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": touch}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    browser.execute_cdp_cmd("Emulation.setTouchEmulationEnabled", {"enabled": touch})
    color_scheme = {"name": "prefers-color-scheme", "value": theme}
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [color_scheme]})


def wait_until(browser, condition):
    """Waits until the JavaScript expression `condition` is true."""
    WebDriverWait(browser, 60, 0.02).until(lambda _: browser.execute_script(f"return {condition}"), condition)


def wait_until_displayed(browser, index):
    wait_until(browser, f"document.getElementById('stage').dataset.shown === '{index}'")


@cache
def get_shared_browser():
    browser = start_browser()
    atexit.register(browser.quit)
    return browser


@contextmanager
def open_browser():
    """Yields the browser that all tests share, and fails if the page logged a script error."""
    if not all(find_executables()):
        pytest.skip("pages are not tested: chromium and chromedriver are not both on the PATH")
    browser = get_shared_browser()
    set_screen(browser, 960, 560)
    browser.get_log("browser")
    yield browser
    entries = [entry for entry in browser.get_log("browser") if entry["source"] != "network"]
    assert [entry["message"] for entry in entries if entry["level"] == "SEVERE"] == []


class Page:
    def __init__(self, browser):
        self.browser = browser

    def find_element(self, selector):
        return self.browser.find_element("css selector", selector)

    def get_texts(self, selector):
        return [element.text for element in self.browser.find_elements("css selector", selector)]
