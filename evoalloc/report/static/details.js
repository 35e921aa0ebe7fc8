// One candidate's story. Stored text only ever becomes text nodes.

const CONTEXT_LINES = 2;
const FILE_LINE = /^# ======== FILE: (.+) ========$/;
const OUTCOMES = { new_best: "a new best", beat_parent: "beat its parent", no_gain: "no gain", invalid: "failed" };
const STEPS = {
  FULL_EVAL: "Evaluate in full",
  PARTIAL_EVAL: "Evaluate in part",
  CONTINUE_TO_FULL: "Continue to the end",
  STOP: "Stop",
  DISCARD: "Discard",
};
const CAUSES = {
  warmup: "Evaluated in full as part of the warm-up.",
  validation: "Evaluated in full for a contest between strategies.",
  added: "You added it, so it was evaluated in full.",
  explore: "Denied, then drawn for a full evaluation anyway.",
};

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  for (const child of children.flat()) if (child) made.append(child);
  return made;
}

function fold(title, content, open) {
  const made = Object.assign(element("details", "", element("summary", "", title), content), { open });
  made.dataset.key = title;
  return made;
}

function outcomeOf(node) {
  if (node.screen !== "passed") return `screened out: ${node.screen}`;
  const outcome = node.generation === 0 && node.score !== null ? "seed" : OUTCOMES[node.outcome];
  if (node.score !== null) return [figure(node.score), outcome].filter(Boolean).join(", ");
  return outcome ?? (node.work || node.partial_score !== null ? "stopped early" : "never evaluated");
}

// A program's lines, rebuilt from the nearest ancestor that is kept whole. Null if an edit was left out.
function linesOf({ nodes, details }, index) {
  const chain = [];
  for (; index !== null && !details[index].lines; index = nodes[index].parent) {
    if (!details[index].edits) return null;
    chain.push(details[index].edits);
  }
  let lines = index === null ? [] : details[index].lines;
  for (const edits of chain.reverse()) {
    for (const [start, end, added] of [...edits].reverse()) lines = lines.slice(0, start).concat(added, lines.slice(end));
  }
  return lines;
}

// A program of several files has a FILE line before each.
function placeOf(lines, index) {
  const file = lines.findLastIndex((line, n) => n <= index && FILE_LINE.test(line));
  return file < 0 ? `line ${index + 1}` : `${lines[file].match(FILE_LINE)[1]}, line ${Math.max(1, index - file)}`;
}

function diff(old, edits) {
  const block = element("pre", "");
  const add = (kind, sign, lines) => lines.forEach((line) => block.append(element("span", kind, `${sign} ${line}`)));
  let shown = 0;
  edits.forEach(([start, end, added], n) => {
    const from = Math.max(shown, start - CONTEXT_LINES);
    if (from > shown) add("gap", "⋯", [placeOf(old, from)]);
    shown = Math.min(end + CONTEXT_LINES, edits[n + 1]?.[0] ?? Infinity);
    add("", " ", old.slice(from, start));
    add("removed", "-", old.slice(start, end));
    add("added", "+", added);
    add("", " ", old.slice(end, shown));
  });
  return block;
}

function story(tree, index) {
  const node = tree.nodes[index];
  const told = tree.details[index];
  const lines = linesOf(tree, index);
  const old = node.parent === null ? null : linesOf(tree, node.parent);
  const facts = [`generation ${node.generation}`, node.operator, node.model, node.work && `work ${figure(node.work)}`];
  const steps = told.steps.map(([action, strategy, reason]) =>
    element("li", "", element("b", "", STEPS[action]), ` (${strategy}) ${reason}`),
  );
  const against = node.partial_reference === null ? "" : `, where the best had ${figure(node.partial_reference)}`;
  const query = `select code from candidates where candidate_id = '${node.candidate_id}'`;
  return [
    element("h3", "", `${node.candidate_id}: ${outcomeOf(node)}`),
    element("p", "note", facts.filter(Boolean).join(" · ")),
    told.description && element("p", "stored", told.description),
    told.screen_detail && element("pre", "", told.screen_detail),
    node.partial_score !== null && element("p", "note", `Partial score ${figure(node.partial_score)}${against}.`),
    CAUSES[node.cause] && element("p", "note", CAUSES[node.cause]),
    old && told.edits?.length && fold("Change from its parent", diff(old, told.edits), true),
    steps.length && fold("The allocator's reasons", element("ol", "", steps), true),
    told.feedback && fold("Feedback", element("pre", "", told.feedback), true),
    told.metrics && told.metrics !== "{}" && fold("Metrics", element("pre", "", told.metrics), false),
    lines && fold("Code", element("pre", "", lines.join("\n")), !old),
    told.has_code && !lines && element("p", "note", `The code is left out of this file. In SQL: ${query}`),
  ].filter(Boolean);
}
