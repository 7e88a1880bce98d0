// Run, pause, step and reset; the state of training; and the plots.
import { on } from "./connection.js";
import { showDiagram } from "./diagram.js";
import { $, element, notify, succeeded, worded } from "./dom.js";
import { showMistakes, showVerdicts } from "./editor.js";
import { askModel, change, good, recheck, restart, settings } from "./model.js";
import { spec } from "./spec.js";

const kinds = [...document.querySelectorAll(".kind")];
let status = {};

export function offerPictures(views, names) {
  $("view").append(...views.map((name) => new Option(name)));
  for (const select of kinds) select.append(new Option("auto", ""), ...names.map((name) => new Option(name)));
}

function showRate() {
  const factor = `×${Number(settings.factor.toPrecision(2))}`;
  const rate = status.rate ? `${Number((status.rate * settings.factor).toPrecision(2))} (${factor})` : factor;
  $("rate").disabled = status.has_rate === false;
  $("rate-now").value = $("rate").ariaValueText = $("rate").disabled ? "none to set" : rate;
}

function showStatus(latest) {
  status = latest;
  const { state, method, epoch, epochs, loss, verdicts = [] } = status;
  document.body.dataset.state = state;
  $("run").textContent = { running: "Pause", ended: method ? "Train more" : "Run" }[state] ?? "Run";
  const progress = `epoch ${epoch?.toLocaleString("en")}${epochs ? ` of ${epochs.toLocaleString("en")}` : ""}`;
  const words = method ? [method, status.restart > 1 && `run ${status.restart}`, progress, loss && `loss ${loss}`] : [];
  $("status").textContent = words.filter(Boolean).join(" · ") || { paused: "ready", starting: "preparing…" }[state];
  const met = `${verdicts.filter(Boolean).length} of ${verdicts.length} expectations met.`;
  $("stopped").textContent = status.mistakes ? worded(status) : `${status.stopped ?? ""} ${verdicts.length ? met : ""}`;
  $("stopped").className = status.mistakes ? "fault" : "muted";
  // A run that began again after a lesion has judged only the later expectations.
  const lines = spec.text === good?.text ? good.expects : [];
  showVerdicts(verdicts.map((passed, place) => ({ passed, line: lines.at(place - verdicts.length) })));
  showRate();
}

// A mistake that has a line is worded once, under the editor.
const whyNot = (mistakes) =>
  mistakes[0].line && spec.text === good?.text && mistakes[0].message === status.mistakes?.[0].message
    ? `Mend the mistake on line ${mistakes[0].line} first.`
    : worded({ mistakes });

function showPlot({ view, svg, shows = "", mistakes, choices }) {
  $(`${view}-shows`)?.replaceChildren(shows);
  if (mistakes) return $(view).replaceChildren(element("p", {}, whyNot(mistakes)));
  if (choices) return $(view).replaceChildren(element("ul", {}, ...choices.map((it) => element("li", {}, it))));
  // An image keeps its old picture until the new one is ready, so nothing flickers.
  const image = $(view).querySelector("img") ?? element("img");
  Object.assign(image, { src: `data:image/svg+xml,${encodeURIComponent(svg)}`, alt: shows });
  if (!image.isConnected) $(view).replaceChildren(image);
}

function wipePlots() {
  for (const figure of document.querySelectorAll("figure, h2[id$=shows]")) figure.replaceChildren();
}

on("status", (latest) => {
  if (document.body.classList.contains("outdated")) wipePlots();
  document.body.classList.remove("outdated");
  if (latest.mistakes?.some(({ line }) => line) && spec.text === good.text) showMistakes(latest.mistakes);
  showStatus(latest);
});
on("discarded", () => {
  $("scores").replaceChildren();
  showStatus({ state: "starting" });
});
on("reworded", ({ svg }) => (status.mistakes && !status.method ? (showDiagram(svg), restart()) : showStatus(status)));
on("warning", ({ message }) => notify(message));
on("view", (view) => {
  if (view.view === "scores") $("scores").textContent = view.scores?.join(" · ") ?? "";
  else if (view.view === "diagram") succeeded(view) && showDiagram(view.svg);
  else if (view.view !== "answer") showPlot(view);
});

function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  $("theme").textContent = theme === "dark" ? "Light" : "Dark";
  change({ theme });
}

setTheme(localStorage.getItem("netdsl-theme") ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light"));
$("theme").onclick = () => {
  setTheme(settings.theme === "dark" ? "light" : "dark");
  localStorage.setItem("netdsl-theme", settings.theme);
  if (status.state === "refused") recheck();
};
$("run").onclick = async () => succeeded(await askModel(status.state === "running" ? "pause" : "run"));
$("step").onclick = async () => succeeded(await askModel("step"));
$("reset").onclick = () => (restart(), recheck());
$("speed").onchange = () => change({ speed: Number($("speed").value) || null });
$("view").onchange = () => change({ view: $("view").value });
$("rate").oninput = () => (change({ factor: 10 ** $("rate").value }), showRate());
for (const select of kinds) select.onchange = () => change({ kinds: kinds.map(({ value }) => value) });
on("opened", () => {
  // What suited the last network would be a trap for this one.
  [$("rate").value, $("view").value] = [0, "auto"];
  for (const select of kinds) select.value = "";
  Object.assign(settings, { factor: 1, view: "auto", kinds: kinds.map(() => "") });
});
