// The network as cards and arcs, with panning, zooming and moving about by keyboard.
import { byId, make, percent } from "./common.js";

const view = byId("view");
const board = byId("board");
const camera = { x: 0, y: 0, scale: 1 };
let size, nodes, arcs;

function look(changes) {
  Object.assign(camera, changes);
  board.classList.toggle("far", camera.scale < 0.3);
  board.style.transform = `translate(${camera.x}px, ${camera.y}px) scale(${camera.scale})`;
}

export function zoom(factor, x = view.clientWidth / 2, y = view.clientHeight / 2) {
  const scale = Math.min(3, Math.max(0.02, camera.scale * factor));
  const ratio = scale / camera.scale;
  look({ scale, x: x - (x - camera.x) * ratio, y: y - (y - camera.y) * ratio });
}

function centre(x, y, scale) {
  look({ scale, x: view.clientWidth / 2 - x * scale, y: view.clientHeight / 2 - y * scale });
}

export function fit() {
  const scale = Math.min(1.25, view.clientWidth / size.width, view.clientHeight / size.height);
  centre(size.width / 2, size.height / 2, scale * 0.96);
}

export function reveal(node) {
  const [x, y, width, height] = node.box;
  const [card, frame] = [node.card.getBoundingClientRect(), view.getBoundingClientRect()];
  const inside =
    card.left >= frame.left && card.right <= frame.right &&
    card.top >= frame.top && card.bottom <= frame.bottom;
  if (!inside || camera.scale < 0.5) centre(x + width / 2, y + height / 2, Math.max(camera.scale, 0.9));
}

function shape(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

export function build(model, layout, onState, onName, onNumber) {
  size = layout;
  arcs = layout.arcs.map(({ ends, path, head }) => {
    const element = shape("g", {});
    element.append(shape("path", { d: path }), shape("polygon", { points: head.join(" ") }));
    byId("arcs").append(element);
    return { ends, element };
  });
  nodes = model.variables.map((variable, index) => {
    const node = { ...variable, ...layout.nodes[index], index };
    const title = variable.title ?? variable.name;
    node.heading = make("button", { className: "name", title, tabIndex: index ? -1 : 0 }, variable.name);
    node.heading.onclick = () => onName(node);
    node.rows = node.keys.map((key) => {
      const [bar, number] = [make("i"), make("span", { className: "number" })];
      const label = make("span", { className: "label" }, key);
      const button = make("button", { className: "state", title: key, tabIndex: -1 },
        label, make("span", { className: "track" }, bar), number);
      button.onclick = (event) => onState(node, key, event.shiftKey);
      return { key, button, bar, number };
    });
    const states = make("div", { className: "states", tabIndex: -1 }, ...node.rows.map((row) => row.button));
    node.card = make("div", { className: "card", role: "group", ariaLabel: variable.name }, node.heading, states);
    if (node.numeric) states.before(...numberParts(node, onNumber));
    const [left, top, width, height] = node.box.map((length) => `${length}px`);
    Object.assign(node.card.style, { left, top, width, height });
    node.card.onkeydown = (event) => move(node, event);
    node.card.addEventListener("focusin", (event) => {
      for (const other of board.querySelectorAll('[tabindex="0"]')) other.tabIndex = -1;
      event.target.tabIndex = 0; // the board is one stop for Tab
      if (event.target.matches(":focus-visible")) reveal(node);
    });
    board.append(node.card);
    return node;
  });
  fit();
  return nodes;
}

// A histogram with its summary and its ends, and a box for a number or a range.
function numberParts(node, onNumber) {
  node.plot = make("div", { className: "plot", ariaHidden: "true" });
  node.axis = make("div", { className: "axis" });
  const placeholder = node.unit === "date" ? "date, or first..last" : "number, or low..high";
  node.input = make("input", { placeholder, ariaLabel: `Value of ${node.name}`, tabIndex: -1 });
  node.input.onchange = () => onNumber(node, node.input.value.trim());
  return [node.plot, node.axis, node.input];
}

function paintNumber(node, { summary, low, high, heights }, allowed) {
  node.plot.replaceChildren(...heights.map((share) => {
    const bar = make("i");
    bar.style.height = `${share * 100}%`;
    return bar;
  }));
  node.axis.replaceChildren(make("span", {}, low), make("b", {}, summary), make("span", {}, high));
  const typed = allowed?.find((key) => !node.keys.includes(key)) ?? "";
  if (typed || document.activeElement !== node.input) node.input.value = typed;
}

export function paint({ marginals, histograms }, evidence) {
  for (const node of nodes) {
    const allowed = evidence.get(node.name);
    node.card.classList.toggle("observed", Boolean(allowed));
    if (node.numeric) paintNumber(node, histograms[node.name], allowed);
    for (const { key, button, bar, number } of node.rows) {
      const p = (node.numeric ? marginals[node.name].words : marginals[node.name])[key];
      bar.style.width = `${p * 100}%`;
      number.textContent = percent(p);
      button.ariaPressed = String(allowed?.includes(key) ?? false);
    }
  }
}

export function mark(selected) {
  for (const node of nodes) node.card.classList.toggle("selected", node === selected);
  for (const { ends, element } of arcs) element.classList.toggle("near", ends.includes(selected.index));
}

const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

// Up and down walk through a card, then on to the nearest card that way; left and right go at once.
function move(node, event) {
  if (!Object.hasOwn(DIRECTIONS, event.key) || event.shiftKey) return;
  const [dx, dy] = DIRECTIONS[event.key];
  if (dx && event.target === node.input) return; // they move the caret
  event.preventDefault();
  const stops = [node.heading, node.input, ...node.rows.map((row) => row.button)].filter(Boolean);
  const next = dy && stops[stops.indexOf(event.target) + dy];
  if (next) return next.focus();
  const middle = ({ box: [x, y, width, height] }) => [x + width / 2, y + height / 2];
  const cost = (other) => {
    const [x, y] = middle(other).map((value, axis) => value - middle(node)[axis]);
    const ahead = x * dx + y * dy;
    return ahead > 1 ? ahead + 2 * Math.abs(x * dy + y * dx) : Infinity;
  };
  const nearest = nodes.reduce((best, other) => (cost(other) < cost(best) ? other : best), node);
  if (nearest !== node) nearest.heading.focus();
}

document.addEventListener("keydown", (event) => {
  if (event.target.tagName === "INPUT" || event.ctrlKey || event.metaKey || event.altKey) return;
  const actions = { "+": () => zoom(1.25), "=": () => zoom(1.25), "-": () => zoom(0.8), 0: fit };
  if (Object.hasOwn(actions, event.key)) actions[event.key]();
  if (event.shiftKey && Object.hasOwn(DIRECTIONS, event.key)) {
    const [dx, dy] = DIRECTIONS[event.key];
    look({ x: camera.x - 80 * dx, y: camera.y - 80 * dy });
  }
});

view.addEventListener("wheel", (event) => {
  const list = event.target.closest(".states");
  if (list && list.scrollHeight > list.clientHeight + 4 && camera.scale > 0.5) return;
  event.preventDefault();
  const frame = view.getBoundingClientRect();
  zoom(Math.exp(-event.deltaY / 500), event.clientX - frame.left, event.clientY - frame.top);
}, { passive: false });

view.onpointerdown = (down) => {
  if (down.target.closest(".card")) return;
  const [x, y] = [camera.x - down.clientX, camera.y - down.clientY];
  view.setPointerCapture(down.pointerId);
  view.onpointermove = (event) => look({ x: x + event.clientX, y: y + event.clientY });
};
view.onlostpointercapture = () => (view.onpointermove = null);
