// Starts the page. Each module joins its own part of index.html to the server.
import { offerTable } from "./data.js";
import { $, element } from "./dom.js";
import "./explain.js";
import "./gallery.js";
import "./inputs.js";
import { offerFormats } from "./keep.js";
import "./parts.js";
import { greet } from "./spec.js";
import { offerPictures } from "./watch.js";

// With Ctrl, or with Command on a Mac.
const SHORTCUTS = { enter: "run", "shift enter": "reset", ".": "step", s: "save", o: "show-gallery", e: "explain" };

addEventListener("keydown", (event) => {
  const button = SHORTCUTS[(event.shiftKey ? "shift " : "") + event.key.toLowerCase()];
  if (!button || !(event.ctrlKey || event.metaKey) || event.altKey) return;
  event.preventDefault();
  $(button).click();
});

// Any panel can take the whole page, as for the back row of a class.
for (const panel of document.querySelectorAll("main > section")) {
  const title = "Enlarge this panel, or put it back";
  const button = element("button", { className: "enlarge", title, ariaLabel: title, ariaPressed: false }, "⤢");
  button.onclick = () => void (button.ariaPressed = panel.classList.toggle("enlarged"));
  panel.querySelector(".bar").append(button);
}

const greeting = await greet();
if (greeting) {
  offerPictures(greeting.views, greeting.plots);
  offerFormats(greeting.formats);
  if (greeting.table) offerTable(greeting.table);
}
