// What a card shows of a variable: a bar for each state, or a histogram, for one case or two.
import { enter, findingOf, toggle } from "./cases.js";
import { number, percent, sum } from "./format.js";
import { guard, html, nothing, svg } from "./lit.js";
import { goTo } from "./navigation.js";
import { state } from "./store.js";

const MOST_ROWS = 6; // as in viewer.py
const CARD_ROOM = 26;
export const CASES = ["a", "b"]; // their classes, which give them their colours

export const beliefsOf = ({ index }) => state.answers.map((answer) => answer.beliefs[index]);
export const shownFinding = ({ name }) => findingOf(name, state.active, state.shown);

export function cardClass(variable) {
  const finding = shownFinding(variable);
  const classes = ["card", variable.kind];
  if (finding) classes.push(finding.forced ? "forced" : "observed");
  if (variable.name === state.model.target) classes.push("target");
  if (variable.name === state.selected) classes.push("selected");
  return classes.join(" ");
}

function tagOf(variable) {
  if (shownFinding(variable)?.forced) return "set";
  if (variable.name === state.model.target) return "target";
  return ["decision", "utility"].includes(variable.kind) ? variable.kind : "";
}

// Of hundreds of cards, only those whose figures or findings have changed are drawn again.
export function cardBody(variable) {
  const shown = [beliefsOf(variable), shownFinding(variable), findingOf(variable.name)];
  return guard([variable, JSON.stringify(shown)], () => contents(variable));
}

function contents(variable) {
  const tag = tagOf(variable);
  const { name } = variable;
  return html`
    <button class="name" tabindex="-1" title=${variable.title ?? name} @click=${() => goTo(name)}>
      <span>${name}</span>${tag ? html`<small>${tag}</small>` : nothing}
    </button>
    ${variable.numeric ? plot(variable) : nothing}
    ${variable.edges ? valueBox(variable, -1) : nothing}
    ${variable.kind === "utility" ? utility(variable) : rows(variable)}
  `;
}

// A card that is far away has its name, which may break between words, and its gist.
export function distant(variable) {
  const { name } = variable;
  const words = name.split(/(?<=\p{Ll})(?=\p{Lu})|(?<=[_.])/u).map((word) => html`${word}<wbr />`);
  return html`<button class="gist" tabindex="-1" title=${name} @click=${() => goTo(name)}>
    <b>${words}</b><span>${gist(variable)}</span>
  </button>`;
}

function gist(variable) {
  const belief = beliefsOf(variable)[state.active];
  if (!belief) return nothing;
  if (variable.kind === "utility") return number(belief.utility);
  if (belief.histogram?.summary) return belief.histogram.summary;
  const best = belief.p.indexOf(Math.max(...belief.p));
  return html`<span>${variable.keys[best]}</span>: ${percent(belief.p[best])}`;
}

function utility(variable) {
  const figure = (belief, c) => html`<b class="figure ${CASES[c]}">${number(belief.utility)}</b>`;
  return html`<div class="state">
    <span class="label">expected</span>${beliefsOf(variable).map(figure)}
  </div>`;
}

// Of many states: the chosen ones and the likeliest, and then the rest as one.
function rows(variable) {
  const { keys, name } = variable;
  const row = (k) => stateRow(variable, k, (event) => toggle(name, keys[k], event.shiftKey), -1);
  if (keys.length <= MOST_ROWS) return keys.map((_, k) => row(k));
  const beliefs = beliefsOf(variable);
  const chosen = new Set(shownFinding(variable)?.values);
  const weights = keys.map(
    (key, k) => chosen.has(key) + Math.max(0, ...beliefs.map((b) => b.p[k])),
  );
  const order = [...keys.keys()].sort((i, j) => weights[j] - weights[i]);
  const rest = order.splice(MOST_ROWS - 1);
  const shares = beliefs.map(({ p }) => sum(rest.map((k) => p[k])));
  return html`${order.sort((i, j) => i - j).map(row)}
    <button class="state more" tabindex="-1" @click=${() => goTo(name)}>
      <span class="label">${rest.length} more</span>${shares.map(figure)}
    </button>`;
}

const figure = (p, c) => html`<span class="figure ${CASES[c]}">${percent(p)}</span>`;

export function stateRow(variable, k, onClick, tabIndex) {
  const key = variable.keys[k];
  const beliefs = beliefsOf(variable);
  const isChosen = shownFinding(variable)?.values.includes(key) ?? false;
  return html`<button
    class="state"
    title=${key}
    tabindex=${tabIndex}
    aria-pressed=${isChosen}
    @click=${onClick}
  >
    <span class="bars">${beliefs.map((belief, c) => bar(belief, k, c))}</span>
    <span class="label">${key}</span>${beliefs.map((belief, c) => figure(belief.p[k], c))}
  </button>`;
}

function bar({ p, intervals }, k, c) {
  const [low, high] = intervals?.[k] ?? [];
  const whisker = high > low ? `left: ${100 * low}%; right: ${100 - 100 * high}%` : undefined;
  return html`<span class=${CASES[c]}>
    <i .style=${`width: ${100 * p[k]}%`}></i>${whisker && html`<u .style=${whisker}></u>`}
  </span>`;
}

export function valueBox(variable, tabIndex, forced) {
  const typed = findingOf(variable.name)?.values.find((value) => !variable.keys.includes(value));
  const submit = ({ target }) => {
    const text = target.value.trim();
    enter(variable.name, text ? [text] : [], forced);
  };
  return html`<input
    class="value"
    tabindex=${tabIndex}
    aria-label="Value of ${variable.name}"
    placeholder=${variable.unit === "date" ? "date, or first..last" : "number, or low..high"}
    enterkeyhint="done"
    .value=${typed ?? ""}
    @change=${submit}
  />`;
}

// The histograms of two cases share an axis, which holds them both, and have the same area.
// There is `room` for so many characters below them.
export function plot(variable, room = CARD_ROOM) {
  const histograms = beliefsOf(variable).map((belief) => belief.histogram);
  const spread = histograms.filter(({ heights }) => heights.length);
  const ends = histograms.flatMap((histogram) => histogram.ends);
  const [low, high] = [Math.min(...ends), Math.max(...ends)];
  const place = (x) => (high > low ? (100 * (x - low)) / (high - low) : 50);
  const least = Math.min(...spread.map(area));
  const shape = (one, c) => svg`<path class=${CASES[c]} d=${outline(one, place, least)} />`;
  return html`
    <svg class="plot" viewBox="0 0 100 1" preserveAspectRatio="none" aria-hidden="true">
      ${histograms.map(shape)}
    </svg>
    ${axis(histograms, room)}
  `;
}

// Where room is short the ends give way first, and then the deviations.
function axis(histograms, room) {
  const fits = (...texts) => texts.join("").length <= room;
  const whole = histograms.map(({ summary }) => summary);
  const summaries = fits(...whole) ? whole : whole.map((text) => text.split(" ± ")[0]);
  const { low, high } = histograms[0] ?? {};
  const hasEnds = histograms.length === 1 && fits(low, ...whole, high);
  return html`<div class="axis">
    <span>${hasEnds ? low : ""}</span>
    ${summaries.map((text, c) => html`<b class="figure ${CASES[c]}">${text}</b>`)}
    <span>${hasEnds ? high : ""}</span>
  </div>`;
}

const area = ({ ends, heights }) => (sum(heights) * (ends[1] - ends[0])) / heights.length || 1;

function outline(histogram, place, wantedArea) {
  const { ends, heights } = histogram;
  if (!ends.length) return ""; // its value is a word
  const [left, right] = ends.map(place);
  if (!heights.length) return `M${Math.min(Math.max(left - 1, 0), 98)},1 V0 h2 V1 Z`;
  const step = (right - left) / heights.length;
  const bars = heights.map((height) => `V${1 - (height * wantedArea) / area(histogram)} h${step}`);
  return `M${left},1 ${bars.join(" ")} V1 Z`;
}
