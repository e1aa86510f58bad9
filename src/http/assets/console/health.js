// A filter's health: a tone, a word or two, and what to do.

import { count, percent, plural, rate, size, timeLeft } from "./format.js";

const NEARLY_FULL = 0.9;
const MANY_LAYERS = 4;
const SOON = 3600;

export const fillOf = (filter) => (filter.kind === "frozen" ? 1 : filter.inserted / Math.max(filter.capacity, 1));

// Gives the worst that applies. `freeMemory` is the server's, in bytes.
export function healthOf(filter, freeMemory) {
  const { kind, layers, expansion, ttl_seconds: seconds } = filter;
  const verdict = (tone, word, advice) => ({ tone, word, advice });
  const enlarge = "Create a larger filter, load the items into it, and rename it to this name.";
  const remedy = kind === "cuckoo" ? `${enlarge} Or remove items.` : enlarge;
  // Copies of an item count as inserted but take no room, so a counting filter's fill proves nothing.
  const isNearlyFull = kind !== "frozen" && !filter.counting && fillOf(filter) >= NEARLY_FULL;

  if (filter.full && kind !== "frozen") return verdict("bad", "Full", `It has a fixed size and refuses new items. Checks still work. ${remedy}`);
  if (filter.current_false_positive_rate > 1.01 * filter.false_positive_rate) {
    const rates = `Its false-positive rate is ${rate(filter.current_false_positive_rate)}, and its target is ${rate(filter.false_positive_rate)}.`;
    return verdict("warn", "Over its rate", `${rates} Filters from RedisBloom can pass theirs. Create a new filter here, and load the items into it.`);
  }
  if (isNearlyFull && expansion === 0) {
    return verdict("warn", "Nearly full", `It has a fixed size, and will refuse new items after about ${count(Math.max(0, filter.capacity - filter.inserted))} more. ${remedy}`);
  }
  if (isNearlyFull && freeMemory < filter.size_bytes) {
    const need = `It is ${percent(fillOf(filter))} full, and the server has only ${size(freeMemory)} for it to grow into.`;
    return verdict("warn", "Short of memory", `${need} New items are refused when that is gone. Delete other filters, or raise --max-memory.`);
  }
  if (seconds !== null && seconds <= SOON) return verdict("warn", "Expires soon", `The server deletes it in ${timeLeft(seconds)}. To keep it, change its expiry.`);
  if (kind === "frozen") return verdict("good", "Healthy", "It is complete, and answers checks at its rate.");
  if (layers >= MANY_LAYERS) {
    const growth = `It was sized for ${plural(filter.item_count, "item")} and has grown to ${layers} layers. It keeps working, but is slower and larger than it need be.`;
    return verdict("warn", "Outgrown", `${growth} ${enlarge}`);
  }
  if (filter.inserted === 0) return verdict(undefined, "Empty", "It holds no items, so every check says “not present”.");
  return verdict("good", "Healthy", `It is within its target rate, and ${expansion === 0 ? "has room for more items" : "grows when it needs room"}.`);
}

// The colour of the fill bar, which warns only when fill is the trouble.
export const fillTone = ({ word, tone }) => (["Full", "Nearly full", "Short of memory"].includes(word) ? tone : undefined);
