// Steps through the lines that one task ran, in order, nested in their calls.

const STEPS_AROUND = 100; // listed on each side of the current one
const MAX_INDENT = 10;
const NARROW_WIDTH = 900; // as in style.css: up to here the panel is below the source
const stepper = { path: null, index: -1 };

// The calls that a step is in, the outermost first.
function callStack(step) {
  const stack = [];
  for (let call = step?.call; call; call = call.caller) stack.unshift(call);
  return stack;
}

function indented(depth, ...children) {
  return el("code", { style: `margin-left: ${2 * Math.min(depth, MAX_INDENT)}ch` }, children);
}

function callItem(call) {
  const toggle = () => {
    call.folded = !call.folded;
    drawSteps(false);
  };
  return el("li", { className: "call", onclick: toggle, title: `${call.last - call.first + 1} steps; click to fold or unfold` },
    el("span", "fold-mark", call.folded ? "▸" : "▾"),
    indented(call.depth, el("b", "", `${call.name}()`), call.result && ` → ${call.result}`));
}

function stepItem(step, index) {
  const properties = { className: index === stepper.index ? "current" : "", onclick: () => goToStep(index) };
  if (step.path === null) return el("li", properties, el("b", "lost", "⚠ events were lost here"));
  if (step.atReturn)
    return el("li", properties, el("span", "line-number"), indented(step.depth, el("i", "", `returned ${step.values}`)));
  const text = report.files.get(step.path)?.texts.get(step.number)?.trim().slice(0, 200) ?? step.path;
  return el("li", { ...properties, title: printable(`${step.path}:${step.number}`) },
    el("span", "line-number", String(step.number)), indented(step.depth, text),
    step.values && el("div", "note", valuesLabel(false), step.values));
}

// The rows from a little before the current step, and the index of the first step after them.
function stepItems() {
  const { steps } = stepper.path;
  const items = [];
  let index = Math.max(0, stepper.index - STEPS_AROUND);

  index = callStack(steps[index]).find((call) => call.folded)?.first ?? index;
  while (index < steps.length && (index <= stepper.index || items.length < 2 * STEPS_AROUND)) {
    const { call } = steps[index];
    const begins = call?.first === index;
    if (begins) items.push(callItem(call));
    if (begins && call.folded) index = call.last + 1;
    else items.push(stepItem(steps[index], index++));
  }
  return { items, end: index };
}

function drawSteps(scrolls = true) {
  const { path: { steps, cut }, index } = stepper;
  const { items, end } = stepItems();

  $("steps").replaceChildren(...items);
  if (end < steps.length) $("steps").append(el("li", { className: "faint", onclick: () => goToStep(end) }, "More…"));
  else if (cut) $("steps").append(el("li", "faint", "The task went on; annotate --timeline prints it all."));
  Object.assign($("step-slider"), { max: steps.length - 1, value: Math.max(0, index) });
  $("step-position").textContent = index < 0 ? `${wholeNumber.format(steps.length)} steps`
    : `Step ${index + 1} of ${steps.length}, at +${durationText(steps[index].time)}`;
  $("call-stack").replaceChildren(...callStack(steps[index]).map((call) =>
    el("button", { onclick: () => goToStep(call.first), title: "Go to the start of this call" }, call.name)));
  if (scrolls) reveal($("steps"), ".current", "center");
}

function setStep(index) {
  stepper.index = Math.max(0, Math.min(index, stepper.path.steps.length - 1));
  for (const call of callStack(stepper.path.steps[stepper.index])) call.folded = false;
  showStepper(true);
  return stepper.path.steps[stepper.index];
}

function goToStep(index) {
  const step = stepper.path && setStep(index);
  if (step?.path) select(step.path, step.number);
}

// Goes to the next step that is not in a deeper call.
function stepOver(direction) {
  const steps = stepper.path?.steps ?? [];
  let index = stepper.index + direction;

  while (steps[index]?.depth > steps[stepper.index]?.depth) index += direction;
  goToStep(index);
}

// Moves an open path to its next visit of a line, round the end if need be.
function stepToLine(path, number) {
  if ($("stepper").hidden) return;
  const { steps } = stepper.path;
  const isVisit = (step) => step.path === path && step.number === number;
  const later = steps.findIndex((step, index) => index >= stepper.index && isVisit(step));
  const index = later >= 0 ? later : steps.findIndex(isVisit);

  if (index >= 0) setStep(index);
  else $("step-position").textContent = `Line ${number} is not in this task's path.`;
}

function showStepper(shown) {
  if (!stepper.path) return;
  $("stepper").hidden = !shown;
  $("toggle-stepper").setAttribute("aria-pressed", shown);
  if (shown) drawSteps();
  remember();
}

function stepperPosition() {
  return { task: report.paths.indexOf(stepper.path), index: stepper.index, shown: !$("stepper").hidden };
}

// The report may have been written anew since the position was saved.
function startStepper({ task, index, shown }) {
  stepper.path = report.paths[task] ?? report.paths[0];
  stepper.index = stepper.path?.steps[index] ? index : -1;
  $("toggle-stepper").hidden = !stepper.path;
  $("task").append(...report.paths.map((path) => el("option", { selected: path === stepper.path },
    `${path.comm}-${path.pid}${path.context === "task" ? "" : ` in ${path.context}`}`,
    ` (${wholeNumber.format(path.steps.length)} steps)`)));
  if (report.pathsCut) $("task").append(el("option", { disabled: true }, "Other tasks are left out"));
  $("task").onchange = () => {
    stepper.path = report.paths[$("task").selectedIndex];
    goToStep(0);
    focusPane();
  };
  $("step-slider").oninput = () => goToStep($("step-slider").valueAsNumber);
  showStepper(shown);
}
