// The evidence: kept in the address, sent to the server, and shown.
import { build, fit, mark, paint, reveal, zoom } from "./board.js";
import { api, byId, make } from "./common.js";
import { describe } from "./panel.js";

let nodes, selected;
let shown = new Map(); // each variable's allowed states, as last answered
let wanted = shown; // the same, as last asked
let latest = 0;

const say = (words) => (byId("message").textContent = words);
const asGiven = (evidence) =>
  Object.fromEntries([...evidence].map(([name, keys]) => [name, keys.length > 1 ? keys : keys[0]]));

function chance(log) {
  if (Math.abs(log) < 9) return `${+Math.exp(log).toPrecision(4)}`;
  const power = Math.floor(log / Math.LN10);
  return `${(10 ** (log / Math.LN10 - power)).toFixed(2)}e${power}`;
}

async function ask(evidence) {
  const turn = ++latest;
  wanted = evidence;
  try {
    const answer = await api("query", { given: asGiven(evidence), histograms: true });
    if (turn === latest) show(evidence, answer);
  } catch (error) {
    if (turn !== latest) return;
    if (!byId("status").textContent && evidence.size) await ask(new Map()); // a bad link
    wanted = shown;
    say(error.message);
  }
}

function show(evidence, answer) {
  shown = evidence;
  paint(answer, evidence);
  say(answer.converged ? "" : "NOT converged: these figures may be far off.");
  const typed = nodes.some(({ input }) => input?.value && !input.value.includes(".."));
  const how = answer.exact ? "" : `. Approximate, by ${answer.method}.`;
  byId("status").textContent = `${typed ? "Density" : "Probability"} of the evidence: ${chance(answer.log_evidence)}${how}`;
  byId("findings").replaceChildren(...[...evidence].map(([name, keys]) => {
    const chip = make("button", { className: "chip", title: "Clear" }, `${name} = ${keys.join(" or ")}`);
    chip.onclick = () => ask(new Map([...wanted].filter(([other]) => other !== name)));
    return chip;
  }));
  const link = new URLSearchParams([...evidence].flatMap(([name, keys]) => keys.map((key) => [name, key])));
  history.replaceState(null, "", evidence.size ? `#${link}` : location.pathname);
  if (selected) select(selected);
}

function toggle(node, key, several) {
  const before = wanted.get(node.name) ?? [];
  const others = several ? before.filter((other) => other !== key) : [];
  observe(node, before.includes(key) && (several || before.length === 1) ? others : [...others, key]);
}

function observe(node, keys) {
  const evidence = new Map(wanted);
  keys.length ? evidence.set(node.name, keys) : evidence.delete(node.name);
  ask(evidence);
}

function select(node) {
  selected = node;
  mark(node);
  describe(node, asGiven(shown), (name) => goTo(nodes.find((other) => other.name === name)));
}

function goTo(node) {
  node.heading.focus();
  reveal(node);
}

function followLink() {
  const pairs = new URLSearchParams(location.hash.slice(1));
  return ask(new Map([...pairs.keys()].map((name) => [name, pairs.getAll(name)])));
}

function search() {
  const words = byId("search").value.trim().toLowerCase();
  if (!words) return;
  const spelled = (node) => `${node.name} ${node.title ?? ""}`.toLowerCase();
  const found = nodes.find((node) => node.name.toLowerCase() === words)
    ?? nodes.find((node) => spelled(node).includes(words));
  say(found ? "" : "No variable has that name.");
  if (!found) return;
  select(found);
  goTo(found);
}

byId("search").onchange = search;
byId("search").onkeydown = (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  search();
};
byId("clear").onclick = () => ask(new Map());
byId("fit").onclick = fit;
byId("zoom-in").onclick = () => zoom(1.25);
byId("zoom-out").onclick = () => zoom(0.8);
byId("share").onclick = async ({ target }) => {
  if (!navigator.clipboard) return prompt("The link to this evidence", location.href);
  await navigator.clipboard.writeText(location.href);
  target.textContent = "Copied";
  setTimeout(() => (target.textContent = "Copy link"), 1500);
};
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.tagName === "INPUT") return;
  event.preventDefault();
  byId("search").focus();
  byId("search").select();
});

try {
  const [model, layout] = await Promise.all([api("model"), api("layout")]);
  if (model.name && model.name !== "unknown") document.title = byId("name").textContent = model.name;
  nodes = build(model, layout, toggle, select, (node, text) => observe(node, text ? [text] : []));
  byId("names").append(...nodes.map((node) => make("option", { value: node.name })));
  addEventListener("hashchange", followLink);
  await followLink();
} catch (error) {
  say(error.message);
}
