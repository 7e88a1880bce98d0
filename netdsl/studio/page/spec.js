// The document in the editor. Each change stays in the browser's storage until the server has it as a draft on disk.
import { announce, ask } from "./connection.js";
import { $, coalesced, notify, succeeded } from "./dom.js";
import * as editor from "./editor.js";

const KEY = `netdsl ${document.documentElement.dataset.folder} `;
export const spec = {}; // the fields of `drafts.Document`

const isChanged = () => spec.text !== spec.saved;
let isSafe = true; // whether the latest text is in the browser's storage, or on disk

const sendDraft = coalesced(async () => {
  const sent = JSON.stringify(spec);
  const { id } = spec;
  const reply = await ask("keep", { document: JSON.parse(sent) });
  if (reply.mistakes) return;
  if (localStorage.getItem(KEY + id) === sent) localStorage.removeItem(KEY + id);
  isSafe ||= sent === JSON.stringify(spec);
});

function remember() {
  $("name").textContent = spec.name;
  $("saved").textContent = isChanged() ? "edited" : spec.fingerprint ? "saved" : "";
  $("revert").hidden = !isChanged();
  document.title = `${spec.name} · netdsl studio`;
  try {
    sessionStorage.removeItem(KEY); // if the storage is full, a reload must not bring back older text
    sessionStorage.setItem(KEY, JSON.stringify(spec));
    localStorage.setItem(KEY + spec.id, JSON.stringify(spec));
  } catch {
    isSafe = false;
  }
  return sendDraft();
}

function hold(held) {
  Object.assign(spec, held);
  editor.load(spec.text);
  remember();
  announce("opened");
}

// `request` names a file, an example or a draft, or gives a new text. What was open stays as a draft.
export async function open(request) {
  await sendDraft();
  const reply = await ask("open", request);
  if (!succeeded(reply)) return;
  document.querySelector("dialog[open]")?.close();
  if (isChanged()) notify(`Your changes to ${spec.name} are kept as a draft, in the gallery.`);
  hold(reply.document);
}

export async function saveSpec(file, seen) {
  const { text } = spec;
  const reply = await ask("save_spec", { file, text, seen: seen ?? (file === spec.name ? spec.fingerprint : null) });
  if (!reply.mistakes) {
    Object.assign(spec, { name: reply.name, fingerprint: reply.fingerprint, saved: text });
    await remember();
    announce("edited"); // in another folder, its paths mean other files
  }
  return reply;
}

export async function greet() {
  const unsent = Object.keys(localStorage).filter((key) => key.startsWith(KEY));
  const own = JSON.parse(sessionStorage.getItem(KEY));
  const reply = await ask("hello", { own, unsent: unsent.map((key) => JSON.parse(localStorage.getItem(key))) });
  if (!succeeded(reply)) return null;
  for (const id of reply.kept) localStorage.removeItem(KEY + id);
  editor.useRules(reply.highlighting);
  hold(reply.document);
  if (!own && isChanged()) notify(`Your unsaved changes to ${spec.name} are back.`);
  return reply;
}

$("text").addEventListener("input", () => {
  spec.text = $("text").value;
  remember();
  announce("edited");
});
$("revert").onclick = () => editor.rewrite(spec.saved);
addEventListener("beforeunload", (event) => isSafe || event.preventDefault());
