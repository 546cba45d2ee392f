// Going from card to card, by name or with the keyboard.
import * as camera from "./camera.js";
import { select } from "./cases.js";
import { state, update, variableNamed } from "./store.js";

const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const cardOf = ({ index }) => document.querySelector(`.card[data-index="${index}"]`);
export const variableAt = (element) =>
  state.model.variables[element?.closest(".card")?.dataset.index];

// Select a variable, bring it into view, and give it the keyboard.
export async function goTo(name) {
  select(name);
  await visit(variableNamed(name));
}

// Open a tab of the side panel, which may lie below the fold.
export async function openTopic(topic) {
  update({ topic });
  await Promise.resolve(); // until the page is drawn
  document.getElementById("details")?.scrollIntoView({ block: "nearest" });
}

async function visit(variable) {
  await Promise.resolve(); // until the page is drawn: a panel that opens takes room
  if (!state.asList) camera.reveal(variable);
  await Promise.resolve();
  cardOf(variable).querySelector("button").focus({ preventScroll: true });
  if (state.asList) cardOf(variable).scrollIntoView({ block: "nearest" });
}

export function onKey(event) {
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
