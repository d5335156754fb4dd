// The panel under the source, which says all that is known of the selected line.

const STATE_MEANINGS = {
  unsure: "It may or may not have run, and no percentage counts it",
  unprobeable: "No probe can be set there safely, so whether it ran is not known",
};

function reasonDetail({ state, reason }) {
  const meaning = STATE_MEANINGS[state];
  return meaning && el("div", "reason", `${meaning}${reason ? `: ${reason}` : ""}.`);
}

function timeDetail({ total, asleep, max }) {
  return total && el("div", "", `Took ${durationText(total)} in all`, asleep && `, ${durationText(asleep)} of it asleep`,
    `; the longest run took ${durationText(max)}.`);
}

function conditionDetail({ column, whenTrue, whenFalse }, text) {
  // Columns count bytes.
  const rest = column && new TextDecoder().decode(new TextEncoder().encode(text).slice(column - 1));
  const operand = rest && rest.split(/&&|\|\|/)[0].trim();
  return el("div", "condition", el("span", "faint", column ? `condition at column ${column}` : "condition"),
    el("span", "way", badge(whenTrue), " true"), el("span", "way", badge(whenFalse), " false"),
    operand && el("code", "way faint", operand.slice(0, 80)));
}

function branchDetail({ column, ways }, file) {
  return el("div", "", el("span", "faint", column ? `branch at column ${column}` : "branch"), ways.map((way) =>
    el("span", "way", badge(way), way.taken ? " jumps" : " falls through", way.toLine && " to ", way.toLine &&
      link(way.toPath === file.path ? `line ${way.toLine}` : `${way.toPath}:${way.toLine}`, way.toPath, way.toLine))));
}

function lineDetail(file, number) {
  const line = file.lines.get(number);
  const func = file.functions.findLast(({ first, last }) => first <= number && number <= last);
  const nothing = report.isPatch ? "no changed code" : "no code, or none that was selected";

  return el("div", "",
    el("div", "", el("b", "", `${baseName(file.path)}:${number}`), func && [" in ", link(func.name, file.path, func.first)],
      `: ${line ? describe(line) : nothing}`, line?.base && ` in ${report.name}; ${describe(line.base)} in ${report.base}`),
    line && reasonDetail(line),
    line?.time && timeDetail(line.time),
    line?.samples.map(([text, atReturn]) => el("div", "", el("span", "faint", valuesLabel(atReturn)), el("span", "sample", text))),
    file.conditions.get(number)?.map((condition) => conditionDetail(condition, file.texts.get(number) ?? ""))
      ?? file.branches.get(number)?.map((branch) => branchDetail(branch, file)));
}

function drawDetail(file, number) {
  $("detail").replaceChildren(view.rows.has(number) ? lineDetail(file, number)
    : el("div", "faint", "Select a line for its conditions, values and reasons."));
}
