// Typed values. Each parser returns what the text means, or throws an error that says what to type.
// Text with two likely meanings is refused.

const NUMBER = String.raw`(?:\d+\.?\d*|\.\d+)`;
const POWERS = { "": 0, k: 3, thousand: 3, m: 6, million: 6, b: 9, bn: 9, g: 9, billion: 9, t: 12, trillion: 12 };
const UNITS = [
  [/^(s|secs?|seconds?)$/, 1],
  [/^(m|mins?|minutes?)$/, 60],
  [/^(h|hrs?|hours?)$/, 3600],
  [/^(d|days?)$/, 86400],
  [/^(w|wks?|weeks?)$/, 7 * 86400],
  [/^(y|yrs?|years?)$/, 365 * 86400],
];

// Scales in decimal, so that 1.1k is exactly 1100. Gives NaN for text that is not a number.
function scaled(text, power) {
  const [, digits, exponent = 0] = new RegExp(`^(${NUMBER})(?:e([+-]?\\d+))?$`).exec(text) ?? [];
  return Number(`${digits}e${Number(exponent) + power}`);
}

function amount(text) {
  // In much of the world, 1.000 is a thousand.
  if (/^[1-9]\d{0,2}\.\d{3}$/.test(text)) return NaN;
  const [, digits, suffix] = /^(.*?)\s*([a-z]*)$/s.exec(text);
  const isGrouped = /^[1-9]\d{0,2}([,_'\s]\d{3})+$/.test(digits);
  return Object.hasOwn(POWERS, suffix) ? scaled(isGrouped ? digits.replace(/\D/g, "") : digits, POWERS[suffix]) : NaN;
}

export function parseCount(text) {
  const value = amount(text.trim().toLowerCase());
  if (!Number.isInteger(value) || value < 1) throw new Error("Give a whole number, such as 50000, 250k or 1.5M.");
  if (value > 2 ** 40) throw new Error("A filter can be sized for about a trillion items at most.");
  return value;
}

export function parseRate(typed) {
  const text = typed.trim().toLowerCase();
  const [, chances, among] = /^(\d+)\s*(?:in|\/|:)\s*(.+)$/.exec(text) ?? [];
  const value = among ? chances / amount(among) : scaled(text.replace(/\s*%$/, ""), text.endsWith("%") ? -2 : 0);
  if (Number.isNaN(value)) throw new Error("Give a rate such as 0.1%, 0.001 or 1 in 1000.");
  if (value >= 1) throw new Error("A rate is below 100%. For a percentage, add the % sign.");
  if (value < 1e-15) throw new Error("The lowest rate is 1e-15.");
  return value;
}

// Gives seconds.
export function parseDuration(typed) {
  const text = typed.trim();
  const part = `(${NUMBER})\\s*([a-z]+)[\\s,]*`;
  if (new RegExp(`^${NUMBER}$`).test(text)) throw new Error(`Add a unit, such as ${text}s, ${text}min, ${text}h or ${text}d.`);
  const refusal = new Error("Give a time such as 90s, 15min, 24h, 1h 30min or 7d.");
  if (!new RegExp(`^(${part})+$`, "i").test(text)) throw refusal;
  let seconds = 0;
  for (const [, number, unit] of text.matchAll(new RegExp(part, "gi"))) {
    if (/^(M|[Mm]o|[Mm]onths?)$/.test(unit)) throw new Error("Write min for minutes. Give months in days, such as 30d.");
    const length = UNITS.find(([pattern]) => pattern.test(unit.toLowerCase()))?.[1];
    if (!length) throw refusal;
    seconds += number * length;
  }
  seconds = +seconds.toFixed(6);
  if (!Number.isInteger(seconds) || seconds < 1) throw new Error("Give a whole number of seconds, and at least one.");
  if (seconds > 10 * 365 * 86400) throw new Error("The longest time is ten years.");
  return seconds;
}

// Gives null for no expiry.
export const parseExpiry = (text) => (/^\s*(never)?\s*$/i.test(text) ? null : parseDuration(text));

export function parseName(typed, prefix) {
  const name = typed.trim();
  if (name === "") throw new Error("Give a name.");
  if (name === "." || name === "..") throw new Error("A name cannot be . or ..");
  if (!name.startsWith(prefix)) throw new Error(`This token may use only names that start with “${prefix}”.`);
  if (new TextEncoder().encode(name).length > 256) throw new Error("A name has at most 256 bytes.");
  return name;
}
