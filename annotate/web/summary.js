// The directory tree, and the sortable tables of files and functions.

const TABLE_ROWS = 200; // more are shown on request
const DIFFERENCE_ROWS = 30;

function changes({ here, base }) {
  return here + base && el("span", "changes", `+${here} −${base}`);
}

function treeLabel(node, name) {
  const { lines, only } = node.sums;
  const label = el("a", { href: address(node.path), className: "node", title: node.path },
    el("span", "name", name),
    changes(only), bar(lines), el("span", "percent", percent(lines)));
  label.dataset.path = node.path;
  return label;
}

function treeNode(node, parentPath) {
  // A chain of directories that hold nothing else takes one row.
  while (node.children?.length === 1 && node.children[0].children) node = node.children[0];
  const label = treeLabel(node, node.path.slice(parentPath.length) || "All files");
  if (!node.children) return label;
  return el("details", { open: true }, el("summary", "", label),
    node.children.map((child) => treeNode(child, node.path)));
}

function markInTree(path) {
  for (const label of $("tree").querySelectorAll(".node"))
    label.classList.toggle("current", label.dataset.path === path);
  reveal($("tree"), ".current");
}

// A column is { title, key, cell }; a click on its title sorts by key.
function sortableTable(id, columns, items, sortedBy, limit = TABLE_ROWS) {
  const body = el("tbody", "");
  const more = el("button", { onclick: () => draw((limit = Infinity)) }, `Show all ${items.length}`);
  const heads = columns.map((column) =>
    el("th", column.text ? "text" : "", el("button", { onclick: () => sort(column) }, column.title)));
  let current, direction;

  function draw() {
    body.replaceChildren(...items.slice(0, limit).map((item) =>
      el("tr", "", columns.map((column) => el("td", column.text ? "text" : "", column.cell(item))))));
    more.hidden = items.length <= limit;
  }

  function sort(column) {
    direction = column === current ? -direction : column.text ? 1 : -1;
    current = column;
    items.sort((a, b) => {
      const [x, y] = [column.key(a), column.key(b)];
      return direction * ((x > y) - (x < y));
    });
    heads.forEach((head, i) => head.setAttribute("aria-sort",
      columns[i] !== column ? "none" : direction > 0 ? "ascending" : "descending"));
    draw();
  }

  sort(columns.find((column) => column.title === sortedBy));
  return el("div", "", el("table", { id }, el("thead", "", el("tr", "", heads)), body), more);
}

function numberColumn(title, key) {
  return { title, key, cell: (item) => el("span", key(item) ? "" : "faint", wholeNumber.format(key(item))) };
}

function ratioColumn(title, kind) {
  const cell = ({ sums: { [kind]: totals } }) => totals.judged && `${totals.hit}/${totals.judged}`;
  return { title, key: (item) => item.sums[kind].share, cell };
}

const SUMS_COLUMNS = [
  {
    title: "Lines",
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
  { title: "File", text: true, key: (file) => file.path, cell: (file) => link(file.path, file.path) },
  ratioColumn("Functions", "functions"),
  ...SUMS_COLUMNS,
];

const FUNCTION_COLUMNS = [
  { title: "Function", text: true, key: (f) => f.name, cell: (f) => link(f.name, f.file.path, f.first) },
  {
    title: "Place",
    text: true,
    key: (f) => f.file.index * 2 ** 32 + f.first,
    cell: (f) => el("span", { className: "faint", title: f.file.path }, `${baseName(f.file.path)}:${f.first}`),
  },
  { title: "Calls", key: (f) => f.count, cell: badge },
  ...SUMS_COLUMNS,
];

const DIFFERENCE_COLUMNS = [
  {
    title: "Line",
    text: true,
    key: (line) => line.file.index * 2 ** 32 + line.number,
    cell: ({ file, number }) => link(`${file.path}:${number}`, file.path, number),
  },
  { title: "Base", key: (line) => line.base.count, cell: (line) => badge(line.base) },
  { title: "Here", key: (line) => line.count, cell: badge },
  { title: "Source", text: true, key: lineText, cell: (line) => el("code", "", lineText(line)) },
];

function lineText({ file, number }) {
  return file.texts.get(number)?.trim().slice(0, 200) ?? "";
}

function card(title, totals) {
  const open = ["unsure", "unprobeable"].filter((state) => totals[state])
    .map((state) => `, ${wholeNumber.format(totals[state])}\u00a0${state}`);
  return el("div", "card", el("h2", "", title), el("b", "", percent(totals)), bar(totals),
    el("p", "", `${wholeNumber.format(totals.hit)} of ${wholeNumber.format(totals.judged)}`, open));
}

function showSummary(node) {
  const { lines, functions, branches, only } = node.sums;
  const files = [...(node.files ?? [node])];
  const allFunctions = files.flatMap((file) => file.functions);
  const isDiff = report.base !== null;
  const differences = files.flatMap((file) => [...file.lines.values()].filter((line) => line.diff));

  $("summary").replaceChildren(el("div", "",
    breadcrumbs(node.path),
    el("div", "cards", card("Lines", lines), card("Functions", functions), card("Branches", branches),
      isDiff && el("div", "card", el("h2", "", `Against ${report.base}`),
        el("b", "", `+${only.here} −${only.base}`), el("p", "", "lines ran only here, only there"))),
    differences.length && [el("h2", "", "Lines that only one run executed"),
      sortableTable("differences", DIFFERENCE_COLUMNS, differences, "Line", DIFFERENCE_ROWS)],
    node.files && [el("h2", "", "Files"), sortableTable("files", FILE_COLUMNS, files, isDiff ? "Differ" : "File")],
    allFunctions.length && [el("h2", "", "Functions"),
      sortableTable("functions", FUNCTION_COLUMNS, allFunctions, isDiff ? "Differ" : "Calls")],
    report.objects.map(([name, id]) => el("p", "faint", name, id && `, build id ${id}`))));
  $("summary").scrollTop = 0;
}
