"use strict";
// Names are users' text, so they enter the page only as text nodes.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const runs = data.runs;
const several = runs.length > 1;
const state = { selected: null, test: null, found: [], cursor: 0 };
let run = runs[0]; // The one that is drawn.

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter(Boolean));
  return node;
}
const html = (tag, attributes, ...children) =>
  filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS(byId("graph").namespaceURI, tag), attributes, children);
const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
const clipped = (text) => (text.length > 36 ? `${text.slice(0, 17)}…${text.slice(-18)}` : text);
const greatest = (values, start) => values.reduce((a, b) => Math.max(a, b), start);

const joined = (...parts) => parts.filter(Boolean).join(" · ");
const note = (text) => text && html("p", { class: "note" }, text);
const tick = (x, y, anchor, text) => svg("text", { x, y, "text-anchor": anchor }, text);

function short(x, digits = 3) {
  const plain = x === 0 || (Math.abs(x) >= 1e-3 && Math.abs(x) < 1e5);
  return plain ? String(Number(x.toPrecision(digits))) : x.toExponential(Math.max(digits - 2, 1));
}

function spread({ mean, std, nonfinite }) {
  const figures = mean !== null && `mean ${short(mean, 2)} · std ${short(std, 2)}`;
  return joined(figures, nonfinite && "not finite");
}

// Beyond the eight colours of the style sheet, hues are a golden angle apart.
const colour = (i) => (i < 8 ? `var(--series-${i})` : `oklch(0.62 0.15 ${(i * 137.5) % 360})`);
const swatch = (i) => html("span", { class: "swatch", style: `background: ${colour(i)}` });

function pressable(node, action) {
  filled(node, { tabindex: 0, role: "button" }, []);
  node.onclick = action;
  node.onkeydown = (event) => event.key === "Enter" && action();
  return node;
}

const breakable = (text) => text.split(/(?<=[/.])/).flatMap((part) => [part, html("wbr", {})]);

function heading(text, action) {
  if (!action) return html("h3", {}, ...breakable(text));
  return html("h3", {}, pressable(html("a", { title: "Show it" }, ...breakable(text)), action));
}

function list(id, items, card, page = 48) {
  const place = byId(id).querySelector(".list");
  const show = (start) => {
    place.append(...items.slice(start, start + page).map((item) => card(item)));
    const left = items.length - start - page;
    if (left <= 0) return;
    const more = place.appendChild(html("button", { class: "more" }, `Show more (${left} left)`));
    more.onclick = () => {
      more.remove();
      show(start + page);
    };
  };
  place.replaceChildren(items.length ? "" : note("None."));
  show(0);
}
