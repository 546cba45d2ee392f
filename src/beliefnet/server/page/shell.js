// The frame of the page: its header, its tabs and its messages.
import { board } from "./board.js";
import { follow } from "./camera.js";
import { caseBar } from "./casebar.js";
import { hasIntervals, reload } from "./cases.js";
import { inspector } from "./inspector.js";
import { html, nothing, render } from "./lit.js";
import { quality } from "./quality.js";
import { dropUnused } from "./remote.js";
import { paintWith, state, title, update } from "./store.js";
import { isPhone, patience, tabs } from "./widgets.js";

// The workbench brings `pages` of its own, `actions` for the header, a `banner` and an `editor`.
export function show(extras = {}) {
  state.asList = isPhone();
  paintWith(() => {
    document.title = title() || "beliefnet";
    render(shell(extras), document.body);
    dropUnused();
    follow();
  });
}

function shell({ pages: own, actions, banner, editor }) {
  const pages = { ...own?.() };
  if (state.model) pages.Model = () => modelPage(editor);
  if (state.model?.quality) pages.Quality = quality;
  const names = Object.keys(pages);
  const open = names.includes(state.tab) ? state.tab : names.at(0);
  return html`<header>
      <h1 title=${document.title}>${document.title}</h1>
      ${names.length > 1 ? tabs(names, open, (tab) => update({ tab })) : nothing}
      <div class="row">${actions?.()}<a href="docs" target="_blank">API</a></div>
    </header>
    <div class="banners">${banner?.()}</div>
    ${pages[open]?.()} ${messages()}`;
}

function modelPage(editor) {
  const isStale = state.slow || Boolean(state.offline);
  return html`<main class="model" aria-busy=${isStale} data-cases=${state.answers.length}>
    ${caseBar()}
    <div class="stage">${board(editor)}</div>
    ${inspector(editor)}
  </main>`;
}

function messages() {
  const { offline, notices, remark, busy, working } = state;
  const retry = html`<div class="notice" id="offline" role="alert">
    <p>${offline}</p>
    <button @click=${reload}>Try now</button>
  </div>`;
  const isAnswering = busy || working > 0;
  const isWaiting = isAnswering || (state.shown.intervals && !hasIntervals());
  const sign = html`<p id="busy" role="status">
    <i class="spinner"></i>${isAnswering ? "Working…" : "Working out the intervals…"} ${patience}
  </p>`;
  return html`<div class="messages">
    ${offline ? retry : nothing} ${message("notice", notices, { notices: [] })}
    ${message("remark", remark ? [remark] : [], { remark: "" })}
    ${isWaiting && !offline ? sign : nothing}
  </div>`;
}

function message(id, lines, dismissed) {
  if (!lines.length) return nothing;
  return html`<div class="notice" id=${id} role="alert">
    <div>${lines.map((words) => html`<p>${words}</p>`)}</div>
    <button class="close" aria-label="Dismiss" @click=${() => update(dismissed)}>×</button>
  </div>`;
}
