// Keys, buttons and start-up.

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
let theme = null; // "dark" or "light", once the reader has chosen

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

// A run of like lines in one function is one stop.
function startsRun(kind) {
  return (line, before) =>
    kind(line) && (before?.file !== line.file || before.func !== line.func || kind(before) !== kind(line));
}

function toggleFolding() {
  const { file } = view;
  if (!foldsTo || !file) return;
  view.folded = !view.folded;
  drawFile(file);
  select(file.path, view.rows.has(view.number) ? view.number : 0);
}

function drawTheme() {
  document.documentElement.classList.toggle("dark", theme ? theme === "dark" : systemIsDark.matches);
}

function toggleTheme() {
  theme = document.documentElement.classList.contains("dark") ? "light" : "dark";
  drawTheme();
  remember();
}

const runOf = (...states) => startsRun((line) => states.includes(line.state) && line.state);
const missedRun = runOf("missed");
const hitRun = runOf("hit");
const unknownRun = runOf("unsure", "unprobeable");
const differentRun = startsRun((line) => line.diff);

const KEYS = {
  n: () => jump(1, missedRun),
  N: () => jump(-1, missedRun),
  h: () => jump(1, hitRun),
  H: () => jump(-1, hitRun),
  u: () => jump(1, unknownRun),
  U: () => jump(-1, unknownRun),
  d: () => jump(1, differentRun),
  D: () => jump(-1, differentRun),
  j: () => jump(1, () => true),
  k: () => jump(-1, () => true),
  ".": () => goToStep(stepper.index + 1),
  ",": () => goToStep(stepper.index - 1),
  ">": () => stepOver(1),
  "<": () => stepOver(-1),
  v: () => report.divergence && select(report.divergence.path, report.divergence.line),
  a: () => showStepper($("stepper").hidden),
  o: toggleFolding,
  s: () => visit("#"),
  f: () => view.file && visit(address(view.file.path, "functions")),
  t: toggleTheme,
  "/": () => $("query").select(),
  "?": () => $("help").showModal(),
};

const SCROLL_KEYS = ["PageDown", "PageUp", "ArrowDown", "ArrowUp", "ArrowLeft", "ArrowRight", "Home", "End"];

function onKey(event) {
  if (event.target.matches("#query, select") || $("help").open) return;
  // From a button, these would otherwise scroll nothing.
  if (SCROLL_KEYS.includes(event.key) && !event.target.closest("input, #summary, #source, #tree, #steps, #detail"))
    focusPane();
  if (event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(KEYS, event.key)) return;
  event.preventDefault();
  KEYS[event.key]();
}

function onSourceClick(event) {
  const number = event.target.closest(".row")?.number;

  if (!number || event.ctrlKey || event.metaKey || (!event.target.href && !getSelection().isCollapsed)) return;
  event.preventDefault();
  select(view.file.path, number, false);
  stepToLine(view.file.path, number);
}

function startButtons() {
  for (const button of document.querySelectorAll("button[data-key]")) button.onclick = () => KEYS[button.dataset.key]();
  for (const state of STATES) $(`next-${state}`).onclick = () => jump(1, runOf(state));
  $("go-missed").hidden = report.base !== null;
  $("go-different").hidden = report.base === null;
  $("fold").hidden = !foldsTo;
  $("source").onclick = onSourceClick;
  $("overview").onclick = ({ clientY }) => {
    const { top, height } = $("overview").getBoundingClientRect();
    $("source").scrollTop = ((clientY - top) / height) * $("source").scrollHeight - $("source").clientHeight / 2;
  };
}

// What one of the two runs did at the last line that both ran.
function divergenceSide({ trace, call, way, values, nextPath, nextLine }) {
  return el("div", "", el("b", "", trace.slice(trace.lastIndexOf("/") + 1)), `: in ${call}`,
    way && `, the condition was ${way}`, values && `, with ${values}`,
    nextPath && ["; next, ", link(`line ${nextLine}`, nextPath, nextLine)]);
}

function drawHeader() {
  const { scope, base, divergence, warnings } = report;

  $("scope").replaceChildren(el("span", { title: printable(scope) }, scope && `Coverage of ${scope}`,
    base !== null && `${scope ? "; compared" : "Compared"} with ${base}`));
  $("warnings").append(...warnings.map((warning) => el("li", "", `⚠ ${warning}`)));
  $("divergence").hidden = !divergence;
  if (divergence)
    $("divergence").append(el("span", "", "The runs diverge at ",
      link(`${divergence.path}:${divergence.line}`, divergence.path, divergence.line)), ...divergence.sides.map(divergenceSide));
}

// The place to open at when the address names none. A report on one file has little to sum up.
function openingAddress() {
  if (report.divergence) return address(report.divergence.path, report.divergence.line);
  return report.files.size === 1 && !foldsTo && !report.slowest && address(report.files.keys().next().value);
}

function start() {
  const settings = history.state?.settings;
  const opening = !settings && !location.hash && openingAddress();

  theme = settings?.theme ?? null;
  Object.assign(tableOrders, settings?.tableOrders);
  systemIsDark.onchange = drawTheme;
  drawTheme();
  drawHeader();
  $("tree").append(treeNode(report.directories.get(""), ""));
  $("tree").hidden = report.files.size < 2;
  startButtons();
  startSearch();
  startStepper(settings?.stepper ?? { task: 0, index: -1, shown: Boolean(opening) && innerWidth > NARROW_WIDTH });
  startNavigation();
  addEventListener("keydown", onKey);
  if (opening) history.replaceState(null, "", opening);
  follow();
}

start();
