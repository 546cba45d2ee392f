// The cards: as a network, with its arcs and its camera, or as a list.
import * as camera from "./camera.js";
import { cardBody, cardClass, distant } from "./card.js";
import { approximation, caution } from "./casebar.js";
import { findingOf } from "./cases.js";
import { html, nothing, svg } from "./lit.js";
import { onKey } from "./navigation.js";
import { state, update } from "./store.js";

const HEAD = 10; // the length of an arrow's head

// `editor` may add `tools` for the corner, `arcs`, and a `handle` on each card.
export function board(editor) {
  const choose = (label, asList) =>
    html`<button aria-pressed=${state.asList === asList} @click=${() => update({ asList })}>
      ${label}
    </button>`;
  return html`
    <div class="tools">
      <div class="joined">${choose("Network", false)}${choose("List", true)}</div>
      ${state.asList ? nothing : zoomButtons} ${editor?.tools()} ${caution()} ${approximation()}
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
