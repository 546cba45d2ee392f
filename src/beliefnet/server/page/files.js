// Files in and out: choosing or dropping one, and the menu of downloads.
import { html, nothing } from "./lit.js";
import { download, open, predict } from "./session.js";
import { state, update } from "./store.js";
import { dropdown, hint } from "./widgets.js";

const FORMATS = [
  [".json", "beliefnet, with everything"],
  [".xdsl", "GeNIe"],
  [".net", "Hugin, Netica"],
  [".bif", "BIF"],
  [".xmlbif", "XMLBIF, Weka"],
  [".uai", "UAI"],
  [".dot", "Graphviz, arcs only"],
];
const ANSWERS = [
  [".html", "Report"],
  [".svg", "Picture"],
  [".png", "Picture"],
];

const NO_NUMBERS =
  "Most other tools take only states, not numbers. For their formats, tick “Cut numbers into " +
  "bins” under Data, and learn again.";

const wanted = { target: undefined, extension: ".csv" }; // of predictions

export function filePicker(label, style, onFile) {
  const pick = ({ target }) => {
    if (target.files.length) onFile(target.files[0]);
    target.value = ""; // so that the same file can be chosen again
  };
  return html`<label class="button ${style}">${label}<input type="file" @change=${pick} /></label>`;
}

export function acceptDrops() {
  const hover = (isOver) => document.body.classList.toggle("dropping", isOver);
  addEventListener("dragover", (event) => {
    event.preventDefault();
    hover(event.dataTransfer.types.includes("Files"));
  });
  addEventListener("dragleave", () => hover(false));
  addEventListener("drop", (event) => {
    event.preventDefault();
    hover(false);
    if (event.dataTransfer.files.length) open(event.dataTransfer.files[0]);
  });
}

function holdsModel(extension) {
  const { kind, variables } = state.model;
  const numbers = variables.filter(({ numeric }) => numeric);
  if ([".json", ".dot"].includes(extension)) return true;
  if (numbers.length) return extension === ".net" && numbers.every((one) => one.kind === "normal");
  return kind === "network" || ![".bif", ".uai"].includes(extension);
}

export function downloads() {
  const close = () => document.getElementById("downloads").hidePopover();
  const item = ([extension, label]) => {
    const choose = () => {
      close();
      download(extension);
    };
    return html`<button @click=${choose}>${label} <small>${extension}</small></button>`;
  };
  return html`<button class=${state.session.unsaved ? "primary" : ""} popovertarget="downloads">
      Download
    </button>
    <div id="downloads" class="menu" popover>
      <h3>The model</h3>
      ${FORMATS.filter(([extension]) => holdsModel(extension)).map(item)}
      ${state.model.variables.some(({ numeric }) => numeric) ? hint(NO_NUMBERS) : nothing}
      <h3>This case</h3>
      ${ANSWERS.map(item)} ${state.model.kind === "network" ? predictions(close) : nothing}
    </div>`;
}

function predictions(close) {
  const { variables, byName } = state.model;
  const isPicked = wanted.target === null || byName.has(wanted.target);
  const target = isPicked ? wanted.target : (state.model.target ?? null);
  const targets = [[null, "every variable"], ...variables.map(({ name }) => name)];
  const pick = (key) => (value) => {
    wanted[key] = value;
    update();
  };
  const answer = (file) => {
    close();
    predict(file, target, wanted.extension);
  };
  return html`<h3>Predictions for a table</h3>
    <label class="field">
      of ${dropdown("Variable to predict", targets, target, pick("target"))} as
      ${dropdown("Format", [".csv", ".xlsx", ".parquet"], wanted.extension, pick("extension"))}
    </label>
    ${filePicker("Choose the table…", "predict", answer)}`;
}
