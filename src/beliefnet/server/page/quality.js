// How good a learned model is on rows that it had not seen.
import { number, percent, sum } from "./format.js";
import { html, nothing, svg } from "./lit.js";
import { state } from "./store.js";
import { hint, shaded, table } from "./widgets.js";
import { sentence } from "./wording.js";

const MOST_CLASSES = 12;
const NO_TARGET =
  "This is for whole rows. To see how well one column is predicted, choose it under Data.";

export function quality() {
  const { quality: found, notes } = state.model;
  const remarks = [...notes, ...(found.notes ?? [])];
  return html`<main class="page" id="quality">
    <h2>How good it is</h2>
    <p>${found.how}</p>
    <div class="tiles">${found.measures.map(tile)}</div>
    ${state.session && !state.model.target ? hint(NO_TARGET) : nothing}
    <div class="tiles wide">
      ${found.calibration ? calibration(found.calibration) : nothing}
      ${found.confusion ? confusion(found) : nothing}
    </div>
    ${remarks.length ? html`<h3>Notes from learning</h3>` : nothing}
    ${remarks.map((note) => hint(sentence(note)))}
  </main>`;
}

function tile({ name, value, baseline, meaning }) {
  return html`<section class="tile">
    <h3>${name}</h3>
    <p class="large">${value}</p>
    ${baseline ? html`<p>${baseline}</p>` : nothing} ${hint(meaning)}
  </section>`;
}

function calibration({ stated, observed, cases }) {
  const [x, y] = [(p) => 50 + 240 * p, (p) => 210 - 200 * p];
  const dot = (p, i) => svg`<circle cx=${x(p)} cy=${y(observed[i])}
    r=${2.5 + 5 * Math.sqrt(cases[i] / Math.max(...cases))}>
    <title>${percent(p)} came true in ${percent(observed[i])} of ${number(cases[i])}</title>
  </circle>`;
  const tick = (p) => svg`<path class="rule" d="M${x(0)},${y(p)} H${x(1)}" />
    <text x="44" y=${y(p) + 4} text-anchor="end">${100 * p}%</text>
    <text x=${x(p)} y="228" text-anchor="middle">${100 * p}%</text>`;
  return html`<section class="tile">
    <h3>Can its probabilities be trusted?</h3>
    <svg class="chart a" viewBox="0 0 320 236" role="img" aria-label="Calibration">
      ${[0, 0.5, 1].map(tick)}
      <path class="rule ideal" d="M${x(0)},${y(0)} L${x(1)},${y(1)}" />
      <polyline points=${stated.map((p, i) => `${x(p)},${y(observed[i])}`).join(" ")} />
      ${stated.map(dot)}
    </svg>
    ${hint("Across: what it said. Up: how often that came true. The dashed line is perfect.")}
  </section>`;
}

function confusion({ states, confusion: counts }) {
  const totals = counts.map(sum);
  const commonest = [...states.keys()].sort((i, j) => totals[j] - totals[i]).slice(0, MOST_CLASSES);
  const kept = commonest.sort((i, j) => i - j);
  const cell = (i, j) => shaded(number(counts[i][j]), counts[i][j] / (totals[i] || 1));
  const rows = kept.map((i) => [`was ${states[i]}`, ...kept.map((j) => cell(i, j))]);
  return html`<section class="tile">
    <h3>What does it confuse?</h3>
    <div class="scroll">${table(["", ...kept.map((j) => `said ${states[j]}`)], rows, "grid")}</div>
    ${hint(`Counts of cases${kept.length < states.length ? ", for the commonest states" : ""}.`)}
  </section>`;
}
