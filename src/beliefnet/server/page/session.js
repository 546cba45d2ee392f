// The workbench's session on the server: changing it, watching it learn, and files in and out.
import { call, ModelChanged, send } from "./api.js";
import { isHandled, LEVEL, reload } from "./cases.js";
import { BLANK, complain, state, title, update } from "./store.js";
import { sentence } from "./wording.js";

const POLL_MS = 300;

let poll = 0;
let queue = Promise.resolve();

// Returns whether there is a model.
export async function refresh() {
  take(await call("state"));
  return state.session.revision !== null;
}

function take(session) {
  const wasLearning = state.session?.job?.running;
  update({ session });
  clearTimeout(poll);
  if (session.job?.running) poll = setTimeout(watch, POLL_MS);
  else if (wasLearning && session.job?.error) update({ notices: [sentence(session.job.error)] });
  else if (wasLearning && session.job && state.tab === "Data") update({ tab: "Model" });
}

function watch() {
  const { revision, learned } = state.session;
  const follow = () => {
    if (state.session.revision === revision) return;
    const isFirst = state.session.learned && !learned; // so the case was about another model
    if (isFirst) update({ wanted: BLANK, selected: null });
    reload();
  };
  refresh().then(follow, isHandled);
}

// One at a time, so that each change is made to the outcome of the last. Returns if it worked.
function work(task) {
  update({ working: state.working + 1, notices: [], remark: "" });
  queue = queue.then(task).then(
    () => true,
    (error) => {
      if (!isHandled(error) || error instanceof ModelChanged) complain(error);
      return false;
    },
  );
  return queue.finally(() => update({ working: state.working - 1 }));
}

async function settle(session) {
  take(session);
  if (session.remark) update({ remark: sentence(session.remark) });
  if (session.revision !== (state.model?.revision ?? null)) await reload();
}

// `body` may be a function, for one that depends on the changes before it.
export function change(route, body = {}) {
  return work(async () => {
    const made = typeof body === "function" ? body() : body;
    await settle(await call(route, { body: made, revision: state.session.revision }));
  });
}

export function changeRecipe(revise) {
  const { table } = state.session;
  const body = () => ({
    recipe: { ...state.session.table.recipe, ...revise(state.session.table.recipe) },
  });
  return table && change("prepare", body);
}

export const learn = (keep = "nothing") => change("learn", { keep });

function checkSize({ name, size }) {
  const most = state.session.upload_limit;
  if (size > most)
    throw new Error(`${name} is past the limit of ${megabytes(most)} for an upload.`);
}

export const megabytes = (bytes) => `${+(bytes / 1e6).toPrecision(3)} MB`;

export function open(file) {
  return work(async () => {
    checkSize(file);
    const session = await call(`open?${new URLSearchParams({ name: file.name })}`, { body: file });
    const isModel = session.revision !== state.session.revision;
    update(isModel ? { tab: "Model", wanted: BLANK, selected: null } : { tab: "Data" });
    await settle(session);
  });
}

export async function openExample() {
  let table;
  const isFetched = await work(async () => (table = await (await send("example")).blob()));
  if (isFetched) await open(new File([table], "synthetic homes.csv"));
}

const stem = (name) => name.replace(/\.\w+(\.gz)?$/, "");

export function download(extension) {
  return work(async () => {
    const { cases, intervals } = state.shown;
    const body = { extension, findings: cases[state.active], interval: intervals ? LEVEL : null };
    const name = stem(title() || "model");
    await keep(await send("download", { body, revision: state.model.revision }), name + extension);
    await refresh();
  });
}

export function predict(file, target, extension) {
  return work(async () => {
    checkSize(file);
    const query = new URLSearchParams({ name: file.name, extension, ...(target && { target }) });
    const response = await send(`answers?${query}`, { body: file, revision: state.model.revision });
    await keep(response, `${stem(file.name)} predictions${extension}`);
  });
}

async function keep(response, name) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await response.blob());
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  const notes = JSON.parse(response.headers.get("X-Notes"));
  if (notes) update({ remark: `${name} was downloaded. ${sentence(notes)}` });
}
