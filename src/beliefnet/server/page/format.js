// Numbers and findings as people read them.

const DAY = 86_400; // seconds

// Only what is certain reads 0% or 100%.
export function percent(p) {
  if (p === 0 || p === 1) return `${p * 100}%`;
  if (p < 0.001) return "<0.1%";
  if (p > 0.999) return ">99.9%";
  return `${settled(p * 100).toFixed(1)}%`;
}

// Without the last digits, in which results that are equal may differ.
export const settled = (x) => +x.toPrecision(12);

export function number(exact) {
  const x = settled(exact);
  const size = Math.abs(x);
  if (size && (size < 1e-4 || size >= 1e15)) return x.toExponential(2);
  const digits = size < 1000 ? { maximumSignificantDigits: 4 } : { maximumFractionDigits: 0 };
  return x.toLocaleString("en", { ...digits, useGrouping: size >= 10_000 }); // a year has no comma
}

// With a `spread`, to three digits of that.
export function quantity(x, unit, spread) {
  if (unit === "date") return new Date(1000 * x).toISOString().slice(0, 10);
  if (!spread) return number(x);
  const step = 10 ** Math.floor(Math.log10(spread) - 2);
  return number(Math.round(x / step) * step + 0); // adding 0 turns -0 into 0
}

export function change(x, unit) {
  const size = unit === "date" ? `${number(Math.abs(x) / DAY)} days` : number(Math.abs(x));
  return `${x < 0 ? "−" : "+"}${size}`;
}

// From a natural log, which may be far below the smallest number.
export function chance(log) {
  if (log > -7) return percent(log > -1e-9 ? 1 : Math.exp(log));
  const power = Math.floor(-log / Math.LN10);
  if (power < 9) return `1 in ${Number(Math.exp(-log).toPrecision(2)).toLocaleString("en")}`;
  return `less than 1 in 1e${power}`;
}

export const sum = (numbers) => numbers.reduce((total, x) => total + x, 0);
export const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
export const all = (words) => new Intl.ListFormat("en").format(words);

export function findingText({ variable, values, forced }) {
  return `${variable} ${forced ? "set to" : "="} ${values.join(" or ")}`;
}
