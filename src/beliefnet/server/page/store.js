// All that the page shows. Every change draws the page again, and only differences reach the DOM.

// A view is one case, or two to compare. A case is a list of findings, the oldest first:
// { variable, values, forced }.
export const BLANK = { cases: [[]], intervals: false };

export const state = {
  model: null, // its variables carry their `index`, `keys` and `box`
  wanted: BLANK, // the view as last asked for
  shown: BLANK, // the view that `answers` belong to
  answers: [], // one for each case
  active: 0, // the case that a click changes
  selected: null, // the name of a variable
  busy: true, // whether an answer is awaited
  slow: false, // and whether it has been for long enough to show
  working: 0, // the number of changes, uploads and downloads under way
  session: null, // the workbench's, as the server last told it
  offline: null, // why the server cannot be reached
  notices: [], // of what went wrong
  remark: "", // on what went well
  tab: "Model",
  topic: "Why", // the tab of the side panel
  asList: false,
  editing: false,
  far: false, // whether the cards are too small to show their states
};

let painter = null;
let queued = false;

export function paintWith(paint) {
  painter = paint;
  update();
}

export function update(changes) {
  Object.assign(state, changes);
  if (queued) return;
  queued = true;
  queueMicrotask(() => {
    queued = false;
    painter();
  });
}

export const variableNamed = (name) => state.model?.byName.get(name);
export const title = () => state.model?.title || state.session?.opened || "";
export const complain = (error) => update({ notices: [error.message] });
