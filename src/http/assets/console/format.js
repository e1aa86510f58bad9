// Numbers as people read them.

export const count = new Intl.NumberFormat("en").format;
export const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const quoted = (text) => `“${text}”`;

const inWords = new Intl.NumberFormat("en", { notation: "compact", compactDisplay: "long", maximumSignificantDigits: 3 }).format;
export const odds = (chance) => `1 in ${chance > 1e-6 ? count(+(1 / chance).toPrecision(3)) : inWords(1 / chance)}`;

// Rounds down, so that only what is full reads 100%.
export const percent = (share) => (share > 0 && share < 0.01 ? "<1%" : `${count(Math.floor(100 * share + 1e-9))}%`);

export function rate(chance) {
  if (chance === 0 || chance >= 1e-5) return `${+(100 * chance).toPrecision(3)}%`;
  return chance < 1e-15 ? "about 0" : odds(chance);
}

export function size(bytes) {
  const power = Math.floor(Math.log2(Math.max(bytes, 1)) / 10);
  const value = bytes / 1024 ** power;
  return `${value >= 100 ? Math.round(value) : +value.toPrecision(3)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
}

// Gives the largest unit, and up to `units` - 1 of those that follow it.
export function duration(seconds, units = 4) {
  const amounts = [[seconds / 86400, "day"], [(seconds / 3600) % 24, "hour"], [(seconds / 60) % 60, "minute"], [seconds % 60, "second"]];
  const first = amounts.findIndex(([amount]) => amount >= 1);
  if (first < 0) return "0 seconds";
  const shown = amounts.slice(first, first + units).filter(([amount]) => amount >= 1);
  return shown.map(([amount, unit]) => plural(Math.floor(amount), unit)).join(" ");
}

export const timeLeft = (seconds) => duration(seconds, seconds < 3600 ? 1 : 2);

export function dateAfter(seconds) {
  return new Date(Date.now() + 1000 * seconds).toLocaleString("en", { dateStyle: "medium", timeStyle: "short" });
}
