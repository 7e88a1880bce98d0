// Changing the weight, or lesioning the unit, that was chosen in the diagram.
import { on } from "./connection.js";
import { unchoose } from "./diagram.js";
import { $, element, notify, succeeded } from "./dom.js";
import { askModel } from "./model.js";

function close() {
  if ($("part").contains(document.activeElement)) $("diagram").focus();
  $("part").hidden = true;
  unchoose();
}

async function inspect(tooltip) {
  if (!tooltip) return close();
  const part = await askModel("describe", { tooltip });
  if (!succeeded(part)) return close();
  const { values, unit } = part;
  if (!values.length && !unit) return close(), notify("That link has no weight to change.");
  const boxes = values.map(({ value }) => element("input", { type: "number", step: "any", required: true, value }));
  $("part-name").textContent = tooltip.split("\n")[0];
  $("part-values").replaceChildren(...values.map(({ label }, place) => element("label", {}, label, boxes[place])));
  $("part-set").hidden = !values.length;
  Object.assign($("lesion"), { hidden: !unit, textContent: unit?.off ? "Restore" : "Lesion" });
  $("lesion").onclick = async () => succeeded(await askModel("lesion", { ...unit, off: !unit.off })) && close();
  $("part").onsubmit = async (event) => {
    event.preventDefault();
    for (const [index, { tensor, place }] of values.entries()) {
      succeeded(await askModel("set_value", { tensor, place, value: boxes[index].valueAsNumber }));
    }
  };
  $("part").hidden = false;
  (boxes[0] ?? $("lesion")).focus();
  boxes[0]?.select();
}

on("chosen", inspect);
on("discarded", close);
$("part-close").onclick = close;
$("part").addEventListener("keydown", ({ key }) => key === "Escape" && close());
