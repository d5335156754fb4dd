// Steps through the lines that one task ran, in order.

const STEPS_AROUND = 100; // listed on each side of the current one
const stepper = { path: report.paths[0], index: -1 };

function stepItem(step, index) {
  const properties = { className: index === stepper.index ? "current" : "", onclick: () => goToStep(index) };
  if (step.path === null) return el("li", properties, el("b", "lost", "⚠ events were lost here"));
  const text = report.files.get(step.path)?.texts.get(step.number)?.trim().slice(0, 200) ?? step.path;
  return el("li", { ...properties, title: `${step.path}:${step.number}` },
    el("span", "line-number", String(step.number)),
    el("code", { style: `margin-left: ${2 * Math.min(step.depth, 10)}ch` }, text),
    step.values && el("div", "note", step.values));
}

function drawSteps() {
  const { path: { steps, cut }, index } = stepper;
  const first = Math.max(0, index - STEPS_AROUND);
  const end = Math.max(0, index) + STEPS_AROUND;

  $("steps").replaceChildren(...steps.slice(first, end).map((step, i) => stepItem(step, first + i)));
  if (end < steps.length) $("steps").append(el("li", { className: "faint", onclick: () => goToStep(end) }, "More…"));
  else if (cut) $("steps").append(el("li", "faint", "The task went on; annotate --timeline prints it all."));
  Object.assign($("step-slider"), { max: steps.length - 1, value: Math.max(0, index) });
  $("step-position").textContent = index < 0 ? `${wholeNumber.format(steps.length)} steps`
    : `Step ${index + 1} of ${steps.length}, at +${(steps[index].time / 1000).toFixed(1)} µs`;
  reveal($("steps"), ".current", "center");
}

function goToStep(index) {
  if (!stepper.path) return;
  stepper.index = Math.max(0, Math.min(index, stepper.path.steps.length - 1));
  const step = stepper.path.steps[stepper.index];
  showStepper(true);
  if (step.path !== null) select(step.path, step.number);
}

function showStepper(shown) {
  if (!stepper.path) return;
  $("stepper").hidden = !shown;
  $("toggle-stepper").setAttribute("aria-pressed", shown);
  if (shown) drawSteps();
}

function startStepper() {
  $("toggle-stepper").hidden = !stepper.path;
  $("task").append(...report.paths.map(({ comm, pid, context, steps }) => el("option", "",
    `${comm}-${pid}${context === "task" ? "" : ` in ${context}`} (${wholeNumber.format(steps.length)} steps)`)));
  if (report.pathsCut) $("task").append(el("option", { disabled: true }, "Other tasks are left out"));
  $("task").onchange = () => {
    stepper.path = report.paths[$("task").selectedIndex];
    goToStep(0);
    $("task").blur();
  };
  $("step-slider").oninput = () => goToStep($("step-slider").valueAsNumber);
  $("step-on").onclick = KEYS["."];
  $("step-back").onclick = KEYS[","];
  $("toggle-stepper").onclick = KEYS.a;
}
