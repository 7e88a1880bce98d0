// The editor is the browser's own text area, over a coloured copy of its text. The colours' rules come from Python.
import { $, element } from "./dom.js";

const MOST_COLOURED = 2000; // characters of a line
const area = $("text");
let rules = [];
let marks = []; // each has a line, and either a verdict or a mistake's place
let drawn = []; // what each line of the copy shows

export function useRules(given) {
  // In Python, a word may hold the letters of any alphabet.
  const translated = (pattern) => pattern.replaceAll("[^\\W\\d]\\w*", "[\\p{L}_][\\p{L}\\p{N}_]*");
  rules = given.map(([pattern, classes]) => [new RegExp(translated(pattern), "uy"), classes.join(" ")]);
}

function classesOf(line) {
  const classes = new Array(line.length).fill("");
  for (let at = 0; at < Math.min(line.length, MOST_COLOURED); ) {
    const rule = rules.find(([pattern]) => ((pattern.lastIndex = at), pattern.test(line)));
    const end = Math.max(at + 1, rule?.[0].lastIndex ?? 0);
    classes.fill(rule?.[1] ?? "", at, end);
    at = end;
  }
  return classes;
}

// Python counts characters, and JavaScript counts halves of some.
const offset = (line, characters) => [...line].slice(0, characters).join("").length;

function range(line, { column, length }) {
  if (!column) return [0, line.length];
  const start = Math.min(offset(line, column - 1), Math.max(0, line.length - 1));
  return [start, Math.max(start + 1, offset(line, column - 1 + length))];
}

function colouredLine(line, own) {
  const classes = classesOf(line);
  for (const [start, end] of own.filter((mark) => !mark.verdict).map((mark) => range(line, mark))) {
    for (let at = start; at < Math.min(end, line.length); at++) classes[at] += " marked";
  }
  const made = element("div", { className: own.map((mark) => mark.verdict ?? "wrong").join(" ") });
  for (let start = 0, end = 1; start < line.length; end++) {
    if (classes[end] === classes[start]) continue;
    made.append(element("span", { className: classes[start] }, line.slice(start, end)));
    start = end;
  }
  return made;
}

// Only the lines between the first and the last that have changed are made again.
function colour() {
  const lines = area.value.split("\n").map((line, index) => [line, marks.filter((mark) => mark.line === index + 1)]);
  const keys = lines.map((line) => JSON.stringify(line));
  const most = Math.min(keys.length, drawn.length);
  let [head, tail] = [0, 0];
  while (head < most && keys[head] === drawn[head]) head++;
  while (head + tail < most && keys.at(-1 - tail) === drawn.at(-1 - tail)) tail++;
  const old = [...$("coloured").children];
  const fresh = new DocumentFragment();
  for (const line of lines.slice(head, lines.length - tail)) fresh.append(colouredLine(...line));
  for (const line of old.slice(head, old.length - tail)) line.remove();
  $("coloured").insertBefore(fresh, old[old.length - tail] ?? null);
  drawn = keys;
}

function goTo(mistake) {
  const lines = area.value.split("\n");
  const before = lines.slice(0, mistake.line - 1).reduce((sum, line) => sum + line.length + 1, 0);
  area.focus({ preventScroll: true });
  area.setSelectionRange(...range(lines[mistake.line - 1] ?? "", mistake).map((at) => before + at));
  $("coloured").children[mistake.line - 1]?.scrollIntoView({ block: "nearest" });
}

export function showMistakes(mistakes) {
  const entry = (mistake) =>
    element(
      "button",
      { onclick: () => mistake.line && goTo(mistake) },
      (mistake.line ? `Line ${mistake.line}: ` : "") + mistake.message,
      element("span", { className: "muted" }, mistake.help ?? ""),
    );
  $("mistakes").replaceChildren(...mistakes.map((mistake) => element("li", {}, entry(mistake))));
  marks = mistakes;
  colour();
}

export function showVerdicts(verdicts) {
  const judged = verdicts.map(({ line, passed }) => ({ line, verdict: passed ? "passed" : "failed" }));
  marks = [...marks.filter((mark) => !mark.verdict), ...judged];
  colour();
}

export function load(text) {
  Object.assign(area, { value: text, disabled: false });
  area.setSelectionRange(0, 0);
  $("editor").scrollTop = 0;
  showMistakes([]);
}

// No newer call changes a text area in a way that Ctrl+Z can undo.
const type = (text) => document.execCommand("insertText", false, text);

export function rewrite(text) {
  area.focus();
  area.select();
  type(text);
  area.setSelectionRange(0, 0);
  $("editor").scrollTop = 0;
}

area.addEventListener("input", colour);
area.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.ctrlKey || event.metaKey || event.isComposing) return;
  event.preventDefault();
  const line = area.value.slice(0, area.selectionStart).split("\n").at(-1);
  type("\n" + line.match(/^ */)[0] + (line.trimEnd().endsWith("{") ? "  " : ""));
});
