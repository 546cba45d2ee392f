"""The workbench's page.

A click on a state of pigs, which has 441 variables, timed in the page from the click to the end of
the frame that shows its answer. The findings add up. Each figure is the median and the worst of 20
clicks, in a headless browser at 1366 by 768 pixels, with no graphics card.
"""

import statistics
import tempfile

from benchmarks import browsers
from benchmarks.harness import Figure, data
from benchmarks.workloads.server import serving

CLICKS = 20
TIMED_CLICK = """
const done = arguments[0];
const view = document.getElementById("view").getBoundingClientRect();
const isOpen = (row) => !["0%", "100%"].includes(row.querySelector(".figure").textContent);
const distance = (card) => {
  const { x, y } = card.getBoundingClientRect();
  return Math.hypot(x - view.x - view.width / 2, y - view.y - view.height / 2);
};
const cards = [...document.querySelectorAll(".card")].sort((a, b) => distance(a) - distance(b));
const row = cards.flatMap((card) => [...card.querySelectorAll(".state")]).find(isOpen);
const start = performance.now();
const painted = () => done([performance.now() - start, row.textContent]);
new MutationObserver((_, observer) => {
  observer.disconnect();
  requestAnimationFrame(() => setTimeout(painted));
}).observe(row, { attributeFilter: ["aria-pressed"] });
row.click();
"""


def clicks(name, port):
    with tempfile.TemporaryDirectory() as folder:
        page = browsers.start(name, folder)
        try:
            page.visit(f"http://127.0.0.1:{port}/")
            for _ in range(CLICKS):
                milliseconds, shown = page.driver.execute_async_script(TIMED_CLICK)
                assert "100%" in shown
                yield milliseconds
        finally:
            page.driver.quit()


def run(only):
    with serving("-m", "beliefnet", "serve", data("networks/pigs.bif.gz"), "--port", "0") as port:
        for name in browsers.PROGRAMS:
            if browsers.missing(name) or (only and only != name):
                continue
            times = list(clicks(name, port))
            median = statistics.median(times)
            figure = f"{median:.0f} ms; at worst {max(times):.0f}"
            yield Figure(f"a click to its answer, {name}", figure, "100 ms", median <= 100)
