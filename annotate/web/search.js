// Finds files, functions and source text, whatever their case.

const MAX_RESULTS = 60;

function* matches(query) {
  const has = (text) => text.toLowerCase().includes(query);
  const files = [...report.files.values()];
  const [, name, number] = query.match(/^(.*?)(?::(\d+))?$/s);

  for (const file of name || !view.file ? files : [view.file])
    if (file.path.toLowerCase().includes(name))
      yield { kind: "file", file, number, text: file.path + (number ? `:${number}` : "") };
  const functions = files.flatMap((file) => file.functions).filter((func) => has(func.name));
  for (const func of functions.sort((a, b) => a.name.length - b.name.length))
    yield { kind: "function", file: func.file, number: func.first, text: func.name, tally: func };
  for (const file of files)
    for (const [number, text] of file.texts)
      if (has(text)) yield { kind: "line", file, number, text: text.trim(), tally: file.lines.get(number) };
}

function drawResults() {
  const query = $("query").value.trim().toLowerCase();
  const items = [];

  for (const { kind, file, number, text, tally } of query ? matches(query) : []) {
    if (items.length === MAX_RESULTS) {
      items.push(el("p", "faint", "There are more; type on."));
      break;
    }
    items.push(el("a", { href: address(file.path, number), className: items.length ? "" : "current" },
      el("span", "faint kind", kind), el("code", "", text.slice(0, 200)), tally && badge(tally),
      kind !== "file" && el("span", "faint", `${baseName(file.path)}:${number}`)));
  }
  $("results").replaceChildren(...(items.length ? items : [el("p", "faint", "Nothing matches.")]));
  $("results").hidden = !query;
}

function onSearchKey(event) {
  const current = $("results").querySelector(".current");
  const next = { ArrowDown: current?.nextElementSibling, ArrowUp: current?.previousElementSibling }[event.key];

  if (event.key === "Enter") current?.click();
  else if (event.key === "Escape") focusPane();
  else if (next?.href) {
    event.preventDefault();
    current.className = "";
    next.className = "current";
    reveal($("results"), ".current");
  }
}

function startSearch() {
  $("query").oninput = $("query").onfocus = drawResults;
  $("query").onkeydown = onSearchKey;
  $("query").onblur = () => ($("results").hidden = true);
  $("results").onmousedown = (event) => event.preventDefault(); // or the list closes before the click
}
