// The side panel with nothing selected: the target, and what the findings changed, in view or not.
import { cardBody } from "./card.js";
import { findingOf } from "./cases.js";
import { counted, percent, quantity, sum } from "./format.js";
import { html, nothing } from "./lit.js";
import { goTo, openTopic } from "./navigation.js";
import { remote } from "./remote.js";
import { state, variableNamed } from "./store.js";
import { hint, table } from "./widgets.js";

const MOST_CHANGES = 10;
const LEAST_CHANGE = 0.01; // in total variation; less may be the noise of sampling

const GUIDE = html`<dl>
  <dt>Enter what you know</dt>
  <dd>Click a state, or type a number or a range such as 20..30. Shift allows several states.</dd>
  <dt>Ask why, what if, or what to choose</dt>
  <dd>Click a variable's name. There you can also set it by intervention.</dd>
  <dt>Move about</dt>
  <dd>Drag to pan. Scroll or pinch to zoom. The browser's Back takes a finding back.</dd>
  <dt>Keys</dt>
  <dd>
    <kbd>/</kbd> finds. On the cards, arrows move and <kbd>Enter</kbd> chooses; <kbd>+</kbd>
    <kbd>−</kbd> <kbd>0</kbd> zoom.
  </dd>
</dl>`;

export function overview() {
  const { variables, arcs } = state.model;
  const target = variableNamed(state.model.target);
  return html`<h2>${counted(variables.length, "variable")}, ${counted(arcs.length, "arc")}</h2>
    ${target ? targetCard(target) : nothing} ${state.shown.cases.flat().length ? changes() : GUIDE}`;
}

function targetCard(target) {
  const open = (topic) => () => goTo(target.name).then(() => openTopic(topic));
  return html`<div class="figures summary">${cardBody(target)}</div>
    <div class="row">
      <button class="primary" @click=${open("Why")}>Explain it</button>
      <button @click=${open("Choose")}>Find the best option</button>
    </div>`;
}

function changes() {
  const [first, second] = state.answers;
  const fromPrior = (prior) => ranking(prior, first, ["before", "now"]);
  return html`<section id="changes" class="figures">
    <h3>${second ? "Where the cases differ most" : "What the findings changed most"}</h3>
    ${second ? ranking(first, second, ["A", "B"]) : remote("case", {}, fromPrior)}
  </section>`;
}

function ranking(before, after, headings) {
  const isEntered = ({ name }) => state.shown.cases.some((_, c) => findingOf(name, c, state.shown));
  const rows = state.model.variables
    .filter((variable) => !isEntered(variable))
    .map((one) => difference(one, before.beliefs[one.index], after.beliefs[one.index]))
    .filter(({ size }) => size >= LEAST_CHANGE)
    .sort((a, b) => b.size - a.size)
    .slice(0, MOST_CHANGES)
    .map(({ name, label, figures }) => [
      html`<button class="link" @click=${() => goTo(name)}>${label}</button>`,
      ...figures,
    ]);
  if (!rows.length) return hint("No other variable moved by as much as 1%.");
  return table(["", ...headings], rows, "numbers");
}

// Its `size` is the total variation. For a number, that between normals with these means.
function difference({ name, numeric, keys, unit }, from, to) {
  if (numeric) {
    const deviations = Math.abs(to.mean - from.mean) / ((from.sd + to.sd) / 2);
    const size = from.mean === null || to.mean === null ? 0 : Math.tanh(0.4 * deviations);
    const figures = [from, to].map(({ mean, sd }) => quantity(mean ?? 0, unit, sd));
    return { name, size, label: `mean ${name}`, figures };
  }
  const gains = to.p.map((p, k) => p - from.p[k]);
  const best = gains.indexOf(Math.max(...gains));
  const figures = [from, to].map(({ p }) => percent(p[best]));
  return { name, size: sum(gains.map(Math.abs)) / 2, label: `${name} = ${keys[best]}`, figures };
}
