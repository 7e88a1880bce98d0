// Keeps the model in step with the text: a check at each change, and a fresh model once a new meaning has settled.
import { announce, ask, nextSerial, on } from "./connection.js";
import { $, coalesced, succeeded } from "./dom.js";
import { showDiagram } from "./diagram.js";
import { showMistakes } from "./editor.js";
import { spec } from "./spec.js";

const QUIET = 400; // milliseconds without typing, before a model is built
export const settings = { theme: "light", view: "auto", kinds: ["", ""], input: null, speed: null, factor: 1 };
export let good = null; // the last text that had no mistakes, with its name, its meaning and its `expect` lines
let isStarted = false;
let timer;

function giveUp() {
  clearTimeout(timer);
  isStarted = false;
  settings.input = null;
  document.body.classList.add("outdated");
  announce("discarded");
  return nextSerial();
}

export function restart() {
  if (!good) return;
  ask("start", { name: good.name, text: good.text, serial: giveUp() });
  isStarted = true;
  ask("settings", settings);
}

const check = coalesced(async () => {
  const { id, name, text } = spec;
  const reply = await ask("check", { name, text, theme: settings.theme, view: settings.view });
  if (id !== spec.id || !$("offline").hidden) return;
  const isSame = reply.meaning && reply.meaning === good?.meaning;
  if (text === spec.text) showMistakes(reply.mistakes ?? []);
  if (reply.mistakes) return;
  const delay = good ? QUIET : 0;
  good = { name, text, meaning: reply.meaning, expects: reply.expects };
  if (isSame && isStarted) return announce("reworded", reply);
  giveUp();
  ask("stop");
  showDiagram(reply.svg);
  timer = setTimeout(restart, delay);
});

// A request to the model. It waits for the latest text, so that Run straight after typing runs what was typed.
export async function askModel(op, details) {
  await checking;
  if (!isStarted) restart();
  return ask(op, details);
}

export async function change(changes) {
  Object.assign(settings, changes);
  if (isStarted) succeeded(await ask("settings", settings));
}

let checking = Promise.resolve();
export const recheck = () => (checking = check());

on("edited", recheck);
on("opened", () => {
  good = null;
  giveUp();
  ask("stop");
  $("diagram").replaceChildren();
  recheck();
});
