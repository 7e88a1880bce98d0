// The diagram, whose units and weights can be pointed at and chosen, by mouse or by keyboard.
import { announce } from "./connection.js";
import { $ } from "./dom.js";

const LARGEST = 2.2; // times its own size, at the usual size of text
const HINT = $("hint").textContent;
const frame = $("diagram");
let parts = new Map(); // each unit's and link's tooltip
const marked = { pointed: -1, chosen: -1 }; // places among the parts, which outlast a redrawing

const tooltips = () => [...parts.values()];

function mark(changes) {
  Object.assign(marked, changes);
  [...parts.keys()].forEach((part, place) => {
    for (const name in marked) part.classList.toggle(name, marked[name] === place);
  });
  $("hint").textContent = tooltips()[marked.pointed]?.replaceAll("\n", " · ") ?? HINT;
}

export const unchoose = () => mark({ chosen: -1 });

export function showDiagram(text) {
  if (!text) return frame.replaceChildren();
  const svg = new DOMParser().parseFromString(text, "image/svg+xml").documentElement;
  const titles = tooltips().map((tooltip) => tooltip.split("\n")[0]);
  parts = new Map();
  for (const part of [...svg.querySelectorAll(".unit"), ...svg.querySelectorAll(".link")]) {
    const title = part.querySelector("title");
    parts.set(part, title.textContent);
    part.setAttribute("aria-label", title.textContent);
    title.remove();
    // A hairline is hard to hit, so each link has a wider, invisible twin.
    if (part.matches(".link:has(path)")) part.appendChild(part.querySelector("path").cloneNode()).classList.add("reach");
  }
  svg.style.maxWidth = `${(LARGEST * svg.viewBox.baseVal.width) / 14}rem`;
  frame.replaceChildren(svg);
  // Links are drawn in the order of their weights, so their places change.
  const moved = (place) => tooltips().findIndex((tooltip) => tooltip.split("\n")[0] === titles[place]);
  mark({ pointed: moved(marked.pointed), chosen: moved(marked.chosen) });
}

function under({ clientX, clientY }) {
  const found = document.elementsFromPoint(clientX, clientY).filter((each) => each.closest(".unit, .link"));
  const best = found.find((each) => !each.matches(".reach")) ?? found[0];
  return [...parts.keys()].indexOf(best?.closest(".unit, .link"));
}

function choose(place) {
  mark({ chosen: place });
  announce("chosen", tooltips()[place]);
}

frame.onpointermove = (event) => mark({ pointed: under(event) });
frame.onpointerleave = frame.onblur = () => mark({ pointed: -1 });
frame.onpointerdown = (event) => choose(under(event)); // a click needs an element that lasts, and these do not
frame.onkeydown = (event) => {
  const move = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key];
  if (move) mark({ pointed: (Math.max(marked.pointed, -(move > 0)) + move + parts.size) % parts.size });
  else if (event.key === "Enter" && !event.ctrlKey && !event.metaKey) choose(marked.pointed);
  else return;
  event.preventDefault();
};
