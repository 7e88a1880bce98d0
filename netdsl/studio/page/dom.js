// Small helpers. Users' words reach the page only as text nodes, never as markup.
export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// A failed reply as a sentence or two.
export const worded = ({ mistakes }) => mistakes.map(({ message, help }) => message + (help ? `; ${help}.` : ".")).join(" ");

let noticeTimer;

export function notify(words) {
  Object.assign($("notice"), { textContent: words, hidden: false });
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => ($("notice").hidden = true), 3000 + 40 * words.length);
}

// Whether a reply is good. If it is not, the open dialogue says why, or else a notice does.
export function succeeded(reply) {
  if (!reply.mistakes) return true;
  const place = document.querySelector("dialog[open] .fault");
  if (place) place.textContent = worded(reply);
  else notify(worded(reply));
  return false;
}

// What a dialogue says of a failure stays until the user tries something else in it.
for (const place of document.querySelectorAll("dialog .fault")) {
  const clear = ({ type, target }) => (type === "input" || target.closest("button")) && place.replaceChildren();
  for (const event of ["click", "input"]) place.closest("dialog").addEventListener(event, clear, { capture: true });
}

export function showDialog(id) {
  document.querySelector("dialog[open]")?.close();
  $(id).querySelector(".fault")?.replaceChildren();
  $(id).showModal();
}

for (const button of document.querySelectorAll("[data-closes]")) button.onclick = () => button.closest("dialog").close();

// A function that never overlaps itself: calls made while it is busy become one more call.
export function coalesced(work) {
  let busy = null;
  let isWanted = false;
  async function repeat() {
    try {
      while (isWanted) {
        isWanted = false;
        await work();
      }
    } finally {
      busy = null;
    }
  }
  return () => {
    isWanted = true;
    return (busy ??= repeat());
  };
}
