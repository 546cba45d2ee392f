// Parts of the page that wait for the server. Each shows the answer to what it asks now, or that
// it is waiting, and never an older answer.
import { call } from "./api.js";
import { isHandled } from "./cases.js";
import { html } from "./lit.js";
import { state, update } from "./store.js";
import { patience } from "./widgets.js";

const requests = new Map();

const waiting = html`<p class="waiting" role="status">
  <i class="spinner"></i>Working… ${patience}
</p>`;

export const remote = (route, body, draw) => remotes(route, [body], ([value]) => draw(value));

// `draw` gets all the answers at once.
export function remotes(route, bodies, draw) {
  if (state.offline) return waiting;
  const asked = bodies.map((body) => use(route, body));
  const failed = asked.find(({ error }) => error);
  if (failed) return html`<p class="hint">${failed.error.message}</p>`;
  return asked.every(({ value }) => value) ? draw(asked.map(({ value }) => value)) : waiting;
}

function use(route, body) {
  const { revision } = state.model;
  const key = JSON.stringify([revision, route, body]);
  if (!requests.has(key)) requests.set(key, begin(route, body, revision));
  const request = requests.get(key);
  request.used = true;
  return request;
}

function begin(route, body, revision) {
  const request = { stopper: new AbortController() };
  call(route, { body, revision, signal: request.stopper.signal })
    .then((value) => (request.value = value))
    .catch((error) => isHandled(error) || (request.error = error))
    .then(() => request.stopper.signal.aborted || update());
  return request;
}

// After each drawing: what it did not use is forgotten, and stopped if it is under way.
export function dropUnused() {
  for (const [key, request] of requests) {
    if (!request.used) {
      request.stopper.abort();
      requests.delete(key);
    }
    request.used = false;
  }
}
