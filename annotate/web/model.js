// The report's data, as annotate/html.c writes it, with names and totals added.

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

  addBranches(branches) {
    for (const { ways } of branches) for (const way of ways) this.branches[way.state]++;
  }

  add(other) {
    for (const kind of ["lines", "functions", "branches"]) this[kind].add(other[kind]);
    for (const side of ["here", "base"]) this.only[side] += other.only[side];
  }
}

function readTally([state, count, atLeast]) {
  return { state: STATES[state], count, atLeast };
}

function readFile([path, lines, functions, branches, texts]) {
  const file = { path, lines: new Map(), branches: new Map(), texts: new Map(texts), sums: new Sums() };

  for (const [number, tally, reason, samples, diff, base] of lines) {
    const line = { ...readTally(tally), file, number, reason, samples, diff: DIFFS[diff] };
    line.base = base && readTally(base);
    file.lines.set(number, line);
    file.sums.addLine(line);
  }
  for (const [number, column, rows] of branches) {
    const ways = rows.map(([tally, taken, toPath, toLine]) =>
      ({ ...readTally(tally), taken, toPath: toPath || path, toLine }));
    if (!file.branches.has(number)) file.branches.set(number, []);
    file.branches.get(number).push({ column, ways });
    file.sums.addBranches([{ ways }]);
  }
  const ordered = [...file.lines.values()];
  file.functions = functions.map(([name, first, last, tally]) => {
    const func = { ...readTally(tally), file, name, first, last, sums: new Sums() };
    for (let i = firstIndex(ordered, (l) => l.number >= first); ordered[i]?.number <= last; i++) {
      func.sums.addLine(ordered[i]);
      func.sums.addBranches(file.branches.get(ordered[i].number) ?? []);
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

function readPath([pid, comm, context, cut, rows]) {
  const steps = rows.map(([path, number, depth, time, values]) => ({ path, number, depth, time, values }));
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

function readReport(data) {
  const files = data.files.map(readFile);
  const lines = files.flatMap((file) => [...file.lines.values()]);
  files.forEach((file, index) => (file.index = index));
  return {
    ...data,
    files: new Map(files.map((file) => [file.path, file])),
    directories: makeDirectories(files),
    paths: data.paths.map(readPath).filter((path) => path.steps.length),
    lines,
    // The top of the heat scale. A handful of runs is never hot.
    hottest: lines.reduce((most, line) => Math.max(most, line.count), 100),
  };
}

const report = readReport(JSON.parse(document.getElementById("data").textContent));
