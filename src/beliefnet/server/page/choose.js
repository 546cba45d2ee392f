// Which state of another variable to choose, for the selected one to turn out as it is wanted.
import { evidence, findingOf, LEVEL } from "./cases.js";
import { all, number, percent, quantity, settled } from "./format.js";
import { html, nothing } from "./lit.js";
import { remote } from "./remote.js";
import { state, variableNamed } from "./store.js";
import { dropdown, hint, table } from "./widgets.js";

const MOST_OPTIONS = 20;
const DIRECTIONS = [
  ["high", "a high value"],
  ["low", "a low value"],
];
const MANNERS = [
  ["auto", "automatic"],
  ["intervention", "something I can set"],
  ["conditioning", "people or situations"],
];

// A column with few different numbers is read as a label.
const isRating = ({ keys }) => keys.length > 2 && keys.every((key) => /^-?\d+(\.\d+)?$/.test(key));

// `editor` may offer to learn an effect that the search left out.
export function choose(variable, choices, pick, editor) {
  const findings = state.shown.cases[state.active];
  const isOpen = (name) => name !== variable.name && !findingOf(name, state.active, state.shown);
  const labels = state.model.variables.filter(({ name, numeric }) => !numeric && isOpen(name));
  const names = labels.map(({ name }) => name);
  if (!names.length) return hint("The options must be the states of a label that is not entered.");
  if (findings.some(({ forced }) => forced)) return hint("Take back what is set, to rank options.");

  const parent = variable.parents.find((name) => names.includes(name));
  const among = names.includes(choices.among) ? choices.among : (parent ?? names[0]);
  const hasMean = variable.numeric || isRating(variable);
  const wishes = hasMean ? [...DIRECTIONS, ...variable.keys] : variable.keys;
  const wish = choices.wish ?? (hasMean ? "high" : variable.keys.at(-1));
  const by = choices.by ?? "auto";
  const body = {
    options: among,
    outcome: { [variable.name]: wish },
    given: evidence(findings).given,
    by,
    interval: state.shown.intervals ? LEVEL : null,
    // One option without a cost is always listed, and it beats all those that are not.
    top: Math.max(MOST_OPTIONS, (choices.costs?.size ?? 0) + 1),
  };
  const question = { variable, among, wish, isMean: !variable.keys.includes(wish) };
  const draw = (found) =>
    found.tied ? noEffect(question, editor) : ranking(found, question, choices, pick);
  const pickAmong = (name) => pick({ among: name, costs: undefined });
  return html`<label class="field">
      I want ${dropdown("Wanted outcome", wishes, wish, (to) => pick({ wish: to }))}
    </label>
    <label class="field">by choosing ${dropdown("What to choose", names, among, pickAmong)}</label>
    ${remote("recommend", body, draw)}
    <label class="field">
      The options are ${dropdown("Kind of option", MANNERS, by, (to) => pick({ by: to }))}
    </label>`;
}

function noEffect({ variable, among }, editor) {
  return html`<p>
      Learning kept no effect of ${among} on ${variable.name}, so this model cannot tell the options
      apart. A small effect may still be real.
    </p>
    ${editor?.requireArc(among, variable.name)}`;
}

function ranking(found, question, choices, pick) {
  const { variable, among, wish, isMean } = question;
  const { worth = null, costs = new Map() } = choices;
  const sign = isMean && wish === "low" ? -1 : 1;
  const { keys, states } = variableNamed(among);
  const options = found.ranking.map((one) => ({
    ...one,
    key: keys[states.indexOf(one.option)],
    gain: sign * one.score * (worth ?? 1) - (worth === null ? 0 : (costs.get(one.option) ?? 0)),
  }));

  const show = isMean ? (x) => quantity(x, variable.unit) : percent;
  const figure = ({ score, interval }) =>
    html`${show(score)}${interval && html`<br /><small>${interval.map(show).join(" to ")}</small>`}`;
  const money = ({ option, key, gain }) => [
    amountBox(`Cost of ${key}`, costs.get(option), (x) => pick({ costs: costs.set(option, x) })),
    number(gain),
  ];
  const row = (one) => [one.key, figure(one), ...(worth === null ? [] : money(one))];
  const head = [among, isMean ? "mean" : "chance", ...(worth === null ? [] : ["cost", "gain"])];
  const prize = isMean ? `Each unit ${sign > 0 ? "is worth" : "costs"}` : "That outcome is worth";
  const worthField = html`<label class="field">
    ${prize} ${amountBox("Worth of the outcome", worth, (x) => pick({ worth: x }))}
  </label>`;
  return html`${variable.unit === "date" && isMean ? nothing : worthField}
    <p id="verdict">${verdict(options, question)}</p>
    ${table(head, options.map(row), "numbers")}
    ${options.length < keys.length ? hint(`The best ${options.length}, before costs.`) : nothing}
    ${hint(basis(found, question))}`;
}

function verdict(options, { variable, among, wish, isMean }) {
  const most = settled(Math.max(...options.map(({ gain }) => gain)));
  const best = options.filter(({ gain }) => settled(gain) === most);
  if (best.length > 1) return `${all(best.map(({ key }) => key))} are equally good.`;
  const aim = isMean ? `${wish} ${variable.name}` : `${variable.name} = ${wish}`;
  return html`For ${aim}, the best is <b>${among} = ${best[0].key}</b>.`;
}

function basis({ by, adjusted, notes, exact, interval }, { among }) {
  const sentences = [];
  if (by === "conditioning") {
    sentences.push(`This is what happens where each ${among} is seen.`);
    sentences.push(`If ${among} was assigned at random, it is also the effect of setting it.`);
    sentences.push("If not, the cases may differ in other ways too.");
  } else {
    sentences.push(`This is what would happen if ${among} were set.`);
    if (adjusted.length) sentences.push(`It allows for ${all(adjusted)}.`);
    if (notes.some((note) => note.includes("direction")))
      sentences.push("The data cannot show which came first, so the choice is taken to be last.");
  }
  if (interval) sentences.push("The small figures are 95% intervals.");
  if (!exact) sentences.push("The figures come from sampling.");
  return sentences.join(" ");
}

// An empty box stands for null.
function amountBox(label, amount, onChange) {
  const read = ({ target: { valueAsNumber: x } }) => onChange(Number.isFinite(x) ? x : null);
  return html`<input
    type="number"
    step="any"
    placeholder="optional"
    aria-label=${label}
    .value=${amount ?? ""}
    @change=${read}
  />`;
}
