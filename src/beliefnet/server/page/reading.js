// The form that corrects how a file is read.
import { html, nothing } from "./lit.js";
import { change } from "./session.js";
import { state } from "./store.js";
import { dropdown, hint } from "./widgets.js";
import { CONTROLS } from "./wording.js";

const GUESS = [null, "automatic"];
const CHOICES = {
  header: [GUESS, [true, "names the columns"], [false, "is data"]],
  separator: [GUESS, [",", "comma"], [";", "semicolon"], ["\t", "tab"], [" ", "space"]],
  decimal: [GUESS, [".", "point"], [",", "comma"]],
  day_first: [GUESS, [true, "day, month"], [false, "month, day"]],
  fold_case: [GUESS, [true, "Yes is yes"], [false, "Yes is not yes"]],
  weighting: [GUESS, ["counts", "counts of cases"], ["survey", "a survey's"]],
};

export function reading({ reading: options, error, recipe }) {
  const set = (key, value) =>
    change("prepare", () => {
      const now = state.session.table;
      return { reading: { ...now.reading, [key]: value }, recipe: now.recipe };
    });
  const choice = ([key, choices]) =>
    html`<label>
      ${CONTROLS[key]} ${dropdown(CONTROLS[key], choices, options[key], (to) => set(key, to))}
    </label>`;
  const text = (label, value, onChange) =>
    html`<label>
      ${label}
      <input
        placeholder="automatic"
        .value=${value ?? ""}
        @change=${(e) => onChange(e.target.value.trim())}
      />
    </label>`;
  const isWeighted = Object.values(recipe.roles).includes("weights");
  const caution =
    "Weights with fractions are taken as a survey's, and so are large whole ones in a long table " +
    `that is no tally. Others count cases. “${CONTROLS.weighting}” overrides that.`;
  return html`<details ?open=${Boolean(error) || isWeighted}>
    <summary>How the file is read</summary>
    <div class="options">
      ${Object.entries(CHOICES).map(choice)}
      ${text(CONTROLS.sheet, options.sheet, (sheet) => set("sheet", sheet || null))}
      ${text(CONTROLS.encoding, options.encoding, (encoding) => set("encoding", encoding || null))}
      ${text(CONTROLS.gaps, options.gaps.join(", "), (gaps) => set("gaps", gaps.split(",")))}
    </div>
    ${isWeighted && !options.weighting ? hint(caution) : nothing}
  </details>`;
}
