// What if: the selected variable's answer at each value of another, with the case held fixed.
import { CASES } from "./card.js";
import { percent, quantity } from "./format.js";
import { html, nothing, svg } from "./lit.js";
import { remote } from "./remote.js";
import { state, variableNamed } from "./store.js";
import { subject } from "./why.js";
import { checkbox, dropdown, hint, table } from "./widgets.js";

const [LEFT, RIGHT, TOP, BOTTOM] = [58, 312, 10, 150]; // of the marks in a chart

export function whatIf(variable, choices, pick) {
  const names = state.model.variables.map(({ name }) => name).filter((n) => n !== variable.name);
  if (!names.length) return hint("There is no other variable.");
  const { key, control } = subject(variable, choices, pick);
  const along = names.includes(choices.along) ? choices.along : (variable.parents[0] ?? names[0]);
  const forced = choices.alongForced ?? false;
  const findings = state.shown.cases[state.active];
  const show = key === null ? (y) => quantity(y, variable.unit) : percent;
  const draw = ({ points, exact }) => {
    const known = points.filter(({ y }) => y !== null);
    if (!known.length) return hint("The findings rule out every value.");
    const marks = variableNamed(along).numeric ? line(known, show, along) : bars(known, show, key);
    return html`${marks}
    ${key === null && variableNamed(along).numeric ? hint("The band holds 90% of cases.") : nothing}
    ${exact ? nothing : hint("These figures come from sampling.")}`;
  };
  return html`<label class="field">Follow ${control}</label>
    <label class="field">
      along ${dropdown("Variable to try", names, along, (name) => pick({ along: name }))}
    </label>
    ${checkbox("Set it by intervention", forced, (alongForced) => pick({ alongForced }))}
    ${remote("curve", { findings, target: variable.name, state: key, along, forced }, draw)}`;
}

function bars(points, show, key) {
  const ends = points.map(({ y }) => y);
  const low = Math.min(0, ...ends);
  const high = key === null ? Math.max(0, ...ends) : 1;
  const bar = (y) =>
    html`<span class="meter ${CASES[state.active]}">
      <i .style=${`width: ${(100 * (y - low)) / (high - low || 1)}%`}></i>
    </span>`;
  const rows = points.map(({ value, y }) => [value, bar(y), show(y)]);
  return table([], rows, "numbers");
}

function line(points, show, along) {
  const heights = points.flatMap(({ y, low = y, high = y }) => [low, high]);
  const [low, high] = [Math.min(...heights), Math.max(...heights)];
  const [first, last] = [points[0], points.at(-1)];
  const across = (x) => LEFT + ((RIGHT - LEFT) * (x - first.x)) / (last.x - first.x || 1);
  const up = (y) => BOTTOM - ((BOTTOM - TOP) * (y - low)) / (high - low > 1e-12 ? high - low : 1);
  const trace = (part) => points.map((point) => `${across(point.x)},${up(point[part] ?? point.y)}`);
  const rule = (y) => svg`<path class="rule" d="M${LEFT},${up(y)} H${RIGHT}" />
    <text x=${LEFT - 6} y=${up(y) + 4} text-anchor="end">${show(y)}</text>`;
  const dot = ({ x, y, value }) =>
    svg`<circle cx=${across(x)} cy=${up(y)} r="3"><title>${value}: ${show(y)}</title></circle>`;
  return html`<svg class="chart ${CASES[state.active]}" viewBox="0 0 320 176" role="img">
    <title>From ${show(first.y)} at ${first.value} to ${show(last.y)} at ${last.value}</title>
    ${[low, (low + high) / 2, high].map(rule)}
    <polygon points=${[...trace("low"), ...trace("high").reverse()].join(" ")} />
    <polyline points=${trace("y").join(" ")} />
    ${points.map(dot)}
    <text x=${LEFT} y="168">${first.value}</text>
    <text x=${(LEFT + RIGHT) / 2} y="168" text-anchor="middle">${along}</text>
    <text x=${RIGHT} y="168" text-anchor="end">${last.value}</text>
  </svg>`;
}
