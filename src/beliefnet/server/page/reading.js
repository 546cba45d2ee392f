// How a file is read: the form that corrects it, and the library's advice in that form's words.
import { sentence } from "./api.js";
import { html } from "./lit.js";
import { change } from "./session.js";
import { state } from "./store.js";
import { dropdown } from "./widgets.js";

const GUESS = [null, "automatic"];
const READING = {
  header: ["First row", [GUESS, [true, "names the columns"], [false, "is data"]]],
  separator: [
    "Separator",
    [GUESS, [",", "comma"], [";", "semicolon"], ["\t", "tab"], [" ", "space"]],
  ],
  decimal: ["Decimal mark", [GUESS, [".", "point"], [",", "comma"]]],
  day_first: ["Order in dates", [GUESS, [true, "day, month"], [false, "month, day"]]],
  fold_case: ["Letter case", [GUESS, [true, "Yes is yes"], [false, "Yes is not yes"]]],
};
const TYPED = { sheet: "Sheet", encoding: "Encoding", gaps: "These mean a gap" };

const FLAGS = / \(--[^)]*\)|(,| or| or with) --[a-z-]+/g;
const OPTIONS = /Source\((\w+)=[\w.]+\)|\b(encoding)=/g;

// The library names its options as Python and the command line spell them.
export function advice(message) {
  const control = (spelled, ...names) => {
    const name = names[0] ?? names[1];
    const label = READING[name]?.[0] ?? TYPED[name];
    return label ? `“${label}”` : spelled;
  };
  const worded = message
    .replace(/pass Source\(header=.*/, "say which it is with Source(header=...)")
    .replace(FLAGS, "")
    .replace(OPTIONS, control);
  return sentence(worded);
}

export function reading({ reading: options, error }) {
  const set = (key, value) =>
    change("prepare", () => {
      const now = state.session.table;
      return { reading: { ...now.reading, [key]: value }, recipe: now.recipe };
    });
  const choice = ([key, [label, choices]]) =>
    html`<label>${label} ${dropdown(label, choices, options[key], (to) => set(key, to))}</label>`;
  const text = (label, value, onChange) =>
    html`<label>
      ${label}
      <input
        placeholder="automatic"
        .value=${value ?? ""}
        @change=${(e) => onChange(e.target.value.trim())}
      />
    </label>`;
  return html`<details ?open=${Boolean(error)}>
    <summary>How the file is read</summary>
    <div class="options">
      ${Object.entries(READING).map(choice)}
      ${text(TYPED.sheet, options.sheet, (sheet) => set("sheet", sheet || null))}
      ${text(TYPED.encoding, options.encoding, (encoding) => set("encoding", encoding || null))}
      ${text(TYPED.gaps, options.gaps.join(", "), (gaps) => set("gaps", gaps.split(",")))}
    </div>
  </details>`;
}
