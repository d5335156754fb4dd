// The summary of a directory or a file: its totals, and tables of lines, files and functions.

function numberColumn(title, key) {
  return { title, key, cell: (item) => el("span", key(item) ? "" : "faint", wholeNumber.format(key(item))) };
}

function ratioColumn(title, kind) {
  const cell = ({ sums: { [kind]: totals } }) => totals.judged && `${totals.hit}/${totals.judged}`;
  return { title, key: (item) => item.sums[kind].share, cell };
}

function timeColumn(title, part) {
  return { title, key: (line) => line.time[part], cell: (line) => line.time[part] && durationText(line.time[part]) };
}

function sourceOrder(file, number) {
  return file.index * 2 ** 32 + number;
}

function lineText({ file, number }) {
  return file.texts.get(number)?.trim().slice(0, 200) ?? "";
}

const NAME_WIDTH = "minmax(20ch, 2fr)";
const SUMS_COLUMNS = [
  {
    title: "Lines",
    width: "156px",
    key: ({ sums }) => sums.lines.share,
    cell: ({ sums }) => [bar(sums.lines), el("span", "percent", percent(sums.lines))],
  },
  ...STATES.map((state) =>
    numberColumn(state[0].toUpperCase() + state.slice(1), ({ sums }) => sums.lines[state])),
  ratioColumn("Branches", "branches"),
  ...(report.base === null ? [] : [
    { title: "Differ", key: ({ sums }) => sums.only.here + sums.only.base, cell: ({ sums }) => changes(sums.only) },
  ]),
];

const FILE_COLUMNS = [
  { title: "File", text: true, width: NAME_WIDTH, key: (file) => file.path, cell: (file) => placeLink(file.path) },
  ratioColumn("Functions", "functions"),
  ...SUMS_COLUMNS,
];

const FUNCTION_COLUMNS = [
  { title: "Function", text: true, width: NAME_WIDTH, key: (f) => f.name, cell: (f) => link(f.name, f.file.path, f.first) },
  {
    title: "Place",
    text: true,
    width: "minmax(20ch, 1fr)",
    key: (f) => sourceOrder(f.file, f.first),
    cell: (f) => el("span", { className: "faint", title: printable(f.file.path) }, `${baseName(f.file.path)}:${f.first}`),
  },
  { title: "Calls", width: "13ch", key: (f) => f.count, cell: badge },
  ...SUMS_COLUMNS,
];

// A table of lines has these columns between the place and the text.
function lineColumns(...columns) {
  return [
    {
      title: "Line",
      text: true,
      width: "minmax(26ch, 1fr)",
      key: ({ file, number }) => sourceOrder(file, number),
      cell: ({ file, number }) => placeLink(file.path, number),
    },
    ...columns,
    { title: "Source", text: true, width: NAME_WIDTH, key: lineText, cell: (line) => el("code", "", lineText(line)) },
  ];
}

function runColumn(title, tallyOf) {
  const width = `${Math.max(12, Math.min(title?.length ?? 0, 20) + 4)}ch`;
  return { title, width, key: (line) => tallyOf(line).count, cell: (line) => badge(tallyOf(line)) };
}

// The lines that the report was asked about, which come before everything else.
function lineTables(lines) {
  const table = (heading, id, items, columns, sortedBy = "Line") =>
    (items.length ? [el("h2", "", heading), sortableTable(id, lineColumns(...columns), items, sortedBy)] : []);

  return [
    ...table("Lines that only one run executed", "differences", lines.filter((line) => line.diff),
      [runColumn(report.base, (line) => line.base), runColumn(report.name, (line) => line)]),
    ...table("Changed lines that are not known to have run", "changed",
      lines.filter((line) => report.isPatch && line.state !== "hit"), [runColumn("State", (line) => line)]),
    ...table("Where the time went", "times", lines.filter((line) => line.time?.total),
      [timeColumn("Total", "total"), timeColumn("Asleep", "asleep"), timeColumn("Longest", "max"),
        runColumn("Runs", (line) => line)], "Total"),
  ];
}

function card(title, totals) {
  const open = ["unsure", "unprobeable"].filter((state) => totals[state])
    .map((state) => `, ${wholeNumber.format(totals[state])}\u00a0${state}`);
  return el("div", "card", el("h2", "", title), el("b", "", percent(totals)), bar(totals),
    el("p", "", `${wholeNumber.format(totals.hit)} of ${wholeNumber.format(totals.judged)}`, open));
}

// What a comparison or a patch comes to, in one sentence.
function headline({ only, lines }) {
  const count = (number) => `${wholeNumber.format(number)} line${number === 1 ? "" : "s"}`;
  const all = lines.judged + lines.unsure + lines.unprobeable;

  if (report.base !== null)
    return only.here + only.base
      ? `${count(only.here)} ran only in ${report.name}, and ${count(only.base)} only in ${report.base}.`
      : `No line ran in only one of ${report.name} and ${report.base}.`;
  return report.isPatch && (all ? `${lines.hit} of ${all} changed lines ran.` : "The patch changes no line that has code.");
}

function showSummary(node) {
  const { lines, functions, branches } = node.sums;
  const files = node.files ?? [node];
  const allFunctions = files.flatMap((file) => file.functions);
  const isDiff = report.base !== null;
  const sentence = headline(node.sums);

  $("summary").replaceChildren(el("div", "",
    breadcrumbs(node.path),
    sentence && el("p", "headline", sentence),
    lineTables(files.flatMap((file) => [...file.lines.values()])),
    el("div", "cards", card("Lines", lines), card("Functions", functions), card("Branches", branches)),
    node.files && [el("h2", "", "Files"), sortableTable("files", FILE_COLUMNS, files, isDiff ? "Differ" : "File")],
    allFunctions.length && [el("h2", "", "Functions"),
      sortableTable("functions", FUNCTION_COLUMNS, allFunctions, isDiff ? "Differ" : "Calls")],
    report.objects.map(([name, id]) => el("p", "faint", name, id && `, build id ${id}`))));
  $("summary").scrollTo(0, 0);
}
