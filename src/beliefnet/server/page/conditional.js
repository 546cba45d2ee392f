// How a variable depends on its parents: its table, or the curves and bars of its terms.
import { number } from "./format.js";
import { html, nothing } from "./lit.js";
import { remote } from "./remote.js";
import { hint, shaded, table } from "./widgets.js";

const MOST_CELLS = 5000;

export function conditional(variable) {
  return withTable(variable, (found) => {
    if (found.svg) return terms(variable, found);
    const cell = (x) => (variable.kind === "utility" ? number(x) : shaded(number(x), x));
    return grid(variable, found, (numbers) => numbers.map(cell));
  });
}

export function withTable({ name }, draw) {
  return remote(`table?${new URLSearchParams({ variable: name })}`, null, draw);
}

// `cells(numbers, place)` draws the numbers of a row.
export function grid(variable, found, cells) {
  const columns = variable.kind === "utility" ? ["utility"] : variable.keys;
  const rows = found.rows
    .slice(0, Math.ceil(MOST_CELLS / columns.length))
    .map((row, r) => [...row.given.map(String), ...cells(row.probabilities ?? row.utilities, r)]);
  const cut = `The first ${rows.length} of ${found.total.toLocaleString("en")} rows.`;
  return html`<div class="scroll" tabindex="0">
      ${table([...found.parents, ...columns], rows, "grid")}
    </div>
    ${found.total > rows.length ? hint(cut) : nothing}`;
}

function terms(variable, { svg, text, parents }) {
  const picture = `data:image/svg+xml,${encodeURIComponent(svg)}`;
  const guide =
    "Each panel shows what one parent, or a pair, adds on its own, the strongest first. Log odds " +
    "of 0.7 double the odds. A latent value is the number on a scale where it is bell-shaped.";
  return html`${parents.length ? hint(guide) : hint("It has no parents.")}
    ${variable.kind === "normal" ? html`<pre class="scroll">${text}</pre>` : nothing}
    <img src=${picture} alt="The effect of each parent on ${variable.name}" />`;
}
