// Which part of the network is in view: dragging, the wheel, and two fingers.
import { state, update } from "./store.js";

const FAR = 0.7; // below this scale, a card shows only its name and its likeliest state
const MAP = 0.35; // and below this, only its colour
const READABLE = 0.9;
const LEAST_TO_OPEN = 0.45; // a network that would be smaller opens on one card and its neighbours
const SLOP = 6; // pixels that a pointer may stray, and still click

const camera = { x: 0, y: 0, scale: 1 };
const pointers = new Map();
let dragging = false;
let isFitted = false; // until the user moves the camera
let observed = null; // the element whose size is watched
let following = null; // the model that the camera was last set for

const view = () => document.getElementById("view");

function look(changes) {
  const { x, y, scale } = Object.assign(camera, changes);
  if (changes) isFitted = false;
  const board = document.getElementById("board");
  board.style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
  board.classList.toggle("map", scale < MAP);
  const far = scale < FAR;
  if (far !== state.far) update({ far });
}

export const pan = (dx, dy) => look({ x: camera.x + dx, y: camera.y + dy });

export function zoom(factor, x = view().clientWidth / 2, y = view().clientHeight / 2) {
  const scale = Math.min(2.5, Math.max(0.02, camera.scale * factor));
  const ratio = scale / camera.scale;
  look({ scale, x: x - (x - camera.x) * ratio, y: y - (y - camera.y) * ratio });
}

function centre([x, y, width, height], scale) {
  const { clientWidth, clientHeight } = view();
  look({
    scale,
    x: clientWidth / 2 - (x + width / 2) * scale,
    y: clientHeight / 2 - (y + height / 2) * scale,
  });
}

function fittingScale() {
  const { width, height } = state.model;
  return Math.min(1.15, view().clientWidth / width, view().clientHeight / height);
}

export function fit() {
  centre([0, 0, state.model.width, state.model.height], fittingScale());
  isFitted = true;
}

export function fitIfLegible() {
  if (view() && fittingScale() >= FAR) fit();
}

// A network that was fitted stays so when its room changes, unless its cards would lose detail.
const resizes = new ResizeObserver(() => {
  if (view() && isFitted && fittingScale() >= (state.far ? MAP : FAR)) fit();
});

export function reveal({ box }) {
  const [left, top] = [camera.x + box[0] * camera.scale, camera.y + box[1] * camera.scale];
  const [right, bottom] = [left + box[2] * camera.scale, top + box[3] * camera.scale];
  const inside =
    left >= 0 && top >= 0 && right <= view().clientWidth && bottom <= view().clientHeight;
  if (!inside || camera.scale < FAR) centre(box, Math.max(camera.scale, READABLE));
}

// From the screen to the board.
export function locate({ clientX, clientY }) {
  const frame = view().getBoundingClientRect();
  return [
    (clientX - frame.left - camera.x) / camera.scale,
    (clientY - frame.top - camera.y) / camera.scale,
  ];
}

// After each drawing. If most cards of a new model have kept their places, so does the picture.
export function follow() {
  const { model } = state;
  if (!view()) return;
  if (view() !== observed) {
    resizes.disconnect();
    resizes.observe((observed = view()));
  }
  const before = following;
  following = model;
  const shift = before && before !== model && commonShift(before, model);
  if (before === model) look();
  else if (shift) pan(-shift[0] * camera.scale, -shift[1] * camera.scale);
  else if (fittingScale() >= LEAST_TO_OPEN) fit();
  else centre(mainVariable(model).box, READABLE);
}

function commonShift(before, after) {
  const middle = ({ box: [x, y, width, height] }) => [x + width / 2, y + height / 2];
  const shifts = after.variables
    .filter(({ name }) => before.byName.has(name))
    .map((one) => middle(one).map((at, axis) => at - middle(before.byName.get(one.name))[axis]));
  const sharing = ([x, y]) => shifts.filter(([u, v]) => Math.hypot(x - u, y - v) < 2).length;
  return shifts.find((shift) => 2 * sharing(shift) >= shifts.length);
}

function mainVariable({ variables, arcs, byName, target }) {
  const ends = arcs.flatMap((arc) => arc.ends);
  const degrees = variables.map(({ index }) => ends.filter((end) => end === index).length);
  return byName.get(state.selected ?? target) ?? variables[degrees.indexOf(Math.max(...degrees))];
}

export function onWheel(event) {
  event.preventDefault();
  const frame = view().getBoundingClientRect();
  const speed = event.ctrlKey ? 100 : 500; // a touchpad's pinch comes as small turns with Ctrl
  zoom(Math.exp(-event.deltaY / speed), event.clientX - frame.left, event.clientY - frame.top);
}

export function onPointerDown(event) {
  if (event.isPrimary) {
    pointers.clear();
    dragging = false;
  }
  if (event.target.tagName !== "INPUT") pointers.set(event.pointerId, event);
}

export function onPointerMove(event) {
  const last = pointers.get(event.pointerId);
  if (!last || !event.buttons) return;
  if (!dragging && distance(event, last) < SLOP) return;
  dragging = true;
  view().setPointerCapture(event.pointerId); // so that letting go is no click
  const other = [...pointers.values()].find((pointer) => pointer !== last);
  pointers.set(event.pointerId, event);
  if (!other) return pan(event.clientX - last.clientX, event.clientY - last.clientY);
  const frame = view().getBoundingClientRect();
  const factor = distance(event, other) / (distance(last, other) || 1);
  zoom(factor, other.clientX - frame.left, other.clientY - frame.top);
}

export const onPointerUp = (event) => pointers.delete(event.pointerId);

const distance = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
