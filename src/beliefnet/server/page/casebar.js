// The strip above the cards: the findings of each case, and how far the figures can be trusted.
import { CASES } from "./card.js";
import { ask, withCase, withdraw } from "./cases.js";
import { chance, findingText } from "./format.js";
import { toLink } from "./link.js";
import { html, nothing } from "./lit.js";
import { search } from "./search.js";
import { state, update, variableNamed } from "./store.js";
import { sentence } from "./wording.js";

const COPIED_MS = 1500;

let copied = false;

async function copyLink() {
  const link = location.origin + toLink(state.shown, state.selected);
  try {
    await navigator.clipboard.writeText(link);
  } catch {
    return prompt("The link to what is shown", link); // only secure pages have a clipboard
  }
  copied = true;
  update();
  setTimeout(() => {
    copied = false;
    update();
  }, COPIED_MS);
}

// The second case begins as a copy of the first, and is the one to change.
function compare() {
  const isOn = state.wanted.cases.length > 1;
  const copies = (list) => list.slice(0, 1).flatMap((first) => (isOn ? [first] : [first, first]));
  const shown = { ...state.shown, cases: copies(state.shown.cases) };
  update({ shown, answers: copies(state.answers), active: isOn ? 0 : 1 });
  ask({ ...state.wanted, cases: copies(state.wanted.cases) });
}

export function caseBar() {
  const { wanted, model } = state;
  const intervals = html`<button
    aria-pressed=${wanted.intervals}
    title="Where each probability could lie, given how much data it rests on (95%)"
    @click=${() => ask({ ...wanted, intervals: !wanted.intervals })}
  >
    Intervals
  </button>`;
  return html`<section class="casebar" aria-label="The case">
    ${search()}
    <div class="cases">${wanted.cases.map(oneCase)}</div>
    <div class="row">
      <button aria-pressed=${wanted.cases.length > 1} @click=${compare}>Compare</button>
      ${model.intervals ? intervals : nothing}
      <button @click=${copyLink}>${copied ? "Copied" : "Copy link"}</button>
    </div>
  </section>`;
}

function oneCase(findings, index, cases) {
  const latest = new Map(findings.map((finding) => [finding.variable, finding]));
  const chip = (finding) =>
    html`<button
      class="chip ${finding.forced ? "forced" : ""}"
      title="Take this finding back"
      @click=${() => withdraw(finding.variable, index)}
    >
      ${findingText(finding)}
    </button>`;
  const chooser = html`<button
    class="which ${CASES[index]}"
    title="Clicks change this case"
    aria-pressed=${index === state.active}
    ?disabled=${index >= state.shown.cases.length}
    @click=${() => update({ active: index })}
  >
    Case ${CASES[index].toUpperCase()}
  </button>`;
  const ending = html`<button class="link" @click=${() => withCase([], index)}>Clear</button>
    <span class="hint figures">${likelihood(index)}</span>`;
  return html`<div class="case">
    ${cases.length > 1 ? chooser : nothing} ${[...latest.values()].map(chip)}
    ${findings.length ? ending : html`<span class="hint">No findings. Choose a state.</span>`}
  </div>`;
}

// An exact number has a density and no probability, so nothing is said of it.
function likelihood(index) {
  const observed = state.shown.cases[index]?.filter((finding) => !finding.forced) ?? [];
  const isPoint = ({ variable, values }) => {
    const { numeric, keys } = variableNamed(variable);
    return numeric && !keys.includes(values[0]) && !values[0].includes("..");
  };
  const log = state.answers[index]?.log_evidence;
  if (!observed.length || observed.some(isPoint) || !Number.isFinite(log)) return "";
  return `Chance of seeing this: ${chance(log)}`;
}

// What an intervention's answer rests on, if the data did not show it.
export function caution() {
  const doubts = state.answers.flatMap(({ doubt }) => (doubt ? [sentence(doubt)] : []));
  return doubts.length ? html`<p id="caution" role="status">${doubts[0]}</p>` : nothing;
}

export function approximation() {
  const { answers } = state;
  const worst = answers.find(({ converged }) => !converged) ?? answers.find(({ exact }) => !exact);
  if (!worst) return nothing;
  const style = worst.converged ? "" : "grave";
  return html`<p id="approximate" class=${style} role="status">${worst.warning}</p>`;
}
