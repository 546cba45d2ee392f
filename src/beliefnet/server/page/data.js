// The table: how each column was read, what to predict, and the button that learns.
import { addVariable, arcRules } from "./editor.js";
import { filePicker } from "./files.js";
import { counted, percent } from "./format.js";
import { html, nothing } from "./lit.js";
import { reading } from "./reading.js";
import { changeRecipe, learn, megabytes, open, openExample } from "./session.js";
import { state } from "./store.js";
import { checkbox, dropdown, hint, table } from "./widgets.js";
import { CONTROLS, sentence } from "./wording.js";

const HEADINGS = ["Column", "Read as", "Values", "Gaps", "First cells"];
const ROLES = [
  ["label", "a label"],
  ["number", "a number"],
  ["weights", "row weights"],
  ["ignore", "left out"],
];
const KINDS = { label: "a label", number: "a number", date: "a date", bins: "bins" };

export function dataPage() {
  const found = state.session.table;
  if (!found) return welcome();
  const size = found.error
    ? ""
    : `${counted(found.rows, "row")}, ${counted(found.columns.length, "column")}`;
  const rows = found.columns.map((column) => columnRow(column, found));
  return html`<main class="page" id="data">
    <h2>${found.name} <small>${size}</small></h2>
    ${found.error ? fault(found.error) : learning(found)} ${reading(found)}
    ${found.notes.map((note) => hint(sentence(note)))}
    ${rows.length ? table(HEADINGS, rows, "columns") : nothing}
  </main>`;
}

const fault = (error) => html`<p class="notice" role="alert">${sentence(error)}</p>`;

function welcome() {
  const build = html`<p>
    Or <button class="link" @click=${openExample}>try an example table</button>, or
    <button class="link" @click=${() => addVariable("table")}>build a model from nothing</button>.
  </p>`;
  return html`<main class="page">
    <div class="dropzone">
      <h2>Drop a table${state.model ? "" : " or a model"} here</h2>
      ${hint("Tables: CSV, Excel, Parquet, JSON Lines, ARFF.")}
      ${hint("Models: beliefnet, GeNIe, Netica, Hugin, BIF, XMLBIF, UAI.")}
      ${filePicker("Choose a file…", "primary", open)} ${state.model ? nothing : build}
      ${hint(`Up to ${megabytes(state.session.upload_limit)}. It stays on this computer.`)}
    </div>
  </main>`;
}

function learning({ columns, recipe }) {
  const usable = columns.filter(
    ({ name }) => !["ignore", "weights"].includes(roleOf(recipe, name)),
  );
  const targets = [[null, "nothing: model the whole table"], ...usable.map(({ name }) => name)];
  const isRunning = Boolean(state.session.job?.running);
  const fit = html`<button
    title="Keep the open model's variables and arcs, and learn only its numbers"
    ?disabled=${isRunning}
    @click=${() => learn("model")}
  >
    Fit the open model
  </button>`;
  return html`<section class="tile">
    <div class="row">
      <label class="field">
        Predict
        ${dropdown("Target", targets, recipe.target, (target) => changeRecipe(() => ({ target })))}
      </label>
      <button class="primary" ?disabled=${isRunning} @click=${() => learn()}>Learn</button>
      ${state.model?.kind === "network" && !state.session.learned ? fit : nothing}
    </div>
    ${checkbox(
      `${CONTROLS.bins}, as decisions and other tools' formats need`,
      recipe.bins,
      (bins) => changeRecipe(() => ({ bins })),
    )}
    ${arcRules()}
  </section>`;
}

const roleOf = ({ roles }, name) => (Object.hasOwn(roles, name) ? roles[name] : null);

function setRole(name, role) {
  const isOut = ["ignore", "weights"].includes(role);
  changeRecipe(({ roles, target, required }) => {
    const others = Object.entries(roles).filter(([other]) => other !== name);
    return {
      roles: Object.fromEntries(role ? [...others, [name, role]] : others),
      target: isOut && target === name ? null : target,
      required: required.filter((arc) => !(isOut && arc.includes(name))),
    };
  });
}

function columnRow({ name, kind, states, ends, bars = [], gaps, examples }, { recipe, error }) {
  const role = roleOf(recipe, name);
  const guess = role || error ? "automatic" : `${KINDS[kind] ?? "left out"} (auto)`;
  const tallest = Math.max(...bars, 1);
  const bar = (count) => html`<i .style=${`height: ${(100 * count) / tallest}%`}></i>`;
  const range = ends?.join(" to ") ?? (states ? counted(states, "state") : "");
  return [
    html`<b class=${kind || error ? "" : "hint"}>${name}</b>
      ${name === recipe.target ? html`<small class="tag">target</small>` : nothing}`,
    dropdown(`Read ${name} as`, [[null, guess], ...ROLES], role, (to) => setRole(name, to)),
    html`<span class="spark">${bars.map(bar)}</span>${range}`,
    gaps ? html`${percent(gaps)}<span class="narrow"> gaps</span>` : "",
    html`<span class="hint">${examples.join(" · ")}</span>`,
  ];
}
