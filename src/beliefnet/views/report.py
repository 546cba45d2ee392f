"""A self-contained HTML report. Users' text is escaped here, or comes inside a scene's SVG."""

from html import escape
from typing import Any

import numpy as np

from beliefnet.core.labels import is_gap, is_several
from beliefnet.decisions.plan import Plan, amount
from beliefnet.graphical.normal import Normal
from beliefnet.inference.answers import Posterior
from beliefnet.inference.evidence import Given, as_range, by_name
from beliefnet.network.directions import doubt_of_directions
from beliefnet.network.network import Network
from beliefnet.views import networks
from beliefnet.views.cards import Card, card_graph, percent
from beliefnet.views.histograms import rough, with_interval
from beliefnet.views.quality import approximation, quality, title
from beliefnet.views.scene import Scene
from beliefnet.views.style import AMBER, INK, LINE, MUTED, PALE

_MOST_OPENED = 12  # variables, for the picture and all the tables to be unfolded
_MOST_SITUATIONS = 50  # of a policy

# A wide picture scrolls at its own size: shrunk to the page, its text could not be read.
_HEAD = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<style>
body {{ font: 15px/1.5 system-ui, sans-serif; color: {INK}; max-width: 72rem; margin: 2rem auto }}
body {{ padding: 0 1rem; overflow-wrap: anywhere }}
h1 {{ font-size: clamp(1.4rem, 4vw, 2rem); line-height: 1.2 }}
h2 {{ margin-top: 2rem; border-bottom: 1px solid {LINE} }}
summary {{ cursor: pointer }}
small {{ color: {MUTED} }}
.warning {{ border-left: 4px solid {AMBER}; padding-left: 0.7rem }}
th {{ text-align: left }}
th, td {{ padding: 0.3rem 1.5rem 0.3rem 0; vertical-align: top; overflow-wrap: normal }}
pre {{ background: {PALE}; padding: 1rem; border-radius: 8px; overflow: auto }}
figure {{ margin: 1rem 0; overflow: auto; max-height: 90vh }}
figure svg {{ max-width: none !important }}
.cards {{ display: flex; flex-wrap: wrap; gap: 8px; align-items: start }}
@media print {{ figure {{ max-height: none }} figure svg {{ max-width: 100% !important }} }}
</style>
"""


def page(subject: Any, picture: str, trace: str = "", **case: Any) -> str:
    """The `picture` and the `trace` of learning are SVG. A network's `case` is as in a query."""
    heading = escape(title(subject) or type(subject).__name__)
    parts = [_HEAD, f"<title>{heading}</title><h1>{heading}</h1>", *_quality(subject)]
    if isinstance(subject, Network):
        parts += _case(subject, **case)
    elif isinstance(subject, Posterior):
        parts += _intervals(subject, list(subject))
    elif isinstance(subject, Plan):
        parts += _plan(subject)
    parts.append(_figure(subject, picture))
    parts.append(f"<details><summary>As text</summary><pre>{escape(str(subject))}</pre></details>")
    if getattr(subject, "report", None):
        parts.append(f"<h2>How it was learned</h2><pre>{escape(str(subject.report))}</pre>")
        parts.append(f"<figure>{trace}</figure>")
    if isinstance(subject, Network):
        parts += _tables(subject)
    return "\n".join([*parts, "</html>\n"])


def _figure(subject: Any, picture: str) -> str:
    """The picture of a large network sprawls, so it is folded away under a graph of names alone."""
    figure = f"<figure>{picture}</figure>"
    if not isinstance(subject, Network) or len(subject.variables) <= _MOST_OPENED:
        return figure
    names = card_graph(list(map(Card, subject.variables)), networks.arcs_of(subject), sideways=True)
    return f"<figure>{names.svg()}</figure><details><summary>In full</summary>{figure}</details>"


def _quality(subject: Any) -> list[str]:
    found = quality(subject)
    if found is None:
        return []
    row = "<tr><td>{name}<br><small>{meaning}</small><td><b>{value}</b> {baseline}"
    rows = [row.format_map({k: escape(v) for k, v in one.items()}) for one in found["measures"]]
    return [f"<h2>How good it is</h2><p>{escape(found['how'])}</p><table>", *rows, "</table>"]


def _case(
    net: Network, given: Given | None = None, do: Given | None = None, interval: float | None = None
) -> list[str]:
    """The evidence in words, and a card for each variable: the target first, then the findings."""
    given, do = by_name(given), by_name(do)
    answer = net.query(given=given, do=do or None, interval=interval)
    parts = ["<h2>What it expects</h2>", _told(given, do)]
    target = net.report.details.get("target", "") if net.report else ""
    known = answer.given
    if target in answer and is_gap(known.get(target)):
        parts.append(f"<p><b>{escape(_verdict(answer, target))}</b></p>")
    if do and (doubt := doubt_of_directions(net, do, net.variables)):
        parts.append(f'<p class="warning">These figures are in doubt: {escape(doubt)}.</p>')
    if not answer.exact:
        parts.append(f'<p class="warning">{approximation(answer)}</p>')
    names = sorted(net.variables, key=lambda name: (name != target, name not in known))
    cards = (_alone(networks.card_of(answer, name, known.get(name))) for name in names)
    parts += ['<div class="cards">', *cards, "</div>"]
    return [*parts, *_intervals(answer, names), "<h2>The model</h2>"]


def _told(given: Given, do: Given) -> str:
    findings = [f"{name} is {_words(value)}" for name, value in given.items() if not is_gap(value)]
    findings += [f"{name} is set to {value} by intervention" for name, value in do.items()]
    told = f"Given that {'; '.join(findings)}." if findings else "With nothing observed."
    return f"<p>{escape(told)}</p>"


def _intervals(answer: Posterior, names: list[str]) -> list[str]:
    """Of each figure that is not known."""
    if not answer.interval or not answer.intervals:
        return []
    rows = [["", "", "estimate", f"{100 * answer.interval:g}% interval"]]
    for name in names:
        variable, marginal = answer.model.variable(name), answer[name]
        chances = marginal.words if variable.numeric else marginal
        for key, (low, high) in answer.intervals.get(name, {}).items():
            if not low < high:
                continue
            if key in chances:
                figures = list(map(percent, (chances[key], low, high)))
            else:
                figures = with_interval(marginal, low, high)
            rows.append([name, str(key), figures[0], " to ".join(figures[1:])])
    guide = "How far each figure could be off, because the model was learned from limited data."
    return [f"<h2>How sure it is</h2><p>{guide}</p>", _table(rows)]


def _plan(plan: Plan) -> list[str]:
    verdict = "No plan does better." if plan.exact else "A better plan may exist."
    worth = f"<p><b>Its expected utility is {amount(plan.expected_utility)}.</b> {verdict}</p>"
    parts = ["<h2>The best plan</h2>", _told(plan.given, {}), worth]
    for name, policy in plan.policy.items():
        found = policy.to_dict(_MOST_SITUATIONS)
        rows = [[*policy.parents, "chance", "choose", *(f"worth of {s}" for s in policy.states)]]
        for row in found["rows"]:
            known, worths = map(str, row["given"].values()), map(amount, row["options"].values())
            rows.append([*known, percent(row["probability"]), str(row["choice"]), *worths])
        parts += [f"<h3>{escape(name)}</h3>", _table(rows)]
        if found["total"] > _MOST_SITUATIONS:
            parts.append(f"<p>The likeliest {_MOST_SITUATIONS} of {found['total']:,} rows.</p>")
    return [*parts, "<h2>The model</h2>"]


def _table(rows: list[list[str]]) -> str:
    """The first row has the headings."""
    lines = (
        "<tr>" + "".join(f"<{'td' if i else 'th'}>{escape(cell)}" for cell in row)
        for i, row in enumerate(rows)
    )
    return "\n".join(["<figure><table>", *lines, "</table></figure>"])


def _verdict(answer: Posterior, target: str) -> str:
    variable = answer.model.variable(target)
    marginal: Any = answer[target]
    chances = marginal.words if variable.numeric else marginal
    if not variable.numeric or sum(chances.values()) > 0.5:
        best = max(chances, key=chances.get)
        return f"{target} is most likely {best}, with a chance of {percent(chances[best])}."
    low, high = marginal.quantile(np.array([0.05, 0.95]))
    mean, first, last = (rough(x, variable.unit, high - low) for x in (marginal.mean, low, high))
    return f"{target} is {mean} on average, and from {first} to {last} in 90% of such cases."


def _words(value: Any) -> str:
    if is_several(value):
        return " or ".join(map(str, value))
    span = as_range(value)
    if span is None:
        return str(value)
    if span.low is None or span.high is None:
        return f"at most {span.high}" if span.low is None else f"at least {span.low}"
    return f"from {span.low} to {span.high}"


def _alone(card: Card) -> str:
    scene = Scene(card.size[0] + 2, card.size[1] + 2)
    card.paint(scene, 1, 1)
    return scene.svg()


def _tables(net: Network) -> list[str]:
    parts = ["<h2>Tables and terms</h2>"]
    opened = " open" if len(net.variables) <= _MOST_OPENED else ""
    for name in net.variables:
        table = f"<figure>{networks.distributions(net, [name]).svg()}</figure>"
        if isinstance(net.distribution(name), Normal):
            table += f"<pre>{escape(net.describe(name))}</pre>"
        parts.append(f"<details{opened}><summary>{escape(name)}</summary>{table}</details>")
    return parts
