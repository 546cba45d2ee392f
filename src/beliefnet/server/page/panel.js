// The selected variable: what moved its answer, what to ask next, and its table.
import { api, byId, make, percent, table } from "./common.js";

let latest = 0;

const signed = (x, digits) => `${x < 0 ? "−" : "+"}${Math.abs(x).toFixed(digits)}`;
const hint = (words) => make("p", { className: "hint" }, words);

const picture = (svg, alt) => make("img", { src: `data:image/svg+xml,${encodeURIComponent(svg)}`, alt });

// A probability reads as a percentage and its changes as points; a mean, in its own unit.
function wording({ state, unit }) {
  const digits = (x) => (Math.abs(x) < 1000 ? +x.toPrecision(4) : Math.round(x)).toLocaleString("en");
  const sign = (x) => `${x < 0 ? "−" : "+"}${digits(Math.abs(x))}`;
  if (state !== null) return { value: percent, change: (x) => signed(100 * x, 1), head: "points" };
  if (unit !== "date") return { value: digits, change: sign, head: "change" };
  const day = (seconds) => new Date(1000 * seconds).toISOString().slice(0, 10);
  return { value: day, change: (x) => sign(x / 86400), head: "days" };
}

function summands({ state, contributions: { scale, baseline, terms, rest, total } }, words) {
  const odds = (x) => signed(x, 2);
  const { value, change } = state === null ? words : { value: odds, change: odds };
  const name = ({ parents }) => Object.entries(parents).map((pair) => pair.join("=")).join(" & ");
  const others = terms.slice(8).reduce((sum, term) => sum + term.amount, rest);
  return table(["contribution", scale], [
    ["baseline", value(baseline)],
    ...terms.slice(0, 8).map((term) => [name(term), change(term.amount)]),
    ...(others ? [["all the rest", change(others)]] : []),
    ["total", value(total)],
  ]);
}

async function why(node, given) {
  const found = await api("explain", { target: node.name, given, top: 3 });
  const words = wording(found);
  const findings = found.findings.slice(0, 10).map((f) =>
    [f.variable, words.value(f.without), words.change(f.change)]);
  const entries = found.sensitivities.map((s) => {
    const parents = Object.entries(s.parents).map((pair) => pair.join("=")).join(", ");
    return [`P(${s.variable}=${s.state}${parents && " | "}${parents})`, signed(s.slope, 3)];
  });
  return [
    make("p", {}, make("b", {}, `${found.state ?? "mean"}: ${words.value(found.answer)}`),
      `; with no evidence, ${words.value(found.prior)}`),
    found.exact ? "" : hint("Approximate, by sampling. A change that may be only noise reads 0."),
    found.contributions?.terms.length ? summands(found, words) : "",
    findings.length ? table(["finding", "without it", words.head], findings) : "",
    entries.length ? table(["most sensitive to", "slope"], entries) : "",
  ];
}

async function ask(node, given, goTo) {
  const { ranking, exact } = await api("questions", { target: node.name, given, top: 5 });
  const rows = ranking.filter(({ score }) => score > 1e-9).map(({ option, score }) =>
    [make("button", { className: "link", onclick: () => goTo(option) }, option), score.toFixed(3)]);
  return [rows.length ? table(["variable", exact ? "bits" : "bits, roughly"], rows) : hint("Nothing else can tell more.")];
}

async function conditional(node) {
  const found = await api(`table?variable=${encodeURIComponent(node.name)}`);
  if (node.kind === "normal") return [make("pre", { className: "scroll" }, found.text), picture(found.svg, "Its terms")];
  if (found.svg) return [picture(found.svg, "Its terms")];
  const cell = (p) => {
    const element = make("td", { className: p > 0.65 ? "shade dark" : "shade" }, `${+p.toPrecision(3)}`);
    element.style.background = `rgb(47 111 222 / ${p})`;
    return element;
  };
  const rows = found.rows.map((row) => [...row.given.map(String), ...row.probabilities.map(cell)]);
  return [
    make("div", { className: "scroll", tabIndex: 0 }, table([...found.parents, ...node.keys], rows)),
    found.total > rows.length ? hint(`The first ${rows.length} of ${found.total} rows.`) : "",
  ];
}

export async function describe(node, given, goTo) {
  const turn = ++latest;
  const observed = Object.hasOwn(given, node.name);
  const parts = {
    ...(!observed && { Why: why(node, given), "Best next question": ask(node, given, goTo) }),
    [node.numeric || node.kind === "softmax" ? "Terms" : "Table"]: conditional(node),
  };
  const sections = await Promise.all(Object.entries(parts).map(async ([title, part]) =>
    [make("h3", {}, title), ...(await part.catch((error) => [hint(error.message)]))]));
  if (turn !== latest) return;
  byId("details").replaceChildren(make("section", {}, make("h2", {}, node.name), ...sections.flat()));
}
