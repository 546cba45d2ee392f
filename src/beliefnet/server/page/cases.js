// Asking: the model and the view that is shown, kept in step with the server and with the address.
import { call, ModelChanged, Unreachable } from "./api.js";
import { all, findingText } from "./format.js";
import { fromLink, toLink } from "./link.js";
import { BLANK, complain, state, update } from "./store.js";
import { sentence } from "./wording.js";

const RETRY_MS = 2000;
const SLOW_MS = 150; // a quicker answer replaces the old one with no flicker
export const LEVEL = 0.95; // of intervals

let underWay = new AbortController();
let latest = null; // the promise of that work
let retry = 0;
let slowness = 0; // the timer that dims the old answer
let hasModel = async () => true;

// `check` runs before each loading of the model, and says whether there is one.
export function connect(check = hasModel) {
  hasModel = check;
  addEventListener("popstate", () => {
    const { view, selected } = fromLink();
    update({ selected });
    ask(view, false);
  });
  const { view, selected } = fromLink();
  update({ wanted: view, selected });
  return reload();
}

// Whatever is under way is dropped. The model and its figures change in one step.
const attempt = (work) => (latest = run(work));

// One that is dropped ends when the one that took its place does.
async function run(work) {
  underWay.abort();
  clearTimeout(retry);
  const { signal } = (underWay = new AbortController());
  update({ busy: true });
  slowness ||= setTimeout(() => update({ slow: true }), SLOW_MS);
  try {
    await work(signal);
  } catch (error) {
    if (signal.aborted) return latest;
    if (!isHandled(error)) complain(error);
    if (!signal.aborted && !state.offline) update({ wanted: state.shown });
  }
  if (signal.aborted) return latest;
  clearTimeout(slowness);
  slowness = 0;
  update({ busy: false, slow: false });
}

// Deals with a server that is gone, or that has another model now.
export function isHandled(error) {
  if (error instanceof ModelChanged) reload();
  if (error instanceof Unreachable) {
    update({ offline: error.message });
    clearTimeout(retry);
    retry = setTimeout(reload, RETRY_MS);
  }
  return error instanceof ModelChanged || error instanceof Unreachable;
}

export function reload() {
  return attempt(async (signal) => {
    if (!(await hasModel())) {
      update({ model: null, offline: null });
      return show(BLANK, [], false);
    }
    const model = await fetchModel(signal);
    try {
      await answer(model, state.wanted, signal, false);
    } catch (error) {
      const isAboutTheCase = error.constructor === Error;
      if (isAboutTheCase) update({ model, shown: BLANK, answers: [], active: 0, offline: null });
      throw error;
    }
  });
}

async function fetchModel(signal) {
  const model = await call("model", { signal });
  if (model.revision === state.model?.revision) return state.model;
  const { nodes, ...layout } = await call("layout", { revision: model.revision, signal });
  const variables = model.variables.map((one, index) => ({ ...one, ...nodes[index], index }));
  const byName = new Map(variables.map((variable) => [variable.name, variable]));
  return { ...model, ...layout, variables, byName };
}

export function ask(view, isStep = true) {
  update({ wanted: view, active: Math.min(state.active, view.cases.length - 1), notices: [] });
  if (state.offline || !state.model) return reload();
  return attempt((signal) => answer(state.model, view, signal, isStep));
}

function answersTo(cases, interval, { revision }, signal) {
  const one = (findings) => call("case", { body: { findings, interval }, revision, signal });
  return Promise.all(cases.map(one));
}

async function answer(model, view, signal, isStep) {
  const answers = await answersTo(view.cases, null, model, signal);
  signal.throwIfAborted();
  const refusals = answers.flatMap(({ refused }) => refused.map(refusalText));
  if (refusals.length) update({ notices: [...new Set(refusals)] });
  update({ model, offline: null });
  if (!model.byName.has(state.selected)) update({ selected: null });
  const intervals = view.intervals && model.intervals;
  show({ cases: answers.map(({ findings }) => findings), intervals }, answers, isStep);
  if (intervals) addIntervals(signal);
}

// They take hundreds of times as long as the answer, which is therefore shown first.
async function addIntervals(signal) {
  const { shown, model } = state;
  try {
    const answers = await answersTo(shown.cases, LEVEL, model, signal);
    if (!signal.aborted) update({ answers });
  } catch (error) {
    if (signal.aborted || isHandled(error)) return;
    update({ notices: [`No intervals can be shown. ${error.message}`] });
    show({ ...shown, intervals: false }, state.answers, false);
  }
}

export const hasIntervals = () =>
  state.answers.length > 0 && state.answers.every(({ beliefs }) => beliefs[0].intervals);

function show(view, answers, isStep) {
  update({
    wanted: view,
    shown: view,
    answers,
    active: Math.min(state.active, view.cases.length - 1),
  });
  const link = toLink(view, state.selected);
  if (isStep && link !== location.pathname + location.hash) history.pushState(null, "", link);
  else history.replaceState(null, "", link);
}

function refusalText({ finding, reason, conflicts }) {
  const refused = `“${findingText(finding)}” was not entered.`;
  if (reason) return `${refused} ${sentence(reason)}`;
  if (!conflicts.length) return `${refused} In this model it never happens.`;
  const others = all(conflicts.map((other) => `“${findingText(other)}”`));
  return `${refused} It cannot happen together with ${others}.`;
}

export function select(name) {
  update({ selected: name });
  if (!state.busy) history.replaceState(null, "", toLink(state.shown, name));
}

export function findingOf(name, index = state.active, view = state.wanted) {
  return view.cases[index]?.findLast((finding) => finding.variable === name);
}

export function withCase(findings, index = state.active) {
  return ask({ ...state.wanted, cases: state.wanted.cases.with(index, findings) });
}

// The finding that a new one replaces is sent too, so that it stays if the new one is refused.
export function enter(name, values, forced = findingOf(name)?.forced ?? false) {
  if (!values.length) return withdraw(name);
  return withCase([...state.wanted.cases[state.active], { variable: name, values, forced }]);
}

export function withdraw(name, index = state.active) {
  const others = state.wanted.cases[index].filter((finding) => finding.variable !== name);
  return withCase(others, index);
}

// A click on a state chooses it alone, or clears it. With `several`, the others stay.
export function toggle(name, key, several, forced) {
  const before = findingOf(name)?.values ?? [];
  const others = several ? before.filter((value) => value !== key) : [];
  const clears = before.includes(key) && (several || before.length === 1);
  return enter(name, clears ? others : [...others, key], forced);
}

// As the API's `given` and `do`.
export function evidence(findings) {
  const pairs = (forced) =>
    findings
      .filter((finding) => finding.forced === forced)
      .map(({ variable, values }) => [variable, values.length > 1 ? values : values[0]]);
  return { given: Object.fromEntries(pairs(false)), do: Object.fromEntries(pairs(true)) };
}
