"""Headless Chromium and Firefox behind one small interface, for tests and benchmarks."""

import os
import shutil
import time

from selenium import webdriver
from selenium.common.exceptions import (
    ElementClickInterceptedException,
    NoSuchElementException,
    StaleElementReferenceException,
)
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

PROGRAMS = {"chromium": ("chromium", "chromedriver"), "firefox": ("firefox-esr", "geckodriver")}
LAPTOP, PHONE = (1366, 768), (390, 780)
PATIENCE = 30  # seconds, which leaves no time to compile kernels

QUIET_CHROMIUM = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
QUIET_FIREFOX = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "browser.safebrowsing.downloads.remote.enabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "browser.download.alwaysOpenPanel": False,
}
NOT_YET = (NoSuchElementException, StaleElementReferenceException, ElementClickInterceptedException)
WATCH = """
window.trouble = [];
addEventListener("error", (event) => trouble.push(event.message));
addEventListener("unhandledrejection", (event) => trouble.push(String(event.reason)));
addEventListener("securitypolicyviolation", (event) => trouble.push(event.blockedURI));
"""


def missing(name):
    """The programs that this browser needs, and that are not on the PATH."""
    return [program for program in PROGRAMS[name] if not shutil.which(program)]


def start(name, downloads):
    program, driver = map(shutil.which, PROGRAMS[name])
    if name == "firefox":
        options = webdriver.FirefoxOptions()
        options.add_argument("--headless")
        saving = {"browser.download.folderList": 2, "browser.download.dir": str(downloads)}
        for key, value in (QUIET_FIREFOX | saving).items():
            options.set_preference(key, value)
        launch, service = webdriver.Firefox, webdriver.FirefoxService(driver)
    else:
        options = webdriver.ChromeOptions()
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0
        for argument in QUIET_CHROMIUM + ["--no-sandbox"] * is_root:
            options.add_argument(argument)
        options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
        launch, service = webdriver.Chrome, webdriver.ChromeService(driver)
    options.binary_location, options.enable_bidi = program, True
    options.unhandled_prompt_behavior = "accept"
    return Page(launch(options, service), downloads)


def until(attempt, describe=lambda: "", seconds=PATIENCE):
    """The first result that is true."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            if result := attempt():
                return result
        except NOT_YET:
            pass
        time.sleep(0.05)
    raise AssertionError(f"waited in vain for {describe()}")


def card(name):
    return f'.card[aria-label="{name}"]'


def state(name, label):
    return f'{card(name)} .state[title="{label}"]'


class Page:
    """Places are CSS selectors. Every call waits for its place."""

    def __init__(self, driver, downloads):
        self.driver, self.downloads = driver, downloads
        self.run = driver.execute_script
        driver.script.pin(f"() => {{ {WATCH} }}")

    def visit(self, address, size=LAPTOP):
        self.driver.get("about:blank")
        viewport = dict(zip(("width", "height"), size))
        window = self.driver.current_window_handle
        self.driver.browsing_context.set_viewport(context=window, viewport=viewport)
        self.driver.get(address)
        self.find("h1")
        self.settle()

    def settle(self):
        until(lambda: not self.count("#busy, .waiting"), lambda: "the page to settle")

    def count(self, place):
        return self.run("return document.querySelectorAll(arguments[0]).length", place)

    def text(self, place):
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return " ".join(" ".join(self.run(script, place)).split())

    def shows(self, place, words):
        until(lambda: words in self.text(place), lambda: f"{words!r} in {self.text(place)!r}")

    def find(self, place):
        return until(lambda: self.driver.find_element(By.CSS_SELECTOR, place), lambda: place)

    def click(self, place):
        until(lambda: self.find(place).click() or True, lambda: f"a click on {place}")

    def press(self, label):
        """The button whose text begins so."""
        path = f'//button[starts-with(normalize-space(), "{label}") and not(@disabled)]'
        until(lambda: self.driver.find_element(By.XPATH, path).click() or True, lambda: label)

    def type(self, place, keys):
        """In place of what the box holds."""
        box = self.find(place)
        self.run("arguments[0].focus(); arguments[0].select()", box)
        self.keys(keys)

    def keys(self, keys):
        """A newline is the key Enter."""
        keys = keys.replace("\n", webdriver.Keys.RETURN)
        webdriver.ActionChains(self.driver).send_keys(keys).perform()

    def choose(self, label, option):
        place = f'select[aria-label="{label}"]'
        until(
            lambda: Select(self.find(place)).select_by_visible_text(option) or True, lambda: option
        )
        self.settle()

    def box(self, place):
        return self.run("return arguments[0].getBoundingClientRect().toJSON()", self.find(place))

    def middle(self, place):
        box = self.box(place)
        return round(box["x"] + box["width"] / 2), round(box["y"] + box["height"] / 2)

    def stroke(self, kind, *paths):
        """A "mouse" or some fingers ("touch") go down, along their paths, and up, in step."""
        actions = ActionBuilder(self.driver)
        for number, (first, *later) in enumerate(paths):
            pointer = actions.add_pointer_input(kind, f"{kind} {number}")
            pointer.create_pointer_move(0, *first)
            pointer.create_pointer_down(button=0)
            for point in later:
                pointer.create_pointer_move(20, *point)
            pointer.create_pointer_up(button=0)
        actions.perform()

    def drop(self, path):
        self.find("header input[type=file]")
        script = """
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([arguments[1]], arguments[0]));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
        """
        self.run(script, path.name, path.read_text("utf-8"))

    def downloaded(self, pattern):
        def finished():
            return [path for path in self.downloads.glob(pattern) if path.stat().st_size]

        return until(finished, lambda: f"{pattern}; the page says {self.text('#notice')!r}")[0]
