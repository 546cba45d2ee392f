// One box that finds variables and states, and takes findings such as "age = 40".
import { enter } from "./cases.js";
import { html, live, nothing } from "./lit.js";
import { goTo } from "./navigation.js";
import { state, update } from "./store.js";
import { isPhone } from "./widgets.js";

const MOST_MATCHES = 10;

let text = "";
let highlighted = 0;

function type(words) {
  [text, highlighted] = [words, 0];
  update();
}

// A whole match ranks first, then a beginning, then any part; Infinity is none.
function rank(label, words) {
  const place = label.toLowerCase().indexOf(words);
  if (place < 0) return Infinity;
  return label.length === words.length ? 0 : 1 + Math.min(place, 1);
}

function matches() {
  const words = text.trim().toLowerCase();
  const [, name, value] = text.match(/^\s*(.+?)\s*=\s*(.*?)\s*$/) ?? [];
  const found = [];
  for (const variable of words ? state.model.variables : []) {
    const own = Math.min(rank(variable.name, words), rank(variable.title ?? "", words));
    found.push({ variable, rank: own });
    const named = name === undefined ? Infinity : rank(variable.name, name.toLowerCase());
    for (const key of variable.kind === "utility" ? [] : variable.keys) {
      const asFinding = named < Infinity ? named + rank(key, value.toLowerCase()) : Infinity;
      found.push({ variable, value: key, rank: Math.min(0.5 + rank(key, words), asFinding) });
    }
    const isTyped =
      value && !variable.keys.includes(value) && (variable.edges || value.includes(".."));
    if (isTyped) found.push({ variable, value, rank: named + 0.5 });
  }
  return found.filter((one) => one.rank < Infinity).sort((a, b) => a.rank - b.rank);
}

// A finding leaves the keyboard in the box, so that a whole case can be typed.
function choose({ variable, value }) {
  type("");
  if (value === undefined) goTo(variable.name);
  else enter(variable.name, [value]);
}

function onKey(event, found) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step) highlighted = Math.min(Math.max(highlighted + step, 0), found.length - 1);
  else if (event.key === "Enter" && found.length) choose(found[highlighted]);
  else if (event.key === "Escape") type("");
  else return;
  event.preventDefault();
  update();
}

function option(match, index) {
  const { variable, value } = match;
  return html`<li
    id="match-${index}"
    role="option"
    aria-selected=${index === highlighted}
    @mousedown=${(event) => event.preventDefault()}
    @click=${() => choose(match)}
  >
    <span>${variable.name}${value === undefined ? "" : html` = <b>${value}</b>`}</span>
    <small>${value === undefined ? "show" : "enter"}</small>
  </li>`;
}

export function search() {
  const found = matches().slice(0, MOST_MATCHES);
  const none = html`<li class="hint">No variable or state has that name.</li>`;
  const options = html`<ul class="menu" id="matches" role="listbox">
    ${found.length ? found.map(option) : none}
  </ul>`;
  return html`<div class="search">
    <input
      id="search"
      role="combobox"
      aria-label="Find a variable or a state, or type a finding"
      aria-controls="matches"
      aria-expanded=${Boolean(text)}
      aria-activedescendant=${found.length ? `match-${highlighted}` : nothing}
      placeholder=${isPhone() ? "Find…" : "Find, or type name = value"}
      autocomplete="off"
      autocapitalize="off"
      .value=${live(text)}
      @input=${({ target }) => type(target.value)}
      @keydown=${(event) => onKey(event, found)}
      @blur=${() => type("")}
    />
    ${text.trim() ? options : nothing}
  </div>`;
}

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, select")) return;
  event.preventDefault();
  document.getElementById("search")?.focus();
});
