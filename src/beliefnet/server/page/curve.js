// What if: the selected variable's answer at each value of another, with the case held fixed.
import { CASES } from "./card.js";
import { percent, quantity } from "./format.js";
import { html, nothing, svg } from "./lit.js";
import { remotes } from "./remote.js";
import { state, variableNamed } from "./store.js";
import { subject } from "./why.js";
import { checkbox, dropdown, hint, table } from "./widgets.js";
import { sentence } from "./wording.js";

const [LEFT, RIGHT, TOP, BOTTOM] = [58, 312, 10, 150]; // of the marks in a chart

export function whatIf(variable, choices, pick) {
  const names = state.model.variables.map(({ name }) => name).filter((n) => n !== variable.name);
  if (!names.length) return hint("There is no other variable.");
  const { key, control } = subject(variable, choices, pick);
  const along = names.includes(choices.along) ? choices.along : (variable.parents[0] ?? names[0]);
  const forced = choices.alongForced ?? false;
  const show = key === null ? (y) => quantity(y, variable.unit) : percent;
  const draw = (curves) => {
    const series = curves.map(({ points }) => points.filter(({ y }) => y !== null));
    if (!series.flat().length) return hint("The findings rule out every value.");
    const isLine = variableNamed(along).numeric;
    return html`${isLine ? lines(series, show, along) : bars(series, show, key)}
    ${isLine && key === null ? hint("The band holds 90% of cases.") : nothing}
    ${curves[0].doubt ? hint(sentence(curves[0].doubt)) : nothing}
    ${curves.every(({ exact }) => exact) ? nothing : hint("These figures come from sampling.")}`;
  };
  const about = { target: variable.name, state: key, along, forced };
  const bodies = state.shown.cases.map((findings) => ({ findings, ...about }));
  return html`<label class="field">Follow ${control}</label>
    <label class="field">
      along ${dropdown("Variable to try", names, along, (name) => pick({ along: name }))}
    </label>
    ${checkbox("Set it by intervention", forced, (alongForced) => pick({ alongForced }))}
    ${remotes("curve", bodies, draw)}`;
}

// `series` has the points of each case.
function bars(series, show, key) {
  const ends = series.flat().map(({ y }) => y);
  const low = Math.min(0, ...ends);
  const high = key === null ? Math.max(0, ...ends) : 1;
  const bar = (point, c) =>
    html`<span class="meter ${CASES[c]}">
      <i .style=${`width: ${point ? (100 * (point.y - low)) / (high - low || 1) : 0}%`}></i>
    </span>`;
  const figure = (point, c) =>
    html`<span class="figure ${CASES[c]}">${point ? show(point.y) : "–"}</span>`;
  const values = new Set(series.flat().map(({ value }) => value));
  const rows = [...values].map((value) => {
    const points = series.map((own) => own.find((point) => point.value === value));
    return [value, points.map(bar), ...points.map(figure)];
  });
  return table([], rows, "numbers");
}

// Round numbers, from at most `low` to at least `high`.
function ticks(low, high) {
  const span = Math.max(high - low, Math.abs(high) / 100) || 1;
  const power = 10 ** Math.floor(Math.log10(span / 5));
  const step = [1, 2, 5, 10].map((digit) => digit * power).find((size) => size >= span / 5);
  const first = Math.floor(low / step);
  const steps = Math.ceil(high / step) - first || 1;
  return Array.from({ length: steps + 1 }, (_, i) => +((first + i) * step).toPrecision(12));
}

function lines(series, show, along) {
  const ordered = series.flat().sort((a, b) => a.x - b.x);
  const [first, last] = [ordered[0], ordered.at(-1)];
  const heights = ordered.flatMap(({ y, low = y, high = y }) => [low, high]);
  const levels = ticks(Math.min(...heights), Math.max(...heights));
  const across = (x) => LEFT + ((RIGHT - LEFT) * (x - first.x)) / (last.x - first.x || 1);
  const up = (y) => BOTTOM - ((BOTTOM - TOP) * (y - levels[0])) / (levels.at(-1) - levels[0]);
  const rule = (y) => svg`<path class="rule" d="M${LEFT},${up(y)} H${RIGHT}" />
    <text x=${LEFT - 6} y=${up(y) + 4} text-anchor="end">${show(y)}</text>`;
  const dot = ({ x, y, value }) =>
    svg`<circle cx=${across(x)} cy=${up(y)} r="3"><title>${value}: ${show(y)}</title></circle>`;
  const line = (points, c) => {
    const trace = (part) => points.map((one) => `${across(one.x)},${up(one[part] ?? one.y)}`);
    return svg`<g class=${CASES[c]}>
      <polygon points=${[...trace("low"), ...trace("high").reverse()].join(" ")} />
      <polyline points=${trace("y").join(" ")} />
      ${points.map(dot)}
    </g>`;
  };
  return html`<svg class="chart" viewBox="0 0 320 176" role="img" aria-label="Along ${along}">
    ${levels.map(rule)} ${series.map(line)}
    <text x=${LEFT} y="168">${first.value}</text>
    <text x=${(LEFT + RIGHT) / 2} y="168" text-anchor="middle">${along}</text>
    <text x=${RIGHT} y="168" text-anchor="end">${last.value}</text>
  </svg>`;
}
