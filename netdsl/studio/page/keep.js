// Saving the spec, the model, a picture or an export. A file is replaced only once the user has been told of it.
import { $, element, notify, showDialog, succeeded } from "./dom.js";
import { askModel } from "./model.js";
import { open, saveSpec, spec } from "./spec.js";

let endings = []; // for each choice, what follows the spec's own name in the file's

export function offerFormats(formats) {
  const dotted = (names, lead = "") => names.map((name) => `${lead}.${name}`);
  const groups = [
    ["spec", "The spec", [".net"]],
    ["model", "The model", [".safetensors"]],
    ["diagram", "The diagram", dotted(formats.diagram)],
    ["learning", "The learning curve", dotted(formats.plot, "-learning")],
    ["plot0", "The upper plot", dotted(formats.plot, "-plot")],
    ["plot1", "The lower plot", dotted(formats.plot, "-plot-2")],
    ["export", "An export", formats.export.map((ending) => (ending === ".net" ? "-trained.net" : ending))],
  ];
  endings = groups.flatMap(([, , own]) => own);
  const option = (what, label, ending) => element("option", { value: what }, `${label} (${ending.match(/\.\w+$/)})`);
  $("what").append(...groups.flatMap(([what, label, own]) => own.map((ending) => option(what, label, ending))));
}

function propose(choice) {
  $("what").selectedIndex = choice;
  $("file-name").value = spec.name.replace(/\.[^./]*$/, "") + endings[choice];
  withdrawConflict();
}

function withdrawConflict() {
  $("replace").hidden = $("reopen").hidden = true;
}

async function save(seen = null) {
  const [what, file] = [$("what").value, $("file-name").value.trim()];
  const reply = await (what === "spec" ? saveSpec(file, seen) : askModel("save", { what, file, seen }));
  if (reply.mistakes && !$("keep").open) showDialog("keep");
  $("replace").hidden = !reply.conflict;
  $("reopen").hidden = !(reply.conflict && what === "spec");
  $("replace").onclick = () => save(reply.conflict);
  if (!succeeded(reply)) return;
  $("keep").close();
  notify(`Saved ${file}.`);
}

$("show-keep").onclick = () => (propose($("what").selectedIndex), showDialog("keep"));
$("save").onclick = () => (propose(0), save());
$("what").onchange = () => propose($("what").selectedIndex);
$("file-name").oninput = withdrawConflict;
$("keep-form").onsubmit = (event) => (event.preventDefault(), save());
$("reopen").onclick = () => open({ source: "file", name: $("file-name").value.trim() });
