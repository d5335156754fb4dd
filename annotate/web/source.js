// One file's source, the strip beside its scroll bar, and the detail of the selected line.

const CHUNK_ROWS = 100; // the browser lays out only the chunks in view
const DIFF_CONTEXT = 3;
const MAX_COLUMNS = 2000;

const view = { file: null, number: 0, rows: new Map(), onlyDifferences: false };

function numbersToShow(file) {
  const numbers = [...new Set([...file.texts.keys(), ...file.lines.keys()])].sort((a, b) => a - b);
  if (!view.onlyDifferences) return numbers;
  return numbers.filter((number) => {
    for (let near = number - DIFF_CONTEXT; near <= number + DIFF_CONTEXT; near++)
      if (file.lines.get(near)?.diff) return true;
    return false;
  });
}

function countCell(tally, className) {
  const cell = el("span", `${className} ${tally?.state ?? ""}`);
  if (!tally) return cell;
  cell.append(el("span", "", GLYPHS[tally.state]), countText(tally, tally.count < 1e5 ? wholeNumber : shortNumber));
  cell.title = describe(tally);
  if (tally.count)
    cell.style.setProperty("--heat", Math.min(1, Math.log1p(tally.count) / Math.log1p(report.hottest)));
  return cell;
}

function branchCell(branches) {
  if (!branches) return el("span", "ways");
  const sums = new Sums();
  sums.addBranches(branches);
  const { hit, missed, unsure, unprobeable } = sums.branches;
  const all = hit + missed + unsure + unprobeable;
  const title = `${hit} of ${all} ways followed, ${missed} not`;
  return el("span", { className: hit && missed ? "ways partial" : "ways", title },
    `${hit}/${all}${hit + missed < all ? "?" : ""}`);
}

function sourceRow(file, number, code) {
  const line = file.lines.get(number);
  const note = line && (line.samples.join("  |  ") || (line.state === "unprobeable" && line.reason));
  return el("div", { className: `row ${line?.state ?? ""} ${line?.diff ? `only-${line.diff}` : ""}`, number },
    el("a", { className: "line-number", href: address(file.path, number), tabIndex: -1 }, String(number)),
    report.base !== null && [countCell(line?.base, "count base"),
      el("span", "change", { here: "+", base: "−" }[line?.diff])],
    countCell(line, "count"),
    branchCell(file.branches.get(number)),
    el("code", "", code),
    note && el("span", "note", note));
}

function sourceRows(file) {
  const shown = new Set(numbersToShow(file));
  const rows = [];
  let highlight = highlighter(), previous = 0;

  view.rows.clear();
  for (const number of shown) {
    if (number !== previous + 1) {
      highlight = highlighter();
      if (previous) rows.push(el("div", "row gap", "⋯"));
    }
    const text = file.texts.get(number) ?? "";
    const code = text.length > MAX_COLUMNS ? [text.slice(0, MAX_COLUMNS), "…"] : highlight(text);
    view.rows.set(number, sourceRow(file, number, code));
    rows.push(view.rows.get(number));
    previous = number;
  }
  return rows;
}

// Chunks clip what overflows them, so the width has to be known beforehand.
function widestLine(file) {
  let widest = 0;
  for (const number of view.rows.keys()) {
    const text = printable((file.texts.get(number) ?? "").slice(0, MAX_COLUMNS + 1));
    const note = view.rows.get(number).querySelector(".note")?.textContent ?? "";
    const width = text.split("\t").reduce((sum, part) => sum + 8 - (sum % 8) + part.length, -8);
    widest = Math.max(widest, width + note.length + 4);
  }
  return widest;
}

// Runs of lines become marks, with hits on the left and misses on the right.
function drawOverview(file, rows) {
  const marks = [];
  rows.forEach((row, index) => {
    const line = file.lines.get(row.number);
    const kind = report.base === null ? line?.state : { here: "hit", base: "missed" }[line?.diff];
    if (kind !== "hit" && kind !== "missed") return;
    if (marks.at(-1)?.kind === kind && index - marks.at(-1).end < 2) marks.at(-1).end = index + 1;
    else marks.push({ kind, start: index, end: index + 1 });
  });
  $("overview").style.maxHeight = `calc(${rows.length} * var(--row))`;
  $("overview").replaceChildren(...marks.map(({ kind, start, end }) => el("i", {
    className: kind,
    style: `top: ${(100 * start) / rows.length}%; height: ${(100 * (end - start)) / rows.length}%`,
  })));
}

function drawFileBar(file) {
  const jump = (text, title, key) => el("button", { title, onclick: () => KEYS[key]() }, text);
  $("file-bar").replaceChildren(breadcrumbs(file.path),
    el("span", "legend", el("b", "", percent(file.sums.lines)), STATES.map((state) =>
      file.sums.lines[state] && el("span", `badge ${state}`, `${GLYPHS[state]} ${wholeNumber.format(file.sums.lines[state])} ${state}`))),
    el("span", "actions",
      report.base === null ? jump("Next missed", "Key: n", "n") : [jump("Next difference", "Key: d", "d"),
        jump(view.onlyDifferences ? "Show everything" : "Only differences", "Key: o", "o")],
      jump("Functions", "Key: f", "f")));
}

function drawFile(file) {
  const rows = sourceRows(file);
  const listing = el("div", { className: "listing", style: `--columns: ${widestLine(file)}` },
    el("div", "row head", el("span", "line-number", "line"),
      report.base !== null && [el("span", "count", "base"), el("span", "change")],
      el("span", "count", "runs"), el("span", "ways", "ways")));

  for (let i = 0; i < rows.length; i += CHUNK_ROWS) {
    const chunk = rows.slice(i, i + CHUNK_ROWS);
    listing.append(el("div", { className: "chunk", style: `--rows: ${chunk.length}` }, chunk));
  }
  if (!rows.length) listing.append(el("p", "", "No line of this file differs."));
  view.file = file;
  $("source").replaceChildren(listing);
  $("source").scrollTo(0, 0);
  drawFileBar(file);
  drawOverview(file, rows);
}

function branchDetail({ column, ways }, file) {
  return el("div", "", el("span", "faint", column ? `branch at column ${column}` : "branch"), ways.map((way) =>
    el("span", "way", badge(way), way.taken ? " jumps" : " falls through", way.toLine && " to ", way.toLine &&
      link(way.toPath === file.path ? `line ${way.toLine}` : `${way.toPath}:${way.toLine}`, way.toPath, way.toLine))));
}

function drawDetail(file, number) {
  const line = file.lines.get(number);
  const func = file.functions.findLast(({ first, last }) => first <= number && number <= last);
  $("detail").replaceChildren(!number ? el("div", "faint", "Select a line for its branches, values and reasons.")
    : el("div", "",
      el("div", "", el("b", "", `${baseName(file.path)}:${number}`), func && [" in ", link(func.name, file.path, func.first)],
        `: ${line ? describe(line) : "no traced code"}`, line?.reason && ` (${line.reason})`,
        line?.base && `; in ${report.base}: ${describe(line.base)}`),
      line?.samples.map((sample) => el("div", "sample", sample)),
      file.branches.get(number)?.map((branch) => branchDetail(branch, file))));
}

function scrollToRow(row) {
  const source = $("source");
  const top = row.getBoundingClientRect().top - source.getBoundingClientRect().top;
  if (top < 2 * row.offsetHeight || top > source.clientHeight - 2 * row.offsetHeight)
    source.scrollTop += top - source.clientHeight / 3;
}

function showSource(file, number) {
  if (view.onlyDifferences && number && !numbersToShow(file).includes(number)) {
    view.onlyDifferences = false;
    view.file = null;
  }
  const fresh = file !== view.file;
  if (fresh) drawFile(file);
  view.rows.get(view.number)?.classList.remove("selected");
  view.number = number;
  view.rows.get(number)?.classList.add("selected");
  drawDetail(file, number);

  const target = view.rows.get(number || (fresh && (file.functions[0]?.first ?? file.lines.keys().next().value)));
  if (target) scrollToRow(target);
}
