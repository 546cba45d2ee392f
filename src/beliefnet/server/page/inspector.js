// The side panel: the selected variable with all its states, and the questions to ask of it.
import { beliefsOf, CASES, plot, shownFinding, stateRow, valueBox } from "./card.js";
import { enter, evidence, findingOf, hasIntervals, select, toggle } from "./cases.js";
import { choose } from "./choose.js";
import { conditional } from "./conditional.js";
import { whatIf } from "./curve.js";
import { plan, policy } from "./decision.js";
import { percent, quantity } from "./format.js";
import { html, keyed, nothing } from "./lit.js";
import { openTopic } from "./navigation.js";
import { overview } from "./overview.js";
import { remotes } from "./remote.js";
import { state, update, variableNamed } from "./store.js";
import { why } from "./why.js";
import { hint, table, tabs } from "./widgets.js";

const MOST_STATES = 200; // that are listed at once
const PANEL_ROOM = 46; // characters
const FEW_STATES = 8; // with more, there is a box to filter them

let choices = {}; // what the user has picked in the panel of the selected variable

function pick(changes) {
  Object.assign(choices, changes);
  update();
}

// `editor` may put a panel of its own in its place.
export function inspector(editor) {
  const variable = variableNamed(state.selected);
  if (choices.name !== state.selected) choices = { name: state.selected, filter: "" };
  if (!variable) {
    const isDiagram = state.model.kind === "influence-diagram";
    return html`<aside class=${isDiagram ? "" : "idle"}>${isDiagram ? plan() : overview()}</aside>`;
  }
  const panel = html`<aside aria-label="The selected variable">
    <header>
      <h2>${variable.name}</h2>
      <button class="close" aria-label="Close" @click=${() => select(null)}>×</button>
    </header>
    ${variable.title ? hint(variable.title) : nothing}
    ${editor?.panel(variable) ?? [values(variable), questions(variable, editor)]}
  </aside>`;
  return keyed(variable.name, panel);
}

// Here a tap adds a state to the others, so that no key is needed to allow several.
function values(variable) {
  if (variable.kind === "utility") return nothing;
  const { name, keys } = variable;
  const forced = findingOf(name)?.forced ?? choices.forced ?? false;
  const fitting = [...keys.keys()].filter((k) => keys[k].toLowerCase().includes(choices.filter));
  const row = (k) => stateRow(variable, k, () => toggle(name, keys[k], !forced, forced), 0);
  const filter = html`<input
    aria-label="Filter the states"
    placeholder="Filter ${keys.length} states"
    @input=${({ target }) => pick({ filter: target.value.toLowerCase() })}
  />`;
  return html`<section class="values figures ${forced ? "" : "several"}">
    ${state.model.kind === "network" ? manner(name, forced) : nothing}
    ${variable.numeric ? plot(variable, PANEL_ROOM) : nothing}
    ${variable.edges ? valueBox(variable, 0, forced) : nothing}
    ${keys.length > FEW_STATES ? filter : nothing}
    <div class="states">${fitting.slice(0, MOST_STATES).map(row)}</div>
    ${fitting.length > MOST_STATES ? hint(`The first ${MOST_STATES}. Filter for others.`) : nothing}
    ${shownFinding(variable) ? nothing : [summary(variable), intervals(variable)]}
  </section>`;
}

function manner(name, forced) {
  const adopt = (word) => {
    pick({ forced: word === "Intervene" });
    const known = findingOf(name)?.values;
    if (known) enter(name, known.slice(0, choices.forced ? 1 : undefined), choices.forced);
  };
  return html`${tabs(["Observe", "Intervene"], forced ? "Intervene" : "Observe", adopt, "joined")}
  ${hint(
    forced
      ? "Force a value. Only what lies downstream changes, so this is right if arcs are causes."
      : "Enter what was seen. It changes beliefs about causes and effects alike.",
  )}`;
}

const caseNames = () => state.answers.map((_, c, all) => (all[1] ? CASES[c].toUpperCase() : ""));

function summary(variable) {
  const beliefs = beliefsOf(variable);
  if (!variable.numeric || beliefs.some(({ mean }) => mean === null)) return nothing;
  const show = (x) => quantity(x, variable.unit, Math.min(...beliefs.map(({ sd }) => sd)));
  const range = (quantiles) => `${show(quantiles["0.05"])} to ${show(quantiles["0.95"])}`;
  const draw = (answers) => {
    const found = answers.map(({ marginals }) => marginals[variable.name].quantiles);
    const rows = [
      ["Mean", ...beliefs.map(({ mean }) => show(mean))],
      ["Median", ...found.map((quantiles) => show(quantiles["0.5"]))],
      ["Middle 90%", ...found.map(range)],
    ];
    return table(["", ...caseNames()], rows, "numbers");
  };
  const question = (findings) => ({ ...evidence(findings), targets: [variable.name] });
  return html`<div class="quantiles">
    ${remotes("query", state.shown.cases.map(question), draw)}
  </div>`;
}

function intervals(variable) {
  if (!hasIntervals()) return nothing;
  const beliefs = beliefsOf(variable);
  const rows = variable.keys
    .slice(0, MOST_STATES)
    .map((key, k) => [key, ...beliefs.map((one) => one.intervals[k].map(percent).join(" to "))]);
  if (beliefs.every(({ mean }) => Number.isFinite(mean))) {
    const range = (one) => {
      const [low, high] = one.mean_interval;
      return [low, high].map((x) => quantity(x, variable.unit, high - low)).join(" to ");
    };
    rows.unshift(["Mean", ...beliefs.map(range)]);
  }
  return html`${table(["95% interval", ...caseNames()], rows, "numbers")}
  ${hint("How far each figure could be off, because the model was learned from limited data.")}`;
}

function questions(variable, editor) {
  if (!state.answers.length) return nothing;
  const isAdditive = ["numeric", "normal", "softmax"].includes(variable.kind);
  const own = isAdditive ? "Effects" : "Table";
  if (variable.kind === "decision") return policy(variable.name);
  if (state.model.kind !== "network") return conditional(variable);
  const panels = { Why: why, "What if": whatIf, Choose: choose, [own]: conditional };
  const open = Object.hasOwn(panels, state.topic) ? state.topic : own;
  const isKnown = open !== own && shownFinding(variable);
  const known = hint(`${variable.name} is entered. Take that back to ask about it.`);
  return html`${tabs(Object.keys(panels), open, openTopic)}
    <section id="details" class="figures">
      ${isKnown ? known : panels[open](variable, choices, pick, editor)}
    </section>`;
}
