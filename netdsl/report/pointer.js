// Shows a unit's or a link's values to a mouse, a finger or the keyboard. An SVG <title> serves only the first, slowly.
const tip = document.getElementById("tip");
const values = new Map();
let pointed = null;

for (const part of document.querySelectorAll(".unit, .link")) {
  const title = part.querySelector("title");
  values.set(part, title.textContent);
  part.setAttribute("aria-label", title.textContent);
  title.remove();
  if (part.matches(".unit")) {
    part.setAttribute("tabindex", "0");
  } else if (part.querySelector("path")) {
    // A hairline is hard to hit, so each link has a wider, invisible twin.
    const reach = part.appendChild(part.querySelector("path").cloneNode());
    reach.classList.add("reach");
  }
}

function point(part, x, y) {
  pointed?.classList.remove("pointed");
  pointed = part;
  tip.hidden = !part;
  if (!part) return;
  part.classList.add("pointed");
  tip.textContent = values.get(part);
  tip.style.left = "0";
  tip.style.left = `${Math.max(4, Math.min(x + 12, document.documentElement.clientWidth - tip.offsetWidth - 4))}px`;
  tip.style.top = `${y > tip.offsetHeight + 20 ? y - tip.offsetHeight - 14 : y + 20}px`;
}

function follow(event) {
  // A link that is truly under the pointer wins over the twins of its neighbours.
  const under = document.elementsFromPoint(event.clientX, event.clientY).filter((e) => e.closest(".unit, .link"));
  const best = under.find((element) => !element.matches(".reach")) ?? under[0];
  point(best?.closest(".unit, .link") ?? null, event.clientX, event.clientY);
}

document.addEventListener("pointermove", follow);
document.addEventListener("pointerdown", follow);
document.addEventListener("focusin", (event) => {
  const box = event.target.getBoundingClientRect();
  if (values.has(event.target)) point(event.target, box.right, box.top);
});
document.addEventListener("keydown", (event) => event.key === "Escape" && point(null));
document.addEventListener("wheel", () => point(null), { passive: true });
