// Building blocks of every view. Text reaches the page only through el(), and so stays text.

const GLYPHS = { hit: "✓", missed: "✗", unsure: "?", unprobeable: "∅" };
const INVISIBLE = /[\0-\x08\n-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;
const wholeNumber = new Intl.NumberFormat("en");
const shortNumber = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

const $ = (id) => document.getElementById(id);

// Control characters, and those that reorder text, are spelled out.
function printable(text) {
  return text.replace(INVISIBLE, (c) => {
    const hex = c.charCodeAt(0).toString(16).padStart(2, "0");
    return hex.length > 2 ? `\\u${hex}` : `\\x${hex}`;
  });
}

// el("a", { href }, "text", child); a string in place of the properties is the class.
function el(tag, properties, ...children) {
  const node = document.createElement(tag);
  if (typeof properties !== "string") Object.assign(node, properties);
  else if (properties) node.className = properties;
  for (const child of children.flat())
    if (child) node.append(typeof child === "string" ? printable(child) : child);
  return node;
}

// "#fs/pipe.c:966" is a line, "#fs/pipe.c" its file, and "#fs/" or "#fs/pipe.c:functions" a summary.
function address(path, part) {
  return "#" + encodeURIComponent(path).replaceAll("%2F", "/") + (part ? `:${part}` : "");
}

function link(text, path, part) {
  const known = report.files.has(path) || report.directories.has(path);
  return known ? el("a", { href: address(path, part), title: printable(text) }, text) : el("span", "", text);
}

// Where there is little room the directories are cut short, and not the name or the number.
function placeLink(path, number) {
  const name = baseName(path) + (number ? `:${number}` : "");
  return el("a", { href: address(path, number), className: "place", title: printable(path) },
    el("span", "directory", path.slice(0, path.lastIndexOf("/") + 1)), el("span", "", name));
}

function baseName(path) {
  return path.slice(path.lastIndexOf("/") + 1);
}

// Never rounds to 0% or 100%, which would claim too much.
function percent(totals) {
  if (!totals.judged) return "–";
  const partial = totals.hit && totals.missed;
  return (partial ? Math.min(99.9, Math.max(0.1, 100 * totals.share)).toFixed(1) : 100 * totals.share) + "%";
}

function countText({ state, count, atLeast }, format = wholeNumber) {
  return state === "hit" ? (atLeast ? "≥" : "") + format.format(count) : "";
}

function describe(tally) {
  if (tally.state === "hit") return `ran ${countText(tally)} time${tally.count === 1 ? "" : "s"}`;
  return { missed: "did not run", unsure: "unsure", unprobeable: "cannot be probed" }[tally.state];
}

function durationText(nanoseconds) {
  const [size, unit] = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"]].find(([size]) => nanoseconds >= size) ?? [1, "ns"];
  const amount = nanoseconds / size;
  return `${amount.toFixed(amount < 10 && size > 1 ? 1 : 0)}\u00a0${unit}`;
}

// A probe fires before the code of its line, so a variable that the line sets has its old value.
function valuesLabel(atReturn) {
  return atReturn ? "at the return: " : "before this line: ";
}

function badge(tally) {
  return el("span", `badge ${tally.state}`, `${GLYPHS[tally.state]} ${countText(tally)}`.trim());
}

function bar(totals) {
  const title = STATES.map((state) => `${totals[state]} ${state}`).join(", ");
  return el("span", { className: "bar", title }, STATES.map((state) =>
    totals[state] && el("i", { className: state, style: `flex: ${totals[state]}` })));
}

function breadcrumbs(path) {
  const stops = [...new Set([...directoriesAbove(path), path])];
  return el("h1", "", stops.map((stop, i) =>
    link(i ? stop.slice(stops[i - 1].length) : path ? "all › " : "All files", stop)));
}

// Groups rows of one height in elements whose own height is known without laying them out.
function inChunks(tag, rows, size) {
  const chunks = [];
  for (let i = 0; i < rows.length; i += size) {
    const chunk = rows.slice(i, i + size);
    chunks.push(el(tag, { className: "chunk", style: `--rows: ${chunk.length}` }, chunk));
  }
  return chunks;
}

function reveal(container, selector, block = "nearest") {
  container.querySelector(selector)?.scrollIntoView({ block });
}
