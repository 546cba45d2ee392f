// The side panel while editing: a variable's name, states, parents and table.
import { select } from "./cases.js";
import { grid, withTable } from "./conditional.js";
import { arcRules, has, setArc, setRule } from "./editor.js";
import { sum } from "./format.js";
import { html, keyed, nothing } from "./lit.js";
import { change } from "./session.js";
import { complain, state } from "./store.js";
import { dropdown, hint, table } from "./widgets.js";

const MOST_STATES = 50; // that can be edited one by one
const GROUPED = /^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$/; // as the page writes 12,000

const edit = ({ name }, changes) => change("edit", { variable: name, ...changes });

export function panel(variable) {
  if (!state.editing) return undefined;
  const hasTable = !variable.numeric && variable.kind !== "decision";
  const isOwn = !state.session.learned; // otherwise names and states are the table's
  const remove = html`<button class="danger" @click=${() => edit(variable, { remove: true })}>
    Delete ${variable.name}
  </button>`;
  const isDecidable =
    !["decision", "utility"].includes(variable.kind) &&
    !state.model.variables.some(({ numeric }) => numeric);
  const decide = html`<button
    title="You choose it, knowing its parents. Add a utility to say what you want."
    @click=${() => edit(variable, { decide: true })}
  >
    Make it a decision
  </button>`;
  return html`${isOwn ? [naming(variable), states(variable)] : nothing} ${parents(variable)}
  ${hasTable ? withTable(variable, (found) => numbers(variable, found)) : nothing}
  ${isDecidable ? decide : nothing} ${isOwn ? remove : nothing}`;
}

function naming(variable) {
  const rename = async ({ target }) => {
    const name = target.value.trim();
    if (name && (await edit(variable, { name }))) select(name);
    else target.value = variable.name;
  };
  return html`<label class="field">
    Name <input id="rename" .value=${variable.name} @change=${rename} />
  </label>`;
}

function states(variable) {
  const { keys, edges, kind } = variable;
  if (edges || kind === "utility" || keys.length > MOST_STATES) return nothing;
  const present = keys.map((key, place) => [key, place]);
  const relabel = async ({ target }, place) => {
    const label = target.value.trim();
    const states = label ? present.with(place, [label, place]) : present;
    if (!(await edit(variable, { states })) || !label) target.value = keys[place];
  };
  const add = ({ target }) => {
    edit(variable, { states: [...present, [target.value.trim(), null]] });
    target.value = "";
  };
  const row = (key, place) =>
    html`<div class="field">
      <input aria-label="State ${place + 1}" .value=${key} @change=${(e) => relabel(e, place)} />
      <button
        class="close"
        aria-label="Remove the state ${key}"
        ?disabled=${keys.length === 1}
        @click=${() => edit(variable, { states: present.toSpliced(place, 1) })}
      >
        ×
      </button>
    </div>`;
  return html`<h3>States</h3>
    ${keys.map(row)}
    <div class="field">
      <input aria-label="New state" placeholder="Add a state" @change=${add} />
    </div>`;
}

function parents({ name, parents: present, kind }) {
  const recipe = state.session.learned && state.session.table.recipe;
  const button = (label, parent, onClick) =>
    html`<button class="link" aria-label="${label} ${parent}" @click=${onClick}>${label}</button>`;
  const row = (parent) => [
    parent,
    recipe && !has(recipe.required, [parent, name])
      ? button("Require", parent, () => setRule([parent, name], "required"))
      : "",
    button("Remove", parent, () => setArc(parent, name, false)),
  ];
  const others = state.model.variables
    .filter((other) => other.name !== name && other.kind !== "utility")
    .map((other) => other.name)
    .filter((other) => !present.includes(other));
  const offer = (label, isWanted) =>
    dropdown(label, [[null, `${label}…`], ...others], null, (to) => setArc(to, name, isWanted));
  return html`<h3>${kind === "decision" ? "Known when deciding" : "Parents"}</h3>
    ${table([], present.map(row), "numbers")}
    <div class="field">
      ${offer("Add a parent", true)}${recipe ? offer("Forbid one", false) : nothing}
    </div>
    ${recipe ? arcRules((arc) => arc.includes(name)) : nothing}`;
}

function numbers(variable, found) {
  if (!found.rows) return hint("It has too many parents, or numbers among them, for a table.");
  const isUtility = variable.kind === "utility";
  const cells = (row, r) =>
    row.map(
      (x, k) =>
        html`<input
          inputmode=${isUtility ? "text" : "decimal"}
          aria-label="Row ${r + 1}, ${isUtility ? "utility" : variable.keys[k]}"
          data-row=${r}
          value=${+x.toPrecision(6)}
          @input=${(event) => isUtility || complete(event.target)}
        />`,
    );
  const guide = "Each row is scaled to add up to 1, so percentages or counts will do.";
  const form = html`<form
    @submit=${(event) => apply(event, variable)}
    @focusout=${(event) => isLeaving(event) && apply(event, variable)}
  >
    ${grid(variable, found, cells)} ${isUtility ? nothing : hint(guide)}
    <button class="primary">Apply</button>
  </form>`;
  return html`<h3>Table</h3>
    ${keyed(state.model.revision, form)}`;
}

const rowOf = (input) => [...input.closest("tr").querySelectorAll("input")];

function read({ value }) {
  const text = value.trim().replace("−", "-");
  if (GROUPED.test(text)) return Number(text.replaceAll(",", ""));
  if (text.endsWith("%")) return Number(text.slice(0, -1)) / 100;
  return text ? Number(text) : NaN;
}

// Of two states, one follows from the other, until the user types in that one too.
function complete(input) {
  input.dataset.typed = true;
  const [other, ...more] = rowOf(input).filter((cell) => cell !== input);
  if (!other || more.length || other.dataset.typed) return;
  const x = read(input);
  if (x >= 0 && x <= 100) other.value = +((x > 1 ? 100 : 1) - x).toPrecision(12);
}

// For another part of the page. Going to another window, to look a number up, is not leaving.
function isLeaving({ currentTarget: form, relatedTarget }) {
  return !form.contains(relatedTarget ?? document.activeElement);
}

async function apply(event, variable) {
  event.preventDefault();
  const form = event.currentTarget;
  const rows = {};
  for (const input of form.querySelectorAll("input")) {
    if (input.value === input.defaultValue) continue;
    const row = rowOf(input).map(read);
    const total = sum(row);
    const isUtility = variable.kind === "utility";
    if (!Number.isFinite(total) || (!isUtility && (total <= 0 || Math.min(...row) < 0))) {
      if (event.type === "submit") input.focus();
      const needed = isUtility
        ? "a number such as -1200.5"
        : "numbers such as 0.25, none negative and not all 0";
      const place = `Row ${Number(input.dataset.row) + 1} of ${variable.name}`;
      return complain(new Error(`${place} needs ${needed}, so the table was not changed.`));
    }
    rows[input.dataset.row] = isUtility ? row : row.map((x) => x / total);
  }
  const typed = JSON.stringify(rows);
  if (typed === (form.dataset.sent ?? "{}")) return;
  form.dataset.sent = typed;
  if (!(await edit(variable, { rows }))) delete form.dataset.sent;
}
