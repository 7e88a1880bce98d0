// The plane on which points are painted. It runs from -1 to 1 each way.
import { $, element } from "./dom.js";

const CLASSES = ["blue", "orange", "green"]; // each is also a colour of the style sheet
const [SPACING, KEY_STEP, MOST] = [0.07, 0.1, 2000];
const canvas = $("plane");
export const points = JSON.parse(sessionStorage.getItem("netdsl-points")) ?? [];
let cursor = [0, 0]; // for the keyboard

export function repaint() {
  const pen = canvas.getContext("2d");
  const colour = (name) => getComputedStyle(canvas).getPropertyValue(`--${name}`);
  const half = canvas.width / 2;
  const dot = ([x, y], radius) => (pen.beginPath(), pen.arc(half * (1 + x), half * (1 - y), radius, 0, 2 * Math.PI));
  pen.clearRect(0, 0, 2 * half, 2 * half);
  pen.fillStyle = colour("rule");
  pen.fillRect(half - 1, 0, 2, 2 * half);
  pen.fillRect(0, half - 1, 2 * half, 2);
  for (const point of points) {
    pen.fillStyle = colour(point[2]);
    dot(point, 8);
    pen.fill();
  }
  Object.assign(pen, { strokeStyle: colour("ink"), lineWidth: 3 });
  if (canvas.matches(":focus-visible")) dot(cursor, 14), pen.stroke();
  sessionStorage.setItem("netdsl-points", JSON.stringify(points));
}

function paint([x, y]) {
  const name = $("colours").querySelector(":checked").value;
  const isCrowded = points.some((point) => point[2] === name && Math.hypot(point[0] - x, point[1] - y) < SPACING);
  if (!isCrowded && Math.max(Math.abs(x), Math.abs(y)) <= 1 && points.length < MOST) points.push([x, y, name]);
  repaint();
}

canvas.onpointerdown = canvas.onpointermove = ({ buttons, offsetX, offsetY }) =>
  buttons && paint([(2 * offsetX) / canvas.clientWidth - 1, 1 - (2 * offsetY) / canvas.clientHeight]);
canvas.onfocus = canvas.onblur = repaint;
canvas.onkeydown = (event) => {
  const move = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] }[event.key];
  if (move) cursor = cursor.map((at, axis) => Math.max(-1, Math.min(1, at + KEY_STEP * move[axis])));
  else if (event.key === " ") paint(cursor);
  else return;
  event.preventDefault();
  repaint();
};
$("wipe").onclick = () => ((points.length = 0), repaint());

for (const name of CLASSES) {
  const choice = element("input", { type: "radio", name: "class", value: name, checked: name === CLASSES[0] });
  choice.style.accentColor = $("colours").appendChild(element("label", {}, choice, name)).style.color = `var(--${name})`;
}
