// The page of `beliefnet workbench`: the viewer, with a table to learn from and an editor.
import { connect } from "./cases.js";
import { dataPage } from "./data.js";
import { arcs, handle, pendingBanner, requireArc, tools } from "./editor.js";
import { panel } from "./editpanel.js";
import { acceptDrops, downloads, filePicker } from "./files.js";
import { html, nothing } from "./lit.js";
import { change, open, refresh } from "./session.js";
import { show } from "./shell.js";
import { state } from "./store.js";

const travel = (steps) => change("travel", { steps });

function actions() {
  if (!state.session) return nothing;
  const { undo, redo, table } = state.session;
  const button = (label, what, steps) =>
    html`<button title="${label} ${what ?? ""}" ?disabled=${!what} @click=${() => travel(steps)}>
      ${label}
    </button>`;
  return html`<div class="joined">${button("Undo", undo, -1)}${button("Redo", redo, 1)}</div>
    <button ?disabled=${!table && !state.model} @click=${() => change("clear")}>New</button>
    ${filePicker("Open…", "open", open)} ${state.model ? downloads() : nothing}`;
}

function banner() {
  if (!state.session?.job?.running) return state.session && pendingBanner();
  const { stage, doing, done, total, seconds } = state.session.job;
  return html`<div class="banner" id="job" role="status">
    <progress value=${total ? done / total : nothing}></progress>
    <p>
      <b>${stage}</b> <span class="hint">${doing.toLowerCase()}, ${Math.round(seconds)} s</span>
    </p>
    <button @click=${() => change("cancel")}>Cancel</button>
  </div>`;
}

addEventListener("beforeunload", (event) => {
  if (state.session?.unsaved) event.preventDefault();
});

addEventListener("keydown", (event) => {
  if (!(event.ctrlKey || event.metaKey) || event.target.tagName === "INPUT") return;
  const key = event.key.toLowerCase();
  if (key === "z") travel(event.shiftKey ? 1 : -1);
  if (key === "y") travel(1);
});

acceptDrops();
show({
  pages: () => (state.session ? { Data: dataPage } : {}),
  actions,
  banner,
  editor: { tools, arcs, handle, panel, requireArc },
});
connect(refresh);
