// Bringing data: a table that is dropped or chosen, or painted points. Either becomes the spec's `data` statement.
import { ask } from "./connection.js";
import { $, notify, showDialog, succeeded } from "./dom.js";
import { rewrite } from "./editor.js";
import { points, repaint } from "./plane.js";
import { open, spec } from "./spec.js";

const LARGEST = 50 * 2 ** 20; // bytes
let table;

export function offerTable(given) {
  table = given;
  $("show-data").click();
  $("table-name").textContent = `${table.file} has ${table.rows.toLocaleString("en")} rows.`;
  $("target").replaceChildren(...table.columns.map((name) => new Option(name, name)));
  $("target").selectedIndex = table.columns.length - 1;
  $("table").hidden = false;
  $("target").focus();
}

const inBase64 = (file) =>
  new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onerror: reject });
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
    reader.readAsDataURL(file);
  });

async function take(file) {
  if (!file) return;
  if (file.size > LARGEST) {
    const help = "put it in the studio's folder, and name it in a `data` statement";
    return succeeded({ mistakes: [{ message: `${file.name} is over 50 MB`, help }] });
  }
  if (file.name.endsWith(".net")) return open({ source: "text", name: file.name, text: await file.text() });
  const reply = await ask("add_table", { name: spec.name, file: file.name, content: await inBase64(file) });
  if (succeeded(reply)) offerTable(reply);
}

// With a `title`, the data gets a new spec of that name.
async function use(op, details, title) {
  const reply = await ask(op, { name: spec.name, text: title ? null : spec.text, ...details });
  if (!succeeded(reply)) return;
  if (title) return open({ source: "text", name: spec.name.replace(/[^/]*$/, () => `${title}.net`), text: reply.text });
  $("data").close();
  rewrite(reply.text);
  notify("The spec has the new data. Ctrl+Z brings back the old.");
}

const useTable = (title) => use("use_table", { file: table.file, target: $("target").value }, title);
$("table-here").onclick = () => useTable();
$("table-new").onclick = () => useTable(table.file.split("/").at(-1).split(".")[0]);
$("points-here").onclick = () => use("use_points", { points });
$("points-new").onclick = () => use("use_points", { points }, "painted");
$("show-data").onclick = () => (showDialog("data"), repaint());
$("file").onchange = async () => {
  await take($("file").files[0]);
  $("file").value = "";
};
addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
addEventListener("drop", (event) => {
  if (event.dataTransfer.files.length) event.preventDefault();
  take(event.dataTransfer.files[0]);
});
