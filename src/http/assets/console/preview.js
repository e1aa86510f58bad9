// Reads the start of a file by the server's rules, to show what a load would take from it.

const HEAD_BYTES = 256 * 1024;
const MOST_ROWS = 30;
const UNREADABLE = { zip: [0x50, 0x4b, 3, 4], zstd: [0x28, 0xb5, 0x2f, 0xfd], xz: [0xfd, 0x37, 0x7a, 0x58], bzip2: [0x42, 0x5a, 0x68, undefined, 0x31, 0x41] };
const ADDRESS = /^(\d+(\.\d+){3}|[\da-f]*:[\da-f]*:[\da-f:]*)$/i;

const startsWith = (bytes, start) => start.every((byte, i) => byte === undefined || bytes[i] === byte);
const isItem = (value) => typeof value === "string" || Number.isInteger(value);

// Gives "backup", "filter", or undefined for a file that bloomsrv did not write.
export async function savedKind(file) {
  return new Map([["BLOOMBAK", "backup"], ["BLOOMFLT", "filter"]]).get(await file.slice(0, 8).text());
}

async function gunzipHead(file) {
  const reader = file.stream().pipeThrough(new DecompressionStream("gzip")).getReader();
  const chunks = [];
  try {
    for (let length = 0; length <= HEAD_BYTES; length += chunks.at(-1).length) {
      const { done, value } = await reader.read();
      if (done) break;
      chunks.push(value);
    }
    await reader.cancel();
  } catch {
    // Browsers fail after the first member of a gzip file that has several.
    if (chunks.length === 0) throw new Error("it is a damaged gzip file.");
  }
  return new Blob(chunks);
}

// Gives the first bytes, unpacked, and whether more follow.
export async function readHead(file) {
  const start = new Uint8Array(await file.slice(0, 8).arrayBuffer());
  const packing = Object.keys(UNREADABLE).find((name) => startsWith(start, UNREADABLE[name]));
  if (packing) throw new Error(`it is packed with ${packing}. Unpack it, or use the command bloomsrv load. Save a spreadsheet as CSV.`);
  if (await savedKind(file)) throw new Error("it is a saved filter or a backup, not a list of items. Use Restore.");
  const content = startsWith(start, [0x1f, 0x8b]) ? await gunzipHead(file) : file;
  if (content.size === 0) throw new Error("it is empty.");
  return { bytes: new Uint8Array(await content.slice(0, HEAD_BYTES).arrayBuffer()), isCut: content.size > HEAD_BYTES };
}

function decode({ bytes }, charset) {
  if (startsWith(bytes, [0xff, 0xfe])) charset = "utf-16le";
  else if (startsWith(bytes, [0xfe, 0xff])) charset = "utf-16be";
  else if (startsWith(bytes, [0xef, 0xbb, 0xbf]) || charset === "" || charset === "raw") charset = "utf-8";
  return new TextDecoder(charset).decode(bytes, { stream: true });
}

// Each record has its `cells`, and `end`: the number of lines up to and including its last.
function tableRecords(lines, delimiter, isSkipped) {
  const separator = { tab: "\t", space: " \t" }[delimiter] ?? delimiter;
  const padding = `[${[..." \t"].filter((blank) => !separator.includes(blank)).join("")}]*`;
  const cell = new RegExp(`(?:${padding}"((?:[^"]|"")*)"${padding}|([^${separator}\\n]*))([${separator}]${delimiter === "space" ? "+" : ""}|\\n|$)`, "y");
  const records = [];
  for (let at = 0; at < lines.length && records.length < MOST_ROWS; ) {
    if (isSkipped(lines[at])) {
      at++;
      continue;
    }
    const rest = lines.slice(at, at + 100).join("\n");
    const text = delimiter === "space" ? rest.trimStart() : rest;
    const cells = [];
    let match;
    cell.lastIndex = 0;
    do {
      match = cell.exec(text);
      cells.push(match[1]?.replaceAll('""', '"') ?? match[2].trim());
    } while (match[3] !== "" && match[3] !== "\n");
    at += text.slice(0, cell.lastIndex - match[3].length).split("\n").length;
    records.push({ cells, end: at });
  }
  return records;
}

// The texts of the first whole elements of a JSON array that may be cut short.
function arrayElements(text) {
  const elements = [];
  let start = text.indexOf("[") + 1;
  let depth = 0;
  const offset = start;
  for (const { 0: token, index } of text.slice(offset).matchAll(/"(?:[^"\\]|\\.)*"|[[\]{},]/g)) {
    if (depth === 0 && (token === "," || token === "]")) {
      elements.push(text.slice(start, offset + index));
      start = offset + index + 1;
      if (token === "]" || elements.length === MOST_ROWS) break;
    } else if (token === "[" || token === "{") depth++;
    else if (token === "]" || token === "}") depth--;
  }
  return elements;
}

// A JSON row's possible items, by the `column` that selects each.
function fieldsOf(value, path = "") {
  if (isItem(value)) return [[path, String(value)]];
  if (Array.isArray(value)) return path === "" ? value.flatMap((one, i) => (isItem(one) ? [[String(i + 1), String(one)]] : [])) : [];
  return Object.entries(value ?? {}).flatMap(([key, inner]) => fieldsOf(inner, path === "" ? key : `${path}.${key}`));
}

function parseRow(text) {
  try {
    // A long integer keeps its digits where the browser gives them.
    return [JSON.parse(text, (_, value, context) => (Number.isInteger(value) && context?.source) || value)];
  } catch {
    return [];
  }
}

function linesOf(head, charset) {
  const lines = decode(head, charset).split(/\r?\n/);
  return head.isCut && lines.length > 1 ? lines.slice(0, -1) : lines;
}

// Gives the `columns` ({key, label}), the `rows` of cells, and the `skip` that also drops a header.
export function readRows(head, { format, delimiter, header, comment, skip, charset }) {
  const lines = linesOf(head, charset).slice(skip);
  const isSkipped = (line) => line.trim() === "" || (comment !== "" && line.startsWith(comment));
  const kept = lines.filter((line) => !isSkipped(line)).slice(0, MOST_ROWS);
  if (format === "csv") {
    const records = tableRecords(lines, delimiter, isSkipped);
    const width = Math.max(0, ...records.map(({ cells }) => cells.length));
    const titles = header ? records.shift() : undefined;
    const columns = Array.from({ length: width }, (_, i) => ({ key: String(i + 1), label: titles?.cells[i] || `Column ${i + 1}` }));
    return { columns, rows: records.map(({ cells }) => cells), skip: skip + (titles?.end ?? 0) };
  }
  if (format === "json" || format === "jsonl") {
    const rows = (format === "json" ? arrayElements(lines.join("\n")) : kept).flatMap(parseRow).map((value) => new Map(fieldsOf(value)));
    const keys = [...new Set(rows.flatMap((row) => [...row.keys()]))];
    return { columns: keys.map((key) => ({ key, label: key || "Item" })), rows: rows.map((row) => keys.map((key) => row.get(key))), skip };
  }
  const namesOf = (line) => line.replace(/#.*/, "").split(/\s+/).filter(Boolean).filter((_, i, words) => i > 0 || words.length === 1);
  return { columns: [{ key: "", label: "Item" }], rows: (format === "hosts" ? kept.flatMap(namesOf) : kept).map((item) => [item]), skip };
}

// A first row is a header if its cells are labels, and some column below it holds something else.
function hasHeader([first, ...rest]) {
  const isLabel = (cell = "") => /^\p{L}[\p{L} _-]*\d?$/u.test(cell);
  const isCommonTitle = (cell) => /^(id|key|name|user(name)?|e-?mail|url|domain|host|ip|hash|item|value)$/i.test(cell);
  if (rest.length === 0 || !first.every((cell) => cell === "" || /^\p{L}/u.test(cell))) return false;
  return first.some((cell, i) => isCommonTitle(cell) || (isLabel(cell) && rest.every((row) => !isLabel(row[i]))));
}

// The options that the file seems to need, as readRows takes them.
export function guessOptions(head, fileName) {
  const all = linesOf(head, "");
  const comment = all.slice(0, 100).some((line) => /^#(\s|#|$)/.test(line)) ? "#" : "";
  const options = { format: "lines", delimiter: ",", header: false, comment, skip: 0, charset: "" };
  const lines = all.filter((line) => line.trim() !== "" && !(comment && line.startsWith(comment))).slice(0, MOST_ROWS);
  if (lines.length === 0) return options;

  const start = lines.join("\n").trimStart();
  const isJsonLines = lines.every((line) => /^\s*[[{]/.test(line) && parseRow(line).length > 0);
  if (/^\{\s*"items"\s*:\s*\[/.test(start)) return { ...options, format: "json" };
  if (isJsonLines && (lines.length > 1 || start.startsWith("{"))) return { ...options, format: "jsonl" };
  if (/^\[\s*(["[{]|-?\d+\s*[,\]])/.test(start)) return { ...options, format: "json" };
  const pairs = lines.map((line) => line.trim().split(/\s+/));
  if (pairs.every(([address, name]) => name && ADDRESS.test(address))) return { ...options, format: "hosts" };

  const stated = /^sep=([,;|])$/.exec(all[0])?.[1];
  const skip = stated ? 1 : 0;
  const rowsWith = (delimiter) => readRows(head, { ...options, format: "csv", delimiter, skip }).rows;
  const isNamedTable = /\.[ct]sv(\.gz)?$/i.test(fileName);
  const splits = (delimiter) => {
    const rows = rowsWith(delimiter);
    return rows.filter((row) => row.length > 1).length >= (isNamedTable ? 0.5 : 0.9) * rows.length;
  };
  const delimiter = stated ?? ["tab", ";", ",", "|"].find(splits) ?? ((isNamedTable || lines.every((line) => /^".*"$/.test(line))) && ",");
  return delimiter ? { ...options, format: "csv", delimiter, skip, header: hasHeader(rowsWith(delimiter)) } : options;
}
