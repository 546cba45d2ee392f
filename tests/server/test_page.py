"""The page, in headless Chromium and Firefox. Each browser is started once."""

import threading
from dataclasses import replace
from itertools import product

import httpx
import numpy as np
import pytest
from fastapi.testclient import TestClient
from mixed_examples import body
from selenium.webdriver import Keys

import beliefnet as bn
from beliefnet.core import progress
from beliefnet.server import cases, create_app, tables
from beliefnet.server.changes import Recipe
from beliefnet.server.jobs import noting
from beliefnet.server.service import Service
from beliefnet.server.session import Session
from beliefnet.server.workbench import create_workbench
from benchmarks import browsers
from benchmarks.browsers import PHONE, card, state, until

pytestmark = pytest.mark.slow

SMALLEST_TEXT = """
const sizes = [...document.querySelectorAll(arguments[0])].map((element) => {
  const frame = element.closest("svg, .card");
  const ownWidth = frame.offsetWidth ?? frame.viewBox.baseVal.width;
  const scale = frame.getBoundingClientRect().width / ownWidth;
  return parseFloat(getComputedStyle(element).fontSize) * scale;
});
return sizes.length && Math.min(...sizes);
"""
ASKS_FIRST = 'return !dispatchEvent(new Event("beforeunload", { cancelable: true }))'


@pytest.fixture(scope="module")
def calls():
    return bn.examples.burglary().sample(150, given={"JohnCalls": "yes"}).drop("JohnCalls")


@pytest.fixture(scope="module")
def warm(calls, wide, tmp_path_factory):
    """Compiles the kernels that the page will reach, so that no wait for it has to be long."""
    session, path = Session(1e6), tmp_path_factory.mktemp("warm") / "calls.csv"
    calls.write_csv(path)
    session.open(bn.Source(path), path.name)
    table = replace(session.step.table, recipe=Recipe(target="MaryCalls"))
    with noting():
        learned = table.validated(bn.learn(path, target="MaryCalls"), bn.learn)
    learned.predict_proba(calls, "MaryCalls")
    learned.query(interval=0.95)
    bn.examples.homes().write_csv(path)
    session.open(bn.Source(path), path.name)
    for net, given in (learned, {"Alarm": "yes"}), (wide, {"v1": "a"}), (body(), {"Height": 190}):
        client = TestClient(create_app(net), base_url="http://localhost/api")
        about = {"target": net.variables[-1], "given": given}
        for route, asked in ("case", {}), ("explain", about), ("questions", about):
            client.post(route, json=asked).raise_for_status()
    body().query(given={"Weight": 80})
    wide.query(method="belief-propagation")
    wide.recommend("age", {"v12": "a"})
    bn.learn(calls).recommend("Alarm", {"MaryCalls": "yes"})
    bn.InfluenceDiagram([bn.Decision("d", [0, 1]), bn.Utility("u", [0, 1], ["d"])]).solve()


@pytest.fixture(scope="module", params=list(browsers.PROGRAMS))
def browser(request, tmp_path_factory):
    if absent := browsers.missing(request.param):
        pytest.skip(f"{absent[0]} is not on the PATH")
    request.getfixturevalue("warm")
    page = browsers.start(request.param, tmp_path_factory.mktemp("downloads"))
    yield page
    page.driver.quit()


@pytest.fixture
def page(browser):
    yield browser
    assert browser.run("return window.trouble") == []
    assert browser.count("img[src=x]") == 0


@pytest.fixture
def workbench(run, tmp_path):
    return f"{run(create_workbench(Session(1e6), 'token', tmp_path)).address}token/"


@pytest.fixture(scope="module")
def wide():
    """Fifteen tangled variables. The last state of 63 has 91%, and one is a number in bins."""
    rng = np.random.default_rng(0)
    age = bn.Variable("age", ("young", "old"), edges=(40,))
    nodes = [
        bn.Table("country", [f"c{i}" for i in range(63)], [*[0.09 / 62] * 62, 0.91]),
        bn.Table("age", age, [0.5, 0.5]),
    ]
    for i in range(13):
        above = [nodes[p] for p in rng.choice(range(1, len(nodes)), min(i + 1, 3), replace=False)]
        table = rng.dirichlet([1] * 4, [len(node.states) for node in above])
        nodes.append(bn.Table(f"v{i}", list("abcd"), table, [node.name for node in above]))
    details = {"data": "people.csv", "target": "v12", "target_log_loss": 1.25}
    return bn.Network(nodes).with_report(bn.Report("counts", details=details))


def is_in_view(page, place):
    box, (width, height) = page.box(place), page.run("return [innerWidth, innerHeight]")
    return min(box["left"], box["top"], width - box["right"], height - box["bottom"]) >= 0


def test_from_a_dropped_file_to_a_downloaded_model(page, workbench, calls, tmp_path):
    calls.write_csv(tmp_path / "calls.csv")
    (tmp_path / "days.csv").write_text("day\n" + "01/02/2024\n03/04/2024\n" * 3)
    page.visit(workbench)
    page.drop(tmp_path / "days.csv")
    page.shows("#data .notice", "say which with “Order in dates”.")
    page.choose("Order in dates", "day, month")
    page.shows("#data h2", "6 rows")
    page.drop(tmp_path / "calls.csv")
    page.shows("#data h2", "150 rows, 4 columns")
    page.choose("Read Earthquake as", "left out")
    page.choose("Target", "MaryCalls")
    page.press("Learn")
    page.click(f"{card('MaryCalls')} .name")
    assert page.count(".card") == 3
    page.press("Intervals")
    page.shows("aside", "95% interval")
    page.press("Intervals")

    arc = httpx.get(f"{workbench}api/model", trust_env=False).json()["arcs"][0]
    page.press("Edit")
    page.click(f"{card(arc[1])} .grip")
    page.click(f'[aria-label="Remove {arc[0]}"]')
    page.shows("#pending", "1 change")
    page.press("Learn, keeping")
    until(lambda: not page.count(f'#job, #pending, [aria-label="Remove {arc[0]}"]'))
    page.press("Undo")
    page.find("#pending")
    page.press("Redo")
    until(lambda: not page.count("#pending"))
    page.settle()
    page.choose("Add a parent", arc[0])
    page.shows("aside .required", " → ".join(arc))
    assert page.run(ASKS_FIRST)

    page.visit(workbench)
    page.press("Quality")
    page.shows("#quality", "Measured on 150 cases")
    page.press("Download")
    page.press("beliefnet")
    net = bn.load(page.downloaded("Predicting MaryCalls from calls.json"))
    assert set(net.variables) == {"Burglary", "Alarm", "MaryCalls"} and tuple(arc) not in net.arcs
    until(lambda: not page.run(ASKS_FIRST))
    page.press("Download")
    page.find(".predict input").send_keys(str(tmp_path / "calls.csv"))
    answers = bn.read_table(page.downloaded("calls predictions.csv"))
    expected = net.predict_proba(calls, "MaryCalls")["MaryCalls=yes"].to_list()
    assert answers["MaryCalls=yes"].to_list() == pytest.approx(expected)


def test_learning_shows_progress_and_is_cancelled(page, workbench, monkeypatch):
    def endless(*arguments, **options):
        with progress.task("thinking") as advance:
            until(advance)

    monkeypatch.setattr(tables, "learn", endless)
    page.visit(workbench)
    page.press("try an example")
    page.press("Learn")
    page.shows("#job", "thinking")
    page.press("Cancel")
    until(lambda: not page.count("#job"))
    assert not page.count(".card, #notice")


def test_a_decision_is_built_from_nothing_and_solved(page, workbench):
    page.visit(workbench)
    for button, name in ("build a model", "Oil"), ("+ Decision", "Drill"), ("+ Utility", "Profit"):
        page.press(button)
        until(lambda: page.run("return document.activeElement.value?.endsWith(' 1')"))
        page.keys(f"{name}\n")
        page.shows("aside h2", name)
    page.click(f"{card('Drill')} .grip")
    page.press("Edit")
    page.shows("aside", "no and yes are equally good")
    page.press("Edit")
    page.click(f"{card('Profit')} .grip")
    onto = page.middle(card("Profit"))
    page.stroke("mouse", [page.middle(f"{card('Oil')} .handle"), onto])
    page.find('[aria-label="Remove Oil"]')
    page.choose("Add a parent", "Drill")
    page.type('[aria-label="Row 2, utility"]', "-70,00\n")
    page.shows("#notice", "Row 2 of Profit needs a number")
    page.type('[aria-label="Row 2, utility"]', "-70,000")
    page.type('[aria-label="Row 4, utility"]', "120000\n")
    page.shows(card("Profit"), "25,000")
    page.settle()
    page.press("Undo")  # Enter made one step, though the table also lost the focus
    until(lambda: "25,000" not in page.text(card("Profit")))
    page.press("Redo")
    page.shows(card("Profit"), "25,000")
    page.click(f"{card('Oil')} .grip")
    page.type('[aria-label="Row 1, yes"]', "20")
    page.click(f"{card('Drill')} .grip")  # leaving a table applies it
    page.shows(state("Oil", "no"), "80.0%")
    page.click(f"{card('Oil')} .grip")
    page.type('[aria-label="Row 1, yes"]', "40")
    page.press("Edit")
    page.shows("#plan", "Expected utility 6000 ")
    page.shows("#plan", "Choose yes")
    page.shows("#plan", "Oil+42,000")


def test_a_rating_is_wanted_high_and_an_old_case_is_dropped(page, workbench, tmp_path):
    bn.examples.burglary().save(tmp_path / "old.json")
    (tmp_path / "stars.csv").write_text("dish,stars\n" + "soup,1\nsoup,5\npie,4\npie,4\n" * 50)
    page.visit(workbench)
    page.drop(tmp_path / "old.json")
    page.click(state("Alarm", "yes"))
    page.shows(state("Alarm", "yes"), "100%")
    page.drop(tmp_path / "stars.csv")
    page.press("Learn")
    page.click(f"{card('stars')} .name")
    assert not page.count("#notice")
    page.press("Choose")
    page.shows("#verdict", "For high stars, the best is dish = pie")  # only soup ever gets 5


def test_an_option_is_chosen_from_a_table(page, workbench, tmp_path):
    path = tmp_path / "stones.csv"
    rows = product(["open", "keyhole"], ["small", "large"], ["yes", "no"])
    counts = 81, 6, 192, 71, 234, 36, 55, 25
    lines = (f"{','.join(row)}\n" * count for row, count in zip(rows, counts))
    path.write_text("method,size,cured\n" + "".join(lines))
    page.visit(workbench)
    page.drop(path)
    page.press("Learn")
    page.click(f"{card('cured')} .name")
    page.press("Choose")
    page.choose("What to choose", "method")
    page.press("Learn again with method → cured")
    page.shows("#details", "For cured = yes, the best is method = open.")
    page.shows("#details", "open83.")  # adjusted for size, by hand: 83.25% against 77.89%
    page.shows("#details", "keyhole77.")
    page.type('[aria-label="Worth of the outcome"]', "1000\n")
    page.type('[aria-label="Cost of open"]', "80\n")
    page.shows("#verdict", "method = keyhole")

    page.press("Edit")
    page.click(f"{card('method')} .grip")
    page.press("Make it a decision")
    page.shows("body", "make the outcome that you want the column to predict, and learn again.")
    page.press("Data")
    page.choose("Target", "cured")
    page.press("Learn")
    page.click(f"{card('method')} .grip")
    page.press("Make it a decision")
    page.shows("#remark", "takes 'method' to be a cause of 'cured'")
    page.press("+ Utility")
    page.shows(".card.decision", "method")
    page.shows("aside h2", "Utility 1")


def test_a_randomised_option_is_not_said_to_lack_adjustment(page, run):
    pill = bn.Table("pill", ["no", "yes"], [0.5, 0.5])
    cured = bn.Table("cured", ["no", "yes"], [[0.6, 0.4], [0.3, 0.7]], ["pill"])
    page.visit(run(create_app(bn.Network([pill, cured]))).address)
    page.click(f"{card('cured')} .name")
    page.press("Choose")
    page.shows("#details", "If pill was assigned at random, it is also the effect of setting it.")


def test_weights_can_be_a_surveys(page, workbench, tmp_path):
    (tmp_path / "poll.csv").write_text("vote,weight\n" + "yes,3000\nno,1000\n" * 20)
    page.visit(workbench)
    page.drop(tmp_path / "poll.csv")
    page.choose("Read weight as", "row weights")
    page.choose("Row weights are", "a survey's")
    page.choose("Target", "vote")
    page.press("Learn")
    page.press("Quality")
    page.shows("#quality", "worth 32 cases")  # Kish: 80,000 squared over 200 million
    page.shows("#quality", "Counts of cases")


def test_messages_name_controls_and_not_python(page, url):
    worded = {
        'learn it with bins="auto" (--bins auto), which cuts': (
            "Learn it with “Cut numbers into bins”, which cuts."
        ),
        "it is too large; let it see less, as forgetting=True (--forgetting) does": (
            "It is too large."
        ),
        "it depends on that. Give `learn` tiers, or estimate it with `effect`": (
            "It depends on that."
        ),
        """if not, use Source(weighting="survey") or --weighting survey""": (
            "If not, use “Row weights are”."
        ),
        "unknown state 'x=1' of 'a'; did you mean 'x=2'?": (
            "Unknown state 'x=1' of 'a'; did you mean 'x=2'?"
        ),
    }
    page.visit(url)
    script = "return import('./wording.js').then(({ sentence }) => arguments[0].map(sentence))"
    assert page.run(script, list(worded)) == list(worded.values())


def test_a_tangled_model_is_readable_and_takes_typing(page, run, wide):
    page.visit(run(create_app(wide)).address)
    assert page.run(SMALLEST_TEXT, ".card .label") >= 11
    assert all(is_in_view(page, card(name)) for name in wide.variables)
    page.shows(card("country"), "c6291.0% 58 more8.4%")
    page.type(f"{card('age')} input", "55\n")
    page.shows(state("age", "old"), "100%")
    page.type("#search", "c30\nv3 = b\n")
    page.shows(".cases", "age = 55 country = c30 v3 = b")
    page.shows(state("country", "c30"), "100%")


def test_an_impossible_finding_is_refused_in_words(page, url, net):
    markup = net.states("<b>odd</b>")[0]
    page.visit(f"{url}/#JohnCalls=yes")
    page.click(state("<b>odd</b>", markup))
    page.settle()
    page.shows(".cases", markup)
    before = page.text(card("Burglary"))
    page.click(state("Earthquake", "yes"))
    page.shows("#notice", "“Earthquake = yes” was not entered")
    page.shows("#notice", f"together with “<b>odd</b> = {markup}”.")
    assert is_in_view(page, "#notice") and page.text(card("Burglary")) == before


def test_a_server_that_stops_and_comes_back_with_another_model(page, run, net):
    first = run(create_app(net))
    page.visit(first.address)
    first.stop()
    page.click(state("JohnCalls", "yes"))
    page.shows("#offline", "The server is not answering")
    changed = net.replace(bn.Table("Fire", ["no", "yes"], [0.25, 0.75]))
    second = run(create_app(changed), first.port)
    page.shows(state("Fire", "yes"), "75.0%")
    page.shows(state("Burglary", "yes"), "1.6%")
    assert not page.count("#offline")
    second.stop()
    run(create_app(net), first.port)  # unnoticed by the page
    page.click(state("MaryCalls", "yes"))
    page.shows(state("Burglary", "yes"), "28.4%")
    assert not page.count(card("Fire"))
    page.shows("#changes", "Burglary = yes0.1%28.4%")


@pytest.mark.filterwarnings("ignore::beliefnet.BeliefnetWarning")
def test_a_warning_stays_and_a_slow_answer_has_a_sign(page, run, wide, monkeypatch):
    monkeypatch.setattr("beliefnet.inference.exact.costs.MOST_TO_CONDITION", 0)
    page.visit(run(create_app(wide, memory=1000)).address)
    page.type("#search", "v4\n")
    page.shows("aside h2", "v4")
    page.shows("#approximate", "Approximate")

    answer, released = cases._answer, threading.Event()
    monkeypatch.setattr(cases, "_answer", lambda *asked: released.wait(60) and answer(*asked))
    page.keys(Keys.DOWN + Keys.ENTER)
    until(lambda: page.find("#busy").value_of_css_property("opacity") == "1")
    until(lambda: page.find("#view").value_of_css_property("opacity") == "0.3")
    released.set()
    page.shows(state("v4", "a"), "100%")
    assert not page.count("#busy")


def test_an_answer_does_not_wait_for_its_intervals(page, run, monkeypatch):
    net = bn.Network([bn.Table.from_counts("coin", ["heads", "tails"], [30, 10])])
    prepare, released = Service.prepare_intervals, threading.Event()

    def held(*arguments, **known):
        released.wait(60)
        prepare(*arguments, **known)

    monkeypatch.setattr(Service, "prepare_intervals", held)
    page.visit(f"{run(create_app(net)).address}#@coin")
    page.press("Intervals")
    page.shows("#busy", "intervals")
    assert page.find("main").get_attribute("aria-busy") == "false"
    released.set()
    low, high = net.query(interval=0.95).intervals["coin"]["heads"]
    page.shows("aside", f"heads{low:.1%} to {high:.1%}")


def test_links_and_back(page, url):
    page.visit(f"{url}/#Burglar=yes&JohnCalls=yes&@Burglary")
    page.shows("#notice", "did you mean 'Burglary'")
    assert page.driver.current_url == f"{url}/#JohnCalls=yes&@Burglary"
    page.click(state("MaryCalls", "yes"))
    page.shows(state("Burglary", "yes"), "28.4%")
    page.driver.back()
    page.shows(state("Burglary", "yes"), "1.6%")
    page.run("navigator.clipboard.writeText = async (text) => (window.copied = text)")
    page.press("Copy link")
    assert page.run("return window.copied") == f"{url}/#JohnCalls=yes&@Burglary"

    page.shows("#details", "The chance of Burglary = no is 98.4%")
    page.choose("State to explain", "yes")
    page.shows("#details", "is 1.6%. With nothing observed it is 0.1%")
    page.shows("#details", "JohnCalls = yes↑ up from 0.1%")
    assert not {"points", "slope", "bits"} & set(page.text("#details").split())


def test_numbers_two_cases_and_an_intervention(page, run):
    page.visit(f"{run(create_app(body())).address}#Height=190&@Height")
    page.press("Compare")
    page.press("Intervene")
    page.shows(".cases", "Height set to 190")
    page.shows(state("Sex", "m"), "m>99.9%50.0%")
    page.type(f"{card('Weight')} input", "heavy\n")
    page.shows("#notice", "takes a number")
    page.click(f"{card('Weight')} .name")
    page.shows(".quantiles", "87.25 Middle 90%")  # the median is midway between 83 and 91.5
    page.press("What if")
    page.choose("Variable to try", "Height")
    assert page.count(".chart .a circle") == page.count(".chart .b circle") > 9
    page.press("Effects")
    until(lambda: page.find("#details img").get_property("naturalWidth"))


def test_the_api_page_has_examples_that_can_be_sent(page, url):
    page.visit(f"{url}/docs")
    page.run("for (const form of document.forms) form.requestSubmit()")
    until(lambda: not page.count("output:empty"))
    answers = page.run("return [...document.querySelectorAll('output')].map((one) => one.value)")
    assert [answer[:3] for answer in answers] == ["200"] * page.count(".route:not(#information)")
    assert "Earthquake" in page.find("#query textarea").get_property("value")


def test_the_report_of_a_wide_table(page, wide, tmp_path):
    bn.draw(wide, given={"age": 55, "v1": ["a", "b"]}).save(tmp_path / "report.html")
    page.visit((tmp_path / "report.html").as_uri(), PHONE)
    assert page.text("h1") == "Predicting v12 from people.csv"
    page.shows("body", "Given that age is 55; v1 is a or b.")
    chance = max(wide.query("v12", {"age": 55, "v1": ["a", "b"]})["v12"].values())
    page.shows("p b", f"with a chance of {chance:.1%}")
    page.shows("table", "Log loss")
    page.shows(".cards", "91.0%")
    page.shows("details", "0.91")
    assert page.run(SMALLEST_TEXT, "body > figure text, .cards text") >= 11


def test_on_a_phone(page, run, wide):
    page.visit(run(create_app(wide)).address, PHONE)
    assert page.run("return document.documentElement.scrollWidth") == PHONE[0]
    page.press("Network")
    before = page.box(card("v12"))["width"]
    page.stroke("touch", [(170, 400), (150, 400), (120, 400)], [(220, 400), (240, 400), (270, 400)])
    assert page.box(card("v12"))["width"] == pytest.approx(3 * before, rel=0.1)
    page.type("#search", "v2\n")
    for label in "ab":
        page.stroke("touch", [page.middle(f'aside .state[title="{label}"]')])
    page.shows(".cases", "v2 = a or b")
