// One file's source, its bar, and the strip beside its scroll bar.

const CHUNK_ROWS = 100; // the browser lays out only the chunks in view
const FOLD_CONTEXT = 3;
const MAX_COLUMNS = 2000;

// A comparison or a patch can be folded to the lines that it is about.
const foldsTo = report.base !== null ? { name: "differences", keeps: (line) => line?.diff }
  : report.isPatch && { name: "changed lines", keeps: (line) => line };
const view = { file: null, number: 0, rows: new Map(), folded: false };

function numbersToShow(file) {
  const numbers = [...new Set([...file.texts.keys(), ...file.lines.keys()])].sort((a, b) => a - b);
  if (!view.folded) return numbers;
  return numbers.filter((number) => {
    for (let near = number - FOLD_CONTEXT; near <= number + FOLD_CONTEXT; near++)
      if (foldsTo.keeps(file.lines.get(near))) return true;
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

function branchCell(outcomes) {
  if (!outcomes.length) return el("span", "ways");
  const [hit, missed] = ["hit", "missed"].map((state) => outcomes.filter((way) => way.state === state).length);
  const title = `${hit} of ${outcomes.length} branches were taken, and ${missed} were not`;
  return el("span", { className: hit && missed ? "ways partial" : "ways", title },
    `${hit}/${outcomes.length}${hit + missed < outcomes.length ? "?" : ""}`);
}

function timeCell(time) {
  if (!time?.total) return el("span", "time");
  return el("span", { className: "time", style: `--heat: ${time.total / report.slowest}` }, durationText(time.total));
}

function noteOf(line) {
  if (!line.samples.length) return line.state !== "hit" && line.reason;
  return line.samples.map(([text, atReturn], i) =>
    (i && line.samples[i - 1][1] === atReturn ? "" : valuesLabel(atReturn)) + text).join("  |  ");
}

function sourceRow(file, number, code) {
  const line = file.lines.get(number);
  const note = line && noteOf(line);
  const diverges = file.path === report.divergence?.path && number === report.divergence.line;
  const classes = ["row", line?.state, line?.diff && `only-${line.diff}`, diverges && "diverges"];

  return el("div", { className: classes.filter(Boolean).join(" "), number },
    el("span", "gutter",
      el("a", { className: "line-number", href: address(file.path, number), tabIndex: -1 }, String(number)),
      report.base !== null && [countCell(line?.base, "count base"),
        el("span", "change", { here: "+", base: "−" }[line?.diff])],
      report.isPatch && el("span", "changed", line && "+"),
      countCell(line, "count"),
      report.slowest && timeCell(line?.time),
      branchCell(outcomesOf(file, number))),
    // An empty element would be left out of a copy.
    el("code", "", code.some(Boolean) ? code : el("br")),
    note && el("span", "note", note));
}

function sourceRows(file) {
  const shown = new Set(numbersToShow(file));
  const rows = [];
  let highlight = highlighter(file.path), previous = 0;

  view.rows.clear();
  for (const number of shown) {
    if (number !== previous + 1) {
      highlight = highlighter(file.path);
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

// Its buttons are never replaced, so that one keeps the focus when it leads to another file.
function drawFileBar(file) {
  $("file-name").replaceChildren(breadcrumbs(file.path));
  $("file-share").textContent = percent(file.sums.lines);
  for (const state of STATES) {
    const button = $(`next-${state}`);
    button.textContent = `${GLYPHS[state]} ${wholeNumber.format(file.sums.lines[state])} ${state}`;
    button.hidden = !file.sums.lines[state];
  }
  $("fold").textContent = view.folded ? "Show everything" : `Only ${foldsTo.name}`;
}

function headRow() {
  const runHead = (name) => el("span", { className: "count", title: printable(name) }, el("span", "", name));
  return el("div", "row head", el("span", "gutter", el("span", "line-number", "line"),
    report.base !== null && [runHead(report.base), el("span", "change")],
    report.isPatch && el("span", "changed"),
    runHead(report.base === null ? "runs" : report.name),
    report.slowest && el("span", "time", "time"),
    el("span", "ways", "branch")));
}

function drawFile(file) {
  const rows = sourceRows(file);
  const head = headRow();

  // This holds the listing open to its widest line.
  head.append(el("span", { style: `width: ${widestLine(file)}ch` }));
  view.file = file;
  $("source").replaceChildren(el("div", "listing", head, inChunks("div", rows, CHUNK_ROWS),
    !rows.length && el("p", "", `This file has no ${foldsTo.name}.`)));
  $("source").scrollTo(0, 0);
  drawFileBar(file);
  drawOverview(file, rows);
}

function scrollToRow(row) {
  const source = $("source");
  const top = row.getBoundingClientRect().top - source.getBoundingClientRect().top;
  if (top < 2 * row.offsetHeight || top > source.clientHeight - 2 * row.offsetHeight)
    source.scrollTop += top - source.clientHeight / 3;
}

// Where a file opens: at what the report is about, else at its first function.
function openingLine(file) {
  const lines = [...file.lines.values()];
  return (foldsTo && lines.find(foldsTo.keeps)?.number) || (file.functions[0]?.first ?? lines[0]?.number);
}

// A click selects without scrolling, or the text would move under the second of a double click.
function showSource(file, number, scrolls) {
  if (view.folded && number && !numbersToShow(file).includes(number)) {
    view.folded = false;
    view.file = null;
  }
  const fresh = file !== view.file;
  if (fresh) drawFile(file);
  view.rows.get(view.number)?.classList.remove("selected");
  view.number = number;
  view.rows.get(number)?.classList.add("selected");
  drawDetail(file, number);

  const target = view.rows.get(number) ?? (fresh && view.rows.get(openingLine(file)));
  if (target && scrolls) scrollToRow(target);
}
