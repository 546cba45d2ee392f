// Small controls that several panels share.
import { html, live } from "./lit.js";

// `options` are labels, or pairs of a value and its label.
export function dropdown(label, options, chosen, onChange) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  const option = ([value, text]) =>
    html`<option .selected=${live(value === chosen)}>${text}</option>`;
  return html`<select
    aria-label=${label}
    @change=${({ target }) => onChange(pairs[target.selectedIndex][0])}
  >
    ${pairs.map(option)}
  </select>`;
}

export function checkbox(label, checked, onChange) {
  return html`<label class="check">
    <input type="checkbox" .checked=${live(checked)} @change=${() => onChange(!checked)} />${label}
  </label>`;
}

export function tabs(names, chosen, onChange, style = "tabs") {
  const tab = (name) =>
    html`<button aria-pressed=${name === chosen} @click=${() => onChange(name)}>${name}</button>`;
  return html`<div class=${style}>${names.map(tab)}</div>`;
}

export function table(head, rows, style = "") {
  const row = (cells) =>
    html`<tr>
      ${cells.map((cell) => html`<td>${cell}</td>`)}
    </tr>`;
  return html`<table class=${style}>
    <thead>
      <tr>
        ${head.map((cell) => html`<th>${cell}</th>`)}
      </tr>
    </thead>
    <tbody>
      ${rows.map(row)}
    </tbody>
  </table>`;
}

// A figure on a blue that deepens with its `share`.
export function shaded(text, share) {
  const style = `background: rgb(47 111 222 / ${0.85 * share}); color: ${share > 0.7 ? "white" : ""}`;
  return html`<span class="shaded" .style=${style}>${text}</span>`;
}

export const hint = (words) => html`<p class="hint">${words}</p>`;
// It appears once a wait has gone on for some seconds.
export const patience = html`<span class="late">A first use compiles, for up to a minute.</span>`;
export const isPhone = () => matchMedia("(max-width: 760px)").matches; // as in the style sheets
