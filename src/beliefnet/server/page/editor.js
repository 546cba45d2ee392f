// Changing the graph on the board. A model that was learned here changes by rules for its arcs,
// which take effect when it is learned again. Any other changes at once.
import { arrow, straight } from "./board.js";
import { fitIfLegible, locate } from "./camera.js";
import { select } from "./cases.js";
import { counted } from "./format.js";
import { html, nothing } from "./lit.js";
import { goTo, variableAt } from "./navigation.js";
import { change, changeRecipe, learn } from "./session.js";
import { complain, state, update, variableNamed } from "./store.js";
import { hint } from "./widgets.js";

const KINDS = { table: "Variable", decision: "Decision", utility: "Utility" };
const SPACING = [260, 140]; // between new cards

let draft = null; // the arc that is being drawn

const same = (a, b) => a[0] === b[0] && a[1] === b[1];
export const has = (arcs, arc) => arcs.some((other) => same(other, arc));

// `rule` is "required", "forbidden", or null for none.
export function setRule(arc, rule) {
  const columns = state.session.table.columns.map(({ name }) => name);
  const added = arc.find((name) => !columns.includes(name));
  if (added) return complain(new Error(`“${added}” is not a column, so its arcs take no rules.`));
  return changeRecipe((recipe) => {
    const rules = {};
    for (const kind of ["required", "forbidden"]) {
      rules[kind] = recipe[kind].filter((other) => !same(other, arc));
    }
    if (rule === "required") {
      rules.required = rules.required.filter((other) => !same(other, arc.toReversed()));
    }
    rules[rule]?.push(arc);
    return rules;
  });
}

export function requireArc(parent, child) {
  if (!state.session.learned) return nothing;
  const relearn = async () => (await setRule([parent, child], "required")) && learn();
  return html`<button class="primary" ?disabled=${state.session.job?.running} @click=${relearn}>
    Learn again with ${parent} → ${child}
  </button>`;
}

export function setArc(parent, child, isWanted) {
  if (state.session.learned) return setRule([parent, child], isWanted ? "required" : "forbidden");
  return change("edit", () => {
    const others = variableNamed(child).parents.filter((name) => name !== parent);
    return { variable: child, parents: isWanted ? [...others, parent] : others };
  });
}

// It takes the first free place in rows of three.
export async function addVariable(kind) {
  const middles = (state.model?.variables ?? []).map(({ box: [x, y, w, h] }) => [
    x + w / 2,
    y + h / 2,
  ]);
  const [left, top] = middles[0] ?? [0, 0];
  const place = (n) => [left + SPACING[0] * (n % 3), top + SPACING[1] * Math.floor(n / 3)];
  const isTaken = ([x, y]) =>
    middles.some(([u, v]) => Math.abs(x - u) < 220 && Math.abs(y - v) < 120);
  let [count, slot] = [1, 0];
  while (variableNamed(`${KINDS[kind]} ${count}`)) count += 1;
  while (isTaken(place(slot))) slot += 1;
  const variable = `${KINDS[kind]} ${count}`;
  await change("edit", { variable, add: kind, position: place(slot) });
  if (!variableNamed(variable)) return; // it was refused, or the server has gone
  update({ tab: "Model", editing: true });
  await goTo(variable);
  fitIfLegible();
  document.getElementById("rename")?.select();
}

// A diagram's plan is in the side panel when no variable is.
function toggleEditing() {
  if (state.editing && state.model.kind === "influence-diagram") select(null);
  update({ editing: !state.editing });
}

export function tools() {
  const add = ([kind, label]) =>
    html`<button @click=${() => addVariable(kind)}>+ ${label}</button>`;
  const toggle = html`<button aria-pressed=${state.editing} @click=${toggleEditing}>Edit</button>`;
  if (!state.editing) return toggle;
  return html`${toggle}
    <div class="joined">
      ${state.session.learned ? nothing : Object.entries(KINDS).map(add)}
      <button @click=${() => change("tidy")}>Tidy</button>
    </div>
    ${state.asList || state.far ? nothing : hint("Drag a green dot to another card to add an arc.")}`;
}

export function handle(variable) {
  if (!state.editing) return nothing;
  const dot = html`<span
    class="handle"
    title="Drag to another card to add an arc"
    @pointerdown=${(event) => drawArc(event, variable)}
  ></span>`;
  return html`<span class="grip" @pointerdown=${(event) => move(event, variable)}></span>
    ${variable.kind === "utility" ? nothing : dot}`;
}

function drag(down, onMove, onEnd) {
  down.stopPropagation(); // or the camera would pan
  const { target } = down;
  target.setPointerCapture(down.pointerId);
  target.onpointermove = (event) => {
    onMove(locate(event));
    update();
  };
  target.onpointerup = target.onpointercancel = (event) => {
    target.onpointermove = target.onpointerup = target.onpointercancel = null;
    onEnd(event);
    update();
  };
}

function drawArc(down, parent) {
  const stretch = ([x, y]) => (draft = straight(parent.box, [x, y, 0, 0]));
  drag(down, stretch, ({ clientX, clientY }) => {
    draft = null;
    const child = variableAt(document.elementFromPoint(clientX, clientY));
    if (child && child !== parent) setArc(parent.name, child.name, true);
  });
}

function move(down, variable) {
  const [left, top, width, height] = variable.box;
  const [startX, startY] = locate(down);
  const slide = ([x, y]) => {
    variable.moved ||= Math.hypot(x - startX, y - startY) > 4;
    if (variable.moved) variable.box = [left + x - startX, top + y - startY, width, height];
  };
  drag(down, slide, () => {
    if (!variable.moved) return select(variable.name);
    const position = [variable.box[0] + width / 2, variable.box[1] + height / 2];
    change("edit", { variable: variable.name, position });
  });
}

// The rules that the model does not follow yet, each with its kind.
function pending() {
  const { learned, table } = state.session;
  if (!learned || !state.model) return [];
  const isThere = ([parent, child]) => variableNamed(child)?.parents.includes(parent);
  const missing = table.recipe.required.filter((arc) => !isThere(arc));
  const unwanted = table.recipe.forbidden.filter(isThere);
  return [...missing.map((arc) => [arc, "required"]), ...unwanted.map((arc) => [arc, "forbidden"])];
}

export function arcs() {
  const drawn = pending().map(([arc, rule]) => {
    const [parent, child] = arc.map(variableNamed);
    if (!parent || !child) return nothing;
    const routed = state.model.arcs.find(({ ends }) => same(ends, [parent.index, child.index]));
    return arrow(routed ?? straight(parent.box, child.box), [rule]);
  });
  return [drawn, draft && arrow(draft, ["required"])];
}

export function pendingBanner() {
  const count = pending().length;
  if (!count) return nothing;
  return html`<div class="banner" id="pending">
    <p>${counted(count, "change")} to the arcs will take effect when the model is learned again.</p>
    <button class="primary" @click=${() => learn("other arcs")}>
      Learn, keeping the other arcs
    </button>
    <button @click=${() => learn()}>Learn, with a new search</button>
  </div>`;
}

export function arcRules(isShown = () => true) {
  const chips = (rule) =>
    state.session.table.recipe[rule]
      .filter(isShown)
      .map(
        (arc) =>
          html`<button
            class="chip ${rule}"
            title="Drop this rule"
            @click=${() => setRule(arc, null)}
          >
            ${arc.join(" → ")} ${rule}
          </button>`,
      );
  return html`<div class="case">${chips("required")}${chips("forbidden")}</div>`;
}
