// The controls that set the network's inputs, and the outputs that it then gives.
import { on } from "./connection.js";
import { $, element, succeeded, worded } from "./dom.js";
import { askModel, change } from "./model.js";

const SETTLING = 2000; // milliseconds, at most
let controls = { examples: [] };
let [cells, shown] = [[], 0]; // what the controls hold, and the example that they last took
let refresh = () => {};
let animation;

function set(values) {
  clearInterval(animation);
  cells = structuredClone(values);
  refresh();
  return change({ input: cells });
}

function fields() {
  const made = controls.fields.map(({ name, choices, low, high, step }, place) => {
    const oninput = ({ target }) => target.value !== "" && set(cells.with(place, target.value));
    const common = { ariaLabel: name, oninput };
    if (choices) return [element("select", common, ...choices.map((choice) => new Option(choice)))];
    const slider = element("input", { ...common, type: "range", min: low, max: high, step });
    return [slider, element("input", { ...common, type: "number", step: "any" })];
  });
  refresh = () =>
    made.forEach((own, place) => {
      for (const control of own) if (control !== document.activeElement) control.value = cells[place];
    });
  return controls.fields.flatMap(({ name }, place) => [element("label", { title: name }, name), ...made[place]]);
}

function row() {
  const title = "As in a data block, with ; between the steps of a sequence";
  const box = element("input", { type: "text", id: "input-row", title, onchange: () => set(box.value) });
  refresh = () => (box.value = cells);
  return [element("label", { htmlFor: box.id }, "Row"), box];
}

function pads() {
  const { low, high } = controls;
  const buttons = [];
  let brush;
  const opposite = (place) => (cells[place] !== null && cells[place] > (low + high) / 2 ? low : high);
  const paint = (place) => cells[place] !== brush && set(cells.with(place, brush));

  function cell(name, number, across) {
    const place = buttons.length;
    const button = element("button", { ariaLabel: `${name}[${number}]`, tabIndex: number ? -1 : 0 });
    button.onpointerdown = (event) => {
      button.releasePointerCapture(event.pointerId); // so that a finger can drag over the others
      brush = event.shiftKey && controls.settles ? null : opposite(place);
      paint(place);
    };
    button.onpointerenter = ({ buttons: pressed }) => pressed && brush !== undefined && paint(place);
    button.onclick = ({ detail }) => detail || set(cells.with(place, opposite(place))); // from the keyboard
    button.onkeydown = (event) => {
      const move = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across }[event.key];
      if (move) event.preventDefault(), buttons[place + move]?.focus();
    };
    buttons.push(button);
    return button;
  }

  const made = controls.pads.map(({ name, size, across }) => {
    const own = Array.from({ length: size }, (_, number) => cell(name, number, across));
    const pad = element("div", { className: "pad", role: "group", ariaLabel: name }, ...own);
    pad.style.setProperty("--across", across);
    pad.style.setProperty("--down", Math.ceil(size / across));
    return pad;
  });
  refresh = () =>
    buttons.forEach((button, place) => {
      button.classList.toggle("unknown", cells[place] === null);
      button.style.setProperty("--level", (cells[place] - low) / (high - low));
      button.ariaPressed = opposite(place) === low;
    });
  const actions = [
    controls.settles && element("button", { id: "settle", className: "primary", onclick: settle }, "Settle"),
    element("button", { onclick: () => set(cells.map(() => (controls.settles ? null : low))) }, "Wipe"),
  ];
  return [...made, element("div", { className: "beside" }, ...actions.filter(Boolean))];
}

async function settle() {
  await set(cells);
  const reply = await askModel("settle");
  if (!succeeded(reply)) return;
  const { frames } = reply;
  clearInterval(animation);
  animation = setInterval(
    () => {
      cells = frames.shift().map((value, place) => value ?? cells[place]);
      refresh();
      if (!frames.length) clearInterval(animation);
    },
    Math.min(200, SETTLING / frames.length),
  );
}

on("inputs", (latest) => {
  [controls, shown] = [latest, -1];
  cells = structuredClone(controls.examples[0] ?? "");
  $("inputs").className = controls.form;
  $("inputs").replaceChildren(...{ fields, row, pads }[controls.form]());
  $("example").disabled = !controls.examples.length;
  refresh();
});
on("discarded", () => {
  clearInterval(animation);
  $("inputs").replaceChildren();
  $("outputs").replaceChildren();
  $("example").disabled = true;
});
on("view", (view) => {
  if (view.view !== "answer") return;
  const output = ([name, value]) => element("span", {}, `${name} = `, element("strong", {}, value));
  $("outputs").className = view.mistakes ? "fault" : "";
  $("outputs").replaceChildren(...(view.mistakes ? [worded(view)] : view.outputs.map(output)));
});
$("example").onclick = () => set(controls.examples[++shown % controls.examples.length]);
$("clear").onclick = () => change({ input: null });
