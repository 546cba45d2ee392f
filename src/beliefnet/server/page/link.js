// A view in the address: #smoke=yes&xray=yes&vs&smoke:=no&intervals&@lung
// `=` observes and `:=` intervenes, `vs` begins the second case, and `@` selects.

const encode = encodeURIComponent;
const decode = (text) => new URLSearchParams(`x=${text}`).get("x");

export function toLink({ cases, intervals }, selected) {
  const words = cases.flatMap((findings, index) => [
    ...(index ? ["vs"] : []),
    ...findings.flatMap(({ variable, values, forced }) =>
      values.map((value) => `${encode(variable)}${forced ? ":=" : "="}${encode(value)}`),
    ),
  ]);
  if (intervals) words.push("intervals");
  if (selected !== null) words.push(`@${encode(selected)}`);
  return location.pathname + (words.length ? `#${words.join("&")}` : "");
}

export function fromLink() {
  const view = { cases: [[]], intervals: false };
  let selected = null;
  for (const word of location.hash.slice(1).split("&")) {
    const pair = word.match(/^(.*?)(:?)=(.*)$/);
    if (pair) add(view.cases.at(-1), decode(pair[1]), decode(pair[3]), Boolean(pair[2]));
    else if (word === "vs" && view.cases.length === 1) view.cases.push([]);
    else if (word === "intervals") view.intervals = true;
    else if (word.startsWith("@")) selected = decode(word.slice(1));
  }
  return { view, selected };
}

function add(findings, variable, value, forced) {
  const known = findings.find((finding) => finding.variable === variable);
  if (known) known.values.push(value);
  else findings.push({ variable, values: [value], forced });
}
