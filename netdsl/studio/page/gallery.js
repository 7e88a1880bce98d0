// The list of things to open: drafts, the folder's specs, and the examples.
import { ask } from "./connection.js";
import { $, element, showDialog, succeeded } from "./dom.js";
import { open } from "./spec.js";

function card(title, about, request) {
  const words = [element("strong", {}, title), element("span", { className: "muted" }, about)];
  return element("button", { onclick: () => open(request) }, ...words);
}

const shelf = (title, cards) =>
  cards.length ? [element("h3", {}, title), element("div", { className: "shelf" }, ...cards)] : [];

$("show-gallery").onclick = async () => {
  const listing = await ask("listing");
  if (!succeeded(listing)) return;
  const drafts = listing.drafts.map(({ id, name, time }) =>
    card(name, new Date(1000 * time).toLocaleString(), { source: "draft", name: id }),
  );
  const files = listing.files.map((name) => card(name, "", { source: "file", name }));
  const examples = Object.entries(listing.examples).map(([name, summary]) =>
    card(name.replace(/\.net$/, ""), summary, { source: "example", name }),
  );
  $("shelves").replaceChildren(
    ...shelf("Unsaved drafts", drafts),
    ...shelf("In this folder", files),
    ...shelf("Examples", examples),
  );
  $("search").value = "";
  showDialog("gallery");
  $("shelves").scrollTop = 0;
};

$("search").oninput = () => {
  const wanted = $("search").value.toLowerCase();
  for (const each of $("shelves").querySelectorAll("button")) each.hidden = !each.textContent.toLowerCase().includes(wanted);
};
$("search").form.onsubmit = (event) => {
  event.preventDefault();
  $("shelves").querySelector("button:not([hidden])")?.click();
};
