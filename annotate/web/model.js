// The report's data, as annotate/formats/html.c writes it, with names and totals added.

const STATES = ["hit", "missed", "unsure", "unprobeable"];
const DIFFS = [null, "here", "base"];

class Totals {
  hit = 0;
  missed = 0;
  unsure = 0;
  unprobeable = 0;

  get judged() {
    return this.hit + this.missed;
  }

  // Below every real share when nothing was judged, so that such rows sort together.
  get share() {
    return this.judged ? this.hit / this.judged : -1;
  }

  add(other) {
    for (const state of STATES) this[state] += other[state];
  }
}

// What a directory, a file or a function holds.
class Sums {
  lines = new Totals();
  functions = new Totals();
  branches = new Totals();
  only = { here: 0, base: 0 };

  addLine(line) {
    this.lines[line.state]++;
    if (line.diff) this.only[line.diff]++;
  }

  addOutcomes(outcomes) {
    for (const { state } of outcomes) this.branches[state]++;
  }

  add(other) {
    for (const kind of ["lines", "functions", "branches"]) this[kind].add(other[kind]);
    for (const side of ["here", "base"]) this.only[side] += other.only[side];
  }
}

function readTally([state, count, atLeast]) {
  return { state: STATES[state], count, atLeast };
}

function readLine(file, [number, tally, reason, samples, diff, base, time]) {
  return {
    ...readTally(tally), file, number, reason, samples, diff: DIFFS[diff],
    base: base && readTally(base),
    time: time && { total: time[0], asleep: time[1], max: time[2] },
  };
}

function addTo(lists, key, item) {
  if (!lists.has(key)) lists.set(key, []);
  lists.get(key).push(item);
}

// A line's conditions, true and false. In a file that has none, its machine branches stand in.
function outcomesOf(file, number) {
  return file.conditions.size
    ? (file.conditions.get(number) ?? []).flatMap(({ whenTrue, whenFalse }) => [whenTrue, whenFalse])
    : (file.branches.get(number) ?? []).flatMap(({ ways }) => ways);
}

function readFile([path, lines, functions, branches, conditions, texts]) {
  const file = { path, lines: new Map(), branches: new Map(), conditions: new Map(), texts: new Map(texts), sums: new Sums() };
  const ordered = lines.map((row) => readLine(file, row));

  for (const line of ordered) {
    file.lines.set(line.number, line);
    file.sums.addLine(line);
  }
  for (const [number, column, rows] of branches) {
    const ways = rows.map(([tally, taken, toPath, toLine]) =>
      ({ ...readTally(tally), taken, toPath: toPath || path, toLine }));
    addTo(file.branches, number, { column, ways });
  }
  for (const [number, column, whenTrue, whenFalse] of conditions)
    addTo(file.conditions, number, { column, whenTrue: readTally(whenTrue), whenFalse: readTally(whenFalse) });
  for (const number of new Set([...file.conditions.keys(), ...file.branches.keys()]))
    file.sums.addOutcomes(outcomesOf(file, number));

  // Functions come in order of their first lines, so a line ends up in the innermost.
  file.functions = functions.map(([name, first, last, tally]) => {
    const func = { ...readTally(tally), file, name, first, last, sums: new Sums() };
    for (let i = firstIndex(ordered, (l) => l.number >= first); ordered[i]?.number <= last; i++) {
      ordered[i].func = func;
      func.sums.addLine(ordered[i]);
      func.sums.addOutcomes(outcomesOf(file, ordered[i].number));
    }
    file.sums.functions[func.state]++;
    return func;
  });
  return file;
}

// The index of the first item that passes a test which all later items pass too.
function firstIndex(items, passes) {
  let low = 0, high = items.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (passes(items[middle])) high = middle;
    else low = middle + 1;
  }
  return low;
}

// The innermost of the open calls that is of this function.
function openCall(call, name) {
  while (call && call.name !== name) call = call.caller;
  return call;
}

// Each step gets its `call`, and each call its `caller`, its `result` and the range of its steps.
function readPath([pid, comm, context, cut, rows]) {
  let call = null;
  const steps = rows.map(([path, number, depth, time, values, atReturn, name], index) => {
    const ended = atReturn && openCall(call, name);
    const begins = name && !atReturn;

    if (atReturn) values = values.replace(/^arg1=/, "");
    if (ended) [call, depth, ended.result] = [ended, ended.depth, values];
    while (call && (path === null || call.depth > depth || (begins && call.depth === depth))) call = call.caller;
    if (begins) call = { name, depth, caller: call, first: index };
    for (let open = call; open; open = open.caller) open.last = index;

    const step = { path, number, depth, time, values, atReturn, call };
    if (ended) call = ended.caller;
    return step;
  });
  return { pid, comm, context, cut, steps };
}

// Directories have a path that ends in "/", and the root has "".
function makeDirectories(files) {
  const directories = new Map();
  const get = (path, parent) => {
    if (!directories.has(path)) {
      directories.set(path, { path, children: [], files: [], sums: new Sums() });
      parent?.children.push(directories.get(path));
    }
    return directories.get(path);
  };
  get("");
  for (const file of files) {
    let directory;
    for (const path of directoriesAbove(file.path)) {
      directory = get(path, directory);
      directory.sums.add(file.sums);
      directory.files.push(file);
    }
    directory.children.push(file);
  }
  return directories;
}

function directoriesAbove(path) {
  return ["", ...[...path.matchAll(/\//g)].map(({ index }) => path.slice(0, index + 1))];
}

// The names of two runs, without the directories that they share.
function runNames({ name, base }) {
  const shared = base === null ? "" : directoriesAbove(name).findLast((directory) => base.startsWith(directory));
  return { name: name.slice(shared.length), base: base && base.slice(shared.length) };
}

function readReport(data) {
  const files = data.files.map(readFile);
  const lines = files.flatMap((file) => [...file.lines.values()]);
  files.forEach((file, index) => (file.index = index));
  return {
    ...data,
    ...runNames(data),
    files: new Map(files.map((file) => [file.path, file])),
    directories: makeDirectories(files),
    paths: data.paths.map(readPath).filter((path) => path.steps.length),
    lines,
    slowest: lines.reduce((most, line) => Math.max(most, line.time?.total ?? 0), 0),
    // The top of the heat scale. A handful of runs is never hot.
    hottest: lines.reduce((most, line) => Math.max(most, line.count), 100),
  };
}

const report = readReport(JSON.parse(document.getElementById("data").textContent));
