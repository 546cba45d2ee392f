// The cards: as a network, with its arcs and its camera, or as a list.
import * as camera from "./camera.js";
import { cardBody, cardClass, gist } from "./card.js";
import { approximation } from "./casebar.js";
import { findingOf, select } from "./cases.js";
import { html, nothing, svg } from "./lit.js";
import { state, update, variableNamed } from "./store.js";

const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const HEAD = 10; // the length of an arrow's head

const cardOf = ({ index }) => document.querySelector(`.card[data-index="${index}"]`);
export const variableAt = (element) =>
  state.model.variables[element?.closest(".card")?.dataset.index];

// Select a variable, bring it into view, and give it the keyboard.
export async function goTo(name) {
  select(name);
  await visit(variableNamed(name));
}

async function visit(variable) {
  await Promise.resolve(); // until the page is drawn: a panel that opens takes room
  if (!state.asList) camera.reveal(variable);
  await Promise.resolve();
  cardOf(variable).querySelector("button").focus({ preventScroll: !state.asList });
}

// `editor` may add `tools` for the corner, `arcs`, and a `handle` on each card.
export function board(editor) {
  const choose = (label, asList) =>
    html`<button aria-pressed=${state.asList === asList} @click=${() => update({ asList })}>
      ${label}
    </button>`;
  return html`
    <div class="tools">
      <div class="joined">${choose("Network", false)}${choose("List", true)}</div>
      ${state.asList ? nothing : zoomButtons} ${editor?.tools()} ${approximation()}
    </div>
    ${state.asList ? list() : network(editor)}
  `;
}

const zoomButtons = html`<div class="joined">
  <button aria-label="Zoom out" @click=${() => camera.zoom(0.8)}>−</button>
  <button aria-label="Zoom in" @click=${() => camera.zoom(1.25)}>+</button>
  <button @click=${camera.fit}>Fit</button>
</div>`;

function list() {
  const { variables, target } = state.model;
  const ordered = variables.toSorted((a, b) => (b.name === target) - (a.name === target));
  return html`<div id="list" class="figures" tabindex="0" @keydown=${onKey}>
    ${ordered.map((variable) => card(variable, "", cardBody(variable)))}
  </div>`;
}

function card(variable, style, body) {
  return html`<div
    class=${cardClass(variable)}
    role="group"
    aria-label=${variable.name}
    data-index=${variable.index}
    .style=${style}
  >
    ${body}
  </div>`;
}

function network(editor) {
  const placed = (variable) => {
    const [x, y, width, height] = variable.box;
    const style = `left: ${x}px; top: ${y}px; width: ${width}px; height: ${height}px`;
    const body = state.far ? distant(variable) : [cardBody(variable), editor?.handle(variable)];
    return card(variable, style, body);
  };
  return html`<div
    id="view"
    class="figures ${state.far ? "far" : ""}"
    tabindex="0"
    aria-label="The network. The arrow keys move among its cards."
    @keydown=${onKey}
    @wheel=${{ handleEvent: camera.onWheel, passive: false }}
    @pointerdown=${camera.onPointerDown}
    @pointermove=${camera.onPointerMove}
    @pointerup=${camera.onPointerUp}
    @pointercancel=${camera.onPointerUp}
  >
    <div id="board">
      <svg id="arcs" aria-hidden="true">${state.model.arcs.map(arc)}${editor?.arcs()}</svg>
      ${state.model.variables.map(placed)}
    </div>
  </div>`;
}

function distant(variable) {
  return html`<button
    class="gist"
    tabindex="-1"
    title=${variable.name}
    @click=${() => goTo(variable.name)}
  >
    <b>${variable.name}</b><span>${gist(variable)}</span>
  </button>`;
}

function arc(routed) {
  const [parent, child] = routed.ends.map((end) => state.model.variables[end]);
  const classes = [];
  if (state.selected !== null) {
    classes.push([parent.name, child.name].includes(state.selected) ? "near" : "apart");
  }
  if (findingOf(child.name, state.active, state.shown)?.forced) classes.push("cut");
  return arrow(parent.moved || child.moved ? straight(parent.box, child.box) : routed, classes);
}

export function arrow({ path, head }, classes) {
  return svg`<g class=${classes.join(" ")}><path d=${path} /><polygon points=${head.join(" ")} /></g>`;
}

const middle = ([x, y, width, height]) => [x + width / 2, y + height / 2];

// From the edge of one box to the edge of another.
export function straight(from, to) {
  const [dx, dy] = middle(to).map((at, axis) => at - middle(from)[axis] || 1e-6);
  const edge = (box, sign) => {
    const share = sign * Math.min(box[2] / 2 / Math.abs(dx), box[3] / 2 / Math.abs(dy));
    return [middle(box)[0] + share * dx, middle(box)[1] + share * dy];
  };
  const tip = edge(to, -1);
  const [u, v] = [dx, dy].map((length) => (HEAD * length) / Math.hypot(dx, dy));
  const [x, y] = [tip[0] - u, tip[1] - v];
  const head = [tip, [x + 0.4 * v, y - 0.4 * u], [x - 0.4 * v, y + 0.4 * u]];
  return { path: `M${edge(from, 1)} L${[x, y]}`, head };
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const isTyping = event.target.tagName === "INPUT";
  if (!Object.hasOwn(DIRECTIONS, event.key)) {
    if (isTyping || state.asList) return;
    if (["+", "="].includes(event.key)) camera.zoom(1.25);
    if (event.key === "-") camera.zoom(0.8);
    if (event.key === "0") camera.fit();
    return;
  }
  const [dx, dy] = DIRECTIONS[event.key];
  if (dx && isTyping) return; // they move the caret
  event.preventDefault();
  if (event.shiftKey && !state.asList) camera.pan(-80 * dx, -80 * dy);
  else step(event.target, dx, dy);
}

// Up and down walk through a card, then on to the nearest card that way; left and right go at once.
function step(element, dx, dy) {
  const { variables } = state.model;
  const here = variableAt(element);
  if (!here) return visit(variableNamed(state.selected) ?? variables[0]);
  const stops = [...cardOf(here).querySelectorAll("button, input")];
  const next = dy && stops[stops.indexOf(element) + dy];
  if (next) return next.focus();
  const origin = cardOf(here).getBoundingClientRect();
  const costs = variables.map((other) => {
    const { left, top } = cardOf(other).getBoundingClientRect();
    const [x, y] = [left - origin.left, top - origin.top];
    const ahead = x * dx + y * dy;
    return ahead > 1 ? ahead + 2 * Math.abs(x * dy + y * dx) : Infinity;
  });
  const least = Math.min(...costs);
  if (least < Infinity) visit(variables[costs.indexOf(least)]);
}
