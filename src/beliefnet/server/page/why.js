// Why an answer is what it is, and what would be most worth finding out.
import { beliefsOf } from "./card.js";
import { evidence, findingOf } from "./cases.js";
import { all, change, findingText, number, percent, quantity, sum } from "./format.js";
import { html, nothing } from "./lit.js";
import { goTo } from "./navigation.js";
import { remote } from "./remote.js";
import { state } from "./store.js";
import { dropdown, hint, table } from "./widgets.js";

const MOST_LINES = 8;
const ODDS = "Odds are the chance for, over the chance against: 75% is 3 to 1.";

// The state that is asked about, and a control to pick another. Null stands for a number's mean.
export function subject(variable, choices, pick) {
  const { keys, numeric } = variable;
  const p = beliefsOf(variable)[state.active]?.p ?? [];
  const first = numeric ? null : keys[Math.max(0, p.indexOf(Math.max(...p)))];
  if (!(numeric && choices.key === null) && !keys.includes(choices.key)) choices.key = first;
  const options = [...(numeric ? [[null, "its mean"]] : []), ...keys];
  const control = dropdown("State to explain", options, choices.key, (key) => pick({ key }));
  return { key: choices.key, control };
}

export function why(variable, choices, pick) {
  const { key, control } = subject(variable, choices, pick);
  const about = { target: variable.name, ...evidence(state.shown.cases[state.active]) };
  return html`<label class="field">Explain ${control}</label>
    ${remote("explain", { ...about, state: key, top: 3 }, (found) => explanation(found, variable))}
    <h3>What to find out next</h3>
    ${remote("questions", { ...about, top: 5 }, (found) => questions(found, variable))}`;
}

function explanation(found, variable) {
  const { sd } = beliefsOf(variable)[state.active];
  const isMean = found.state === null;
  const show = isMean ? (x) => quantity(x, found.unit, sd) : percent;
  const asked = isMean
    ? `The mean of ${found.target}`
    : `The chance of ${found.target} = ${found.state}`;
  const before = found.findings.length ? `With nothing observed it is ${show(found.prior)}.` : "";
  return html`<p>${asked} is <b>${show(found.answer)}</b>. ${before}</p>
    ${found.exact ? nothing : hint("These figures come from sampling, so small ones may be noise.")}
    ${found.findings.length ? findings(found, show) : nothing}
    ${found.contributions?.terms.length ? contributions(found) : nothing}
    ${found.sensitivities.length ? sensitivities(found) : nothing}`;
}

function findings(found, show) {
  const rows = found.findings.slice(0, MOST_LINES).map(({ variable, without, change: moved }) => {
    const finding = findingOf(variable, state.active, state.shown);
    const effect = `${moved > 0 ? "↑ up" : "↓ down"} from ${show(without)}`;
    return [findingText(finding), Math.abs(moved) > 1e-12 ? effect : "no effect"];
  });
  return html`<h3>What each finding did</h3>
    ${table([], rows, "numbers")}
    ${hint("Each is compared with the answer if that one finding were left out.")}`;
}

function contributions({ state: key, unit, contributions: { baseline, terms, rest, total } }) {
  const odds = (logOdds) => percent(1 / (1 + Math.exp(-logOdds)));
  const level = key === null ? (x) => quantity(x, unit) : odds;
  const step =
    key === null ? (x) => change(x, unit) : (x) => `odds × ${number(+Math.exp(x).toPrecision(3))}`;
  const name = ({ parents }) => all(Object.entries(parents).map((pair) => pair.join(" = ")));
  const others = rest + sum(terms.slice(MOST_LINES).map(({ amount }) => amount));
  const rows = [
    ["Starting point", level(baseline)],
    ...terms.slice(0, MOST_LINES).map((term) => [name(term), step(term.amount)]),
    ...(others ? [["All the rest", step(others)]] : []),
    [html`<b>This case</b>`, html`<b>${level(total)}</b>`],
  ];
  return html`<h3>How it adds up</h3>
    ${table([], rows, "numbers")} ${key === null ? nothing : hint(ODDS)}`;
}

function sensitivities(found) {
  const rows = found.sensitivities.map(({ variable, state: key, parents, probability, slope }) => {
    const given = all(Object.entries(parents).map((pair) => pair.join(" = ")));
    const entry = `${variable} = ${key}${given && ` when ${given}`} (now ${percent(probability)})`;
    return [entry, `${change(+slope.toPrecision(2))}%`];
  });
  return html`<h3>Table entries that matter most</h3>
    ${table([], rows, "numbers")}
    ${hint("About what is added to the answer if 1% is added to the entry, as from 20% to 21%.")}`;
}

// Information comes in bits. For a label it is shown as a share of the entropy; for a number, as
// the share by which it would narrow a normal distribution.
function questions({ ranking }, variable) {
  const { p } = beliefsOf(variable)[state.active];
  const entropy = -sum(p.map((one) => one && one * Math.log2(one)));
  const share = (bits) => (variable.numeric ? 1 - 2 ** -bits : Math.min(bits / entropy, 1));
  const rows = ranking
    .filter(({ score }) => score > 1e-9)
    .map(({ option, score }) => [
      html`<button class="link" @click=${() => goTo(option)}>${option}</button>`,
      percent(share(score)),
    ]);
  if (!rows.length) return hint("Nothing else can tell more.");
  return html`${table([], rows, "numbers")}
  ${hint(`The share of the doubt about ${variable.name} that knowing it would remove, on average.`)}`;
}
