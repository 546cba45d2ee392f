// The library's messages in the page's words. They name options as Python and the command line do.

// The labels of the controls that stand for those options.
export const CONTROLS = {
  header: "First row",
  separator: "Separator",
  decimal: "Decimal mark",
  day_first: "Order in dates",
  fold_case: "Letter case",
  sheet: "Sheet",
  encoding: "Encoding",
  gaps: "These mean a gap",
  weighting: "Row weights are",
  bins: "Cut numbers into bins",
  ignore: "Read as",
  numeric: "Read as",
  states: "Read as",
};

const FLAGS = / \(--[^)]*\)|(,| or| or with) --[a-z-]+( survey)?/g;
const OPTION = /Source\((\w+)=[^)]*\)|(?<= )(\w+)=(?:"\w+"|'.'|(?=[\s,.;]|$))/g;
// A remedy that only a program can follow. It comes after the account of what is wrong.
const FOR_PROGRAMS =
  /[;.,] (?:(?![;.] |, (?:which|or) ).)*(`\w+`|Source\(| \w+=(["[\s,.]|True|$)).*/;

export function sentence(message) {
  const control = (spelled, ...names) => {
    const name = names[0] ?? names[1];
    return Object.hasOwn(CONTROLS, name) ? `“${CONTROLS[name]}”` : spelled;
  };
  const text = String(message)
    .replace(/pass Source\(header=.*/, "say which it is with Source(header=...)")
    .replace(FLAGS, "")
    .replace(OPTION, control)
    .replace(FOR_PROGRAMS, "")
    .replace(/^[a-z]+ /, (word) => word[0].toUpperCase() + word.slice(1)); // but not a file's name
  return /[.?]$/.test(text) ? text : `${text}.`;
}
