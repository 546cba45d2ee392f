// The API's page: each route with its fields, and an example for this model that can be sent.
import { call } from "./api.js";
import { html, nothing, render } from "./lit.js";
import { hint, table } from "./widgets.js";

const MOST_CHARACTERS = 20_000; // of an answer

// By the name of the route. The finding is a likeliest value, so that it is possible.
async function examples() {
  const [model, { nodes }] = await Promise.all([call("model"), call("layout")]);
  const { beliefs } = await call("case", { body: {} });
  const variables = model.variables
    .map((variable, index) => {
      const { p = [], mean } = beliefs[index];
      const likeliest = nodes[index].keys[p.indexOf(Math.max(...p))];
      const number =
        variable.unit === "date"
          ? new Date(1000 * mean).toISOString().slice(0, 10)
          : +mean?.toPrecision(3);
      return { ...variable, value: Number.isFinite(mean) ? number : likeliest };
    })
    .filter(({ kind }) => kind !== "utility");
  const last = variables.find(({ name }) => name === model.target) ?? variables.at(-1);
  const others = variables.filter((variable) => variable !== last);
  const first = others.find(({ name }) => last.parents.includes(name)) ?? others[0];
  const label = others.find(({ numeric }) => !numeric);
  const [target, given] = [last.name, first ? { [first.name]: first.value } : {}];
  const root = variables.find(({ parents }) => !parents.length) ?? last;
  const common = {
    model: "",
    layout: "",
    table: `?${new URLSearchParams({ variable: target })}`,
    case: { findings: [{ variable: root.name, values: [String(root.value)] }] },
  };
  if (model.kind !== "network") return { ...common, information: {} };
  return {
    ...common,
    query: { given, targets: [target] },
    predict: { rows: [given, {}], targets: [target] },
    recommend: label && {
      options: label.name,
      outcome: { [target]: last.numeric ? "high" : last.value },
    },
    questions: { target, given, top: 3 },
    explain: { target, given, top: 3 },
    curve: first && { target, state: last.numeric ? null : last.value, along: first.name },
  };
}

function typeOf(schema) {
  const inner = schema.items ?? schema.prefixItems?.[0];
  if (schema.enum) return schema.enum.join(" | ");
  if (schema.anyOf) {
    const kinds = schema.anyOf.filter(({ type }) => type !== "null");
    return kinds.map(typeOf).join(" | ");
  }
  if (inner) return `[${typeOf(inner)}]`;
  if (schema.properties) return `{${Object.keys(schema.properties).join(", ")}}`;
  if (schema.additionalProperties) return `{name: ${typeOf(schema.additionalProperties)}}`;
  return schema.type;
}

// Descriptions mark code with backticks.
function withCode(text = "") {
  return text.split("`").map((part, place) => (place % 2 ? html`<code>${part}</code>` : part));
}

function fields(route) {
  const body = route.requestBody?.content["application/json"].schema;
  const parameters = (route.parameters ?? []).map((one) => [`?${one.name}`, one.schema]);
  const rows = (body ? Object.entries(body.properties) : parameters).map(([name, field]) => [
    html`<code>${name}</code>`,
    typeOf(field),
    body?.required?.includes(name) ? "required" : JSON.stringify(field.default),
    withCode(field.description),
  ]);
  if (!rows.length) return nothing;
  return html`<details>
    <summary>Fields</summary>
    <div class="scroll">${table(["field", "type", "default", ""], rows)}</div>
  </details>`;
}

// An example is a body to post, or the end of an address to get.
function trial(path, example) {
  const isPost = typeof example !== "string";
  const address = new URL(`.${path}${isPost ? "" : example}`, location.href).href;
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const command = `curl ${quoted(address)}${isPost ? ` --json ${quoted(JSON.stringify(example))}` : ""}`;
  const submit = async (event) => {
    event.preventDefault();
    const { body, answer } = event.target.elements;
    try {
      const response = await fetch(address, isPost ? { method: "POST", body: body.value } : {});
      const text = JSON.stringify(await response.json(), null, 2);
      answer.value = `${response.status}\n${text.slice(0, MOST_CHARACTERS)}`;
    } catch {
      answer.value = "The server is not answering.";
    }
  };
  const text = JSON.stringify(example, null, 2);
  const editor = html`<textarea
    name="body"
    aria-label="Request"
    rows=${text.split("\n").length}
    .value=${text}
  ></textarea>`;
  return html`<form @submit=${submit}>
    ${isPost ? editor : nothing}
    <pre>${command}</pre>
    <button class="primary">Send</button>
    <output name="answer"></output>
  </form>`;
}

const { paths } = await (await fetch("openapi.json")).json();
const found = await examples().catch(() => ({}));
const sections = Object.entries(paths).flatMap(([path, methods]) =>
  Object.entries(methods).map(([method, route]) => {
    const name = path.split("/").at(-1);
    return html`<section class="tile route" id=${name}>
      <h2><code>${method.toUpperCase()} ${path}</code></h2>
      <p>${withCode(route.description)}</p>
      ${found[name] === undefined ? nothing : trial(path, found[name])} ${fields(route)}
    </section>`;
  }),
);
render(
  html`<h1>beliefnet API</h1>
    <p>See also the <a href="openapi.json">OpenAPI schema</a>, or the <a href="./">model</a>.</p>
    ${hint("JSON in and out. A refusal has a 4xx status, and its reason in “detail”.")} ${sections}`,
  document.body,
);
