// Addresses, keys and start-up.

function parseAddress() {
  const [path, part] = location.hash.slice(1).split(":");
  try {
    return { path: decodeURIComponent(path), part };
  } catch {
    return { path: "" };
  }
}

function show(path, part) {
  const file = report.files.get(path);
  const node = file ?? report.directories.get(path) ?? report.directories.get("");
  const isSource = Boolean(file) && part !== "functions";

  $("file").hidden = !isSource;
  $("summary").hidden = isSource;
  if (isSource) {
    showSource(file, Number(part) || 0);
  } else {
    view.file = null;
    showSummary(node);
  }
  markInTree(node.path);
  document.title = `${node.path || "Summary"} · ${percent(node.sums.lines)} · linetrace`;
}

function follow() {
  const { path, part } = parseAddress();
  show(path, part);
  $($("file").hidden ? "summary" : "source").focus({ preventScroll: true });
}

// Moving within a file leaves no history, so that Back returns to where the reader came from.
let addressTimer;
function select(path, number) {
  if (path !== view.file?.path) history.pushState(null, "", address(path, number));
  show(path, number);
  // Browsers refuse to change the address as often as a held key repeats.
  clearTimeout(addressTimer);
  addressTimer = setTimeout(() =>
    view.file && history.replaceState(null, "", address(view.file.path, view.number)), 100);
}

// Goes to the next line in `direction` that passes the test, round the end if need be.
function jump(direction, passes) {
  const { lines } = report;
  const file = view.file ?? report.files.get(parseAddress().path) ?? report.directories.get(parseAddress().path)?.files[0];
  const number = (view.file ? view.number : 0) + (direction > 0 ? 1 : 0);
  const later = file ? firstIndex(lines, (l) => (l.file.index - file.index || l.number - number) >= 0) : 0;

  for (let i = 0; i < lines.length; i++) {
    const index = (later + (direction > 0 ? i : -1 - i) + lines.length) % lines.length;
    if (passes(lines[index], lines[index - 1])) return select(lines[index].file.path, lines[index].number);
  }
}

// A run of like lines is one stop.
function startsRun(kind) {
  return (line, before) => kind(line) && (before?.file !== line.file || kind(before) !== kind(line));
}

function toggleDifferences() {
  const { file } = view;
  if (report.base === null || !file) return;
  view.onlyDifferences = !view.onlyDifferences;
  drawFile(file);
  select(file.path, view.rows.has(view.number) ? view.number : 0);
}

function toggleTheme() {
  document.documentElement.classList.toggle("dark");
}

const missedRun = startsRun((line) => line.state === "missed");
const hitRun = startsRun((line) => line.state === "hit");
const differentRun = startsRun((line) => line.diff);

const KEYS = {
  n: () => jump(1, missedRun),
  N: () => jump(-1, missedRun),
  h: () => jump(1, hitRun),
  H: () => jump(-1, hitRun),
  d: () => jump(1, differentRun),
  D: () => jump(-1, differentRun),
  j: () => jump(1, () => true),
  k: () => jump(-1, () => true),
  ".": () => goToStep(stepper.index + 1),
  ",": () => goToStep(stepper.index - 1),
  a: () => showStepper($("stepper").hidden),
  o: toggleDifferences,
  s: () => (location.hash = ""),
  f: () => view.file && (location.hash = address(view.file.path, "functions")),
  t: toggleTheme,
  "/": () => $("query").select(),
  "?": () => $("help").showModal(),
};

function onKey(event) {
  const busy = event.target.matches("#query, select") || $("help").open;
  if (busy || event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(KEYS, event.key)) return;
  event.preventDefault();
  KEYS[event.key]();
}

function start() {
  const dark = matchMedia("(prefers-color-scheme: dark)");
  dark.onchange = () => document.documentElement.classList.toggle("dark", dark.matches);
  dark.onchange();

  $("scope").replaceChildren(el("span", { title: report.scope }, report.scope && `Coverage of ${report.scope}`,
    report.base !== null && `${report.scope ? "; compared" : "Compared"} with ${report.base}`));
  $("warnings").append(...report.warnings.map((warning) => el("li", "", `⚠ ${warning}`)));
  $("tree").append(treeNode(report.directories.get(""), ""));
  $("tree").hidden = report.files.size < 2;
  $("toggle-theme").onclick = toggleTheme;
  $("show-help").onclick = KEYS["?"];
  $("source").onclick = ({ target }) => {
    const number = target.closest(".row")?.number;
    if (number && !target.href && getSelection().isCollapsed) select(view.file.path, number);
  };
  $("overview").onclick = ({ clientY }) => {
    const { top, height } = $("overview").getBoundingClientRect();
    $("source").scrollTop = ((clientY - top) / height) * $("source").scrollHeight - $("source").clientHeight / 2;
  };
  startSearch();
  startStepper();
  addEventListener("keydown", onKey);
  addEventListener("hashchange", () => {
    clearTimeout(addressTimer);
    follow();
  });

  // A report on one file has little to sum up.
  if (!location.hash && report.files.size === 1) {
    history.replaceState(null, "", address(report.files.keys().next().value));
    showStepper(true);
  }
  follow();
}

start();
