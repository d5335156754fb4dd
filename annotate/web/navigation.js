// Addresses and history. Each entry of the history remembers how the reader left the page.

function parseAddress() {
  const [path, part] = location.hash.slice(1).split(":");
  try {
    return { path: decodeURIComponent(path), part };
  } catch {
    return { path, part };
  }
}

// The element that scrolls.
function pane() {
  return $($("file").hidden ? "summary" : "source");
}

function focusPane() {
  pane().focus({ preventScroll: true });
}

function notify(...children) {
  $("notice").replaceChildren(el("span", "", children));
  $("notice").hidden = !children.some(Boolean);
}

function whyNotShown(path, part) {
  const file = report.files.get(path);
  const number = Number(part);

  if (!file) return !report.directories.has(path) && `${path} is not in this report.`;
  return part && part !== "functions" && !file.texts.has(number) && !file.lines.has(number) &&
    `Line ${part} of ${path} is not in this report.`;
}

function show(path, part, scrolls = true) {
  const file = report.files.get(path);
  const node = file ?? report.directories.get(path) ?? report.directories.get("");
  const isSource = Boolean(file) && part !== "functions";

  notify(whyNotShown(path, part));
  $("file").hidden = !isSource;
  $("summary").hidden = isSource;
  if (isSource) {
    showSource(file, Number(part) || 0, scrolls);
  } else {
    view.file = null;
    showSummary(node);
  }
  markInTree(node.path);
  document.title = printable(`${node.path || "Summary"} · ${percent(node.sums.lines)} · linetrace`);
}

let rememberTimer;
function rememberNow() {
  clearTimeout(rememberTimer);
  history.replaceState({
    scroll: [pane().scrollLeft, pane().scrollTop],
    folded: view.folded,
    settings: { theme, tableOrders, stepper: stepperPosition() },
  }, "", view.file ? address(view.file.path, view.number) : location.hash);
}

// Browsers refuse to change the history as often as a held key repeats.
function remember() {
  clearTimeout(rememberTimer);
  rememberTimer = setTimeout(rememberNow, 100);
}

// Shows what the address names, as it was left if it has been shown before.
function follow() {
  const { path, part } = parseAddress();
  const { scroll, folded = view.folded } = history.state ?? {};

  if (folded !== view.folded) Object.assign(view, { folded, file: null });
  show(path, part);
  if (scroll) pane().scrollTo(...scroll);
  focusPane();
  remember();
}

// A link to the place that is already shown brings it back into view.
function visit(hash) {
  rememberNow();
  history[hash === (location.hash || "#") ? "replaceState" : "pushState"](null, "", hash);
  follow();
}

// Moving within a file leaves no history, so that Back returns to where the reader came from.
function select(path, number, scrolls = true) {
  if (path !== view.file?.path) {
    rememberNow();
    history.pushState(null, "", address(path, number));
  }
  show(path, number, scrolls);
  if (!document.activeElement.offsetParent) focusPane();
  remember();
}

function onLinkClick(event) {
  const hash = event.target.closest("a[href]")?.getAttribute("href");

  if (!hash || event.ctrlKey || event.metaKey || event.shiftKey || event.defaultPrevented) return;
  event.preventDefault();
  visit(hash);
}

function startNavigation() {
  addEventListener("click", onLinkClick);
  addEventListener("popstate", follow);
  addEventListener("beforeunload", rememberNow);
  $("summary").onscroll = $("source").onscroll = remember;
}
