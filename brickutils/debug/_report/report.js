"use strict";
// Names are users' text, so they enter the page only as text nodes.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const PAGE = 48; // Cards that a list shows at a time.
const OPEN_AT_FIRST = 40; // Boxes in sight when the page opens.
const [PAD, HEAD, GAP_X, GAP_Y, LANE, ROW_WIDTH] = [12, 30, 14, 20, 9, 520];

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

function short(x) {
  const plain = x === 0 || (Math.abs(x) >= 1e-3 && Math.abs(x) < 1e5);
  return plain ? String(Number(x.toPrecision(3))) : x.toExponential(1);
}

// The tree of boxes.

const root = { children: [], edges: [], open: true };
const boxes = data.boxes;
const state = { selected: null, test: null, found: [], cursor: 0 };

function* upwards(box) {
  for (; box && box !== root; box = box.parent) yield box;
}

for (const box of boxes) {
  const parent = boxes[box.parent] ?? root;
  Object.assign(box, { parent, children: [], edges: [], size: 0, nonfinite: 0 });
  box.order = data.edges.length;
  parent.children.push(box);
}
// Edges come in the order of computing. A box takes its turn when it first passes data on,
// so only an edge into a brick that is applied again points backwards.
data.edges.forEach(([source, target], time) => {
  const [from, to] = [boxes[source], boxes[target]];
  to.parent.edges.push([from, to]);
  if (from !== to.parent) from.order = Math.min(from.order, time);
});
for (const parameter of data.parameters) {
  for (const box of upwards(boxes[parameter.box])) {
    box.size += parameter.size;
    box.nonfinite += parameter.nonfinite;
  }
}
for (const number of data.findings.flatMap((finding) => finding.boxes)) {
  boxes[number].fault = true;
  for (const box of upwards(boxes[number].parent)) box.holdsFault = true;
}

function reveal(box) {
  for (const above of upwards(box.parent)) above.open = true;
}

function openFirstLevels() {
  let level = root.children;
  for (let shown = level.length; level.length; ) {
    const below = level.flatMap((box) => box.children);
    if ((shown += below.length) > OPEN_AT_FIRST) break;
    for (const box of level) box.open = box.children.length > 0;
    level = below;
  }
}

// Layout: the children of an open box stand in rows, each below all that feed it.

function caption(box) {
  if (box.kind !== "brick") return "";
  return box.size ? `${box.detail} · ${counted(box.size, "parameter")}` : box.detail;
}

function warning(box) {
  if (box.fault) return "non-finite born here";
  if (box.open) return "";
  return box.holdsFault ? "non-finite born inside" : box.nonfinite ? "non-finite parameters" : "";
}

function rowsOf(box) {
  const forward = box.edges.filter(([from, to]) => from !== box && from.order < to.order);
  forward.sort((a, b) => a[1].order - b[1].order);
  for (const child of box.children) child.rank = 0;
  for (const [from, to] of forward) to.rank = Math.max(to.rank, from.rank + 1);
  // An input stands just above its first user, which keeps its edge short.
  const firstUse = new Map();
  for (const [from, to] of forward) {
    if (from.kind === "input") firstUse.set(from, Math.min(to.rank, firstUse.get(from) ?? Infinity));
  }
  for (const [input, rank] of firstUse) input.rank = rank - 1;
  const rows = [];
  const ranked = [...box.children].sort(
    (a, b) => a.rank - b.rank || (a.kind === "input") - (b.kind === "input"),
  );
  for (const child of ranked) {
    let row = rows.at(-1);
    if (row?.rank !== child.rank || row.width + child.width > ROW_WIDTH) {
      rows.push((row = { rank: child.rank, boxes: [], width: -GAP_X, height: 0 }));
    }
    row.boxes.push(child);
    row.width += child.width + GAP_X;
    row.height = Math.max(row.height, child.height);
    Object.assign(child, { row, level: rows.length - 1 });
  }
  return rows;
}

// An edge that passes other rows runs down a lane at the side.
function assignLanes(box) {
  const level = (end) => (end === box ? -1 : end.level);
  const span = (edge) => edge.map(level).sort((a, b) => a - b);
  const long = box.edges.filter(([from, to]) => from === box || to.level !== from.level + 1);
  const busyUntil = [];
  for (const edge of box.edges) edge.lane = 0;
  for (const edge of long.sort((a, b) => span(a)[0] - span(b)[0])) {
    const free = busyUntil.findIndex((end) => end <= span(edge)[0]);
    const lane = free >= 0 ? free : Math.min(busyUntil.length, 7);
    busyUntil[lane] = Math.max(span(edge)[1], busyUntil[lane] ?? 0);
    edge.lane = lane + 1;
  }
  return busyUntil.length;
}

function measure(box) {
  const name = box === root ? 0 : (clipped(box.name).length + (box.children.length ? 2 : 0)) * 7.3;
  const notes = box === root ? [] : [caption(box), warning(box)].filter(Boolean);
  if (!box.open) {
    box.width = greatest(notes.map((note) => note.length * 5.8), name) + 2 * PAD;
    if (box.kind === "brick") box.width = Math.max(box.width, 160);
    box.height = 24 + 12 * notes.length;
    return;
  }
  box.children.forEach(measure);
  const rows = rowsOf(box);
  const margin = PAD + LANE * assignLanes(box);
  const inner = greatest(rows.map((row) => row.width), 0);
  box.width = Math.max(inner + 2 * margin, name + notes.join("  ").length * 5.8 + 3 * PAD);
  box.side = (box.width + inner) / 2;
  let y = box === root ? PAD : HEAD;
  for (const row of rows) {
    let x = (box.width - row.width) / 2;
    for (const child of row.boxes) {
      Object.assign(child, { x, y: y + (row.height - child.height) / 2 });
      x += child.width + GAP_X;
    }
    Object.assign(row, { top: y, bottom: y + row.height });
    y += row.height + GAP_Y;
  }
  box.height = Math.max(y - GAP_Y, 0) + PAD;
}

// Drawing the graph.

function drawEdge(box, edge) {
  const [from, to] = edge;
  const [x, top] = [to.x + to.width / 2, to.row.top];
  const lane = box.side + LANE * edge.lane;
  let d = `M${lane} ${HEAD - 6}`;
  if (from !== box) {
    const [start, bottom] = [from.x + from.width / 2, from.row.bottom];
    d = `M${start} ${from.y + from.height}V${bottom}`;
    if (edge.lane) d += `q0 6 6 6H${lane}`;
    else d += `C${start} ${bottom + 12} ${x} ${top - 16} ${x} ${top - 4}V${to.y}`;
  }
  if (edge.lane && to === to.row.boxes.at(-1)) d += `V${to.y + to.height / 2}H${to.x + to.width}`;
  else if (edge.lane) d += `V${top - 10}H${x}V${to.y}`;
  return svg("path", { d, class: from !== box && to.level <= from.level ? "edge back" : "edge" });
}

function drawBox(box) {
  const marks = {
    open: box.open,
    fault: box.fault,
    "holds-fault": box.holdsFault && !box.open,
    match: box.match || (box.holdsMatch && !box.open),
    selected: box === state.selected,
  };
  const classes = ["box", box.kind, ...Object.keys(marks).filter((mark) => marks[mark])];
  const name = (box.children.length ? (box.open ? "▾ " : "▸ ") : "") + clipped(box.name);
  const notes = [[caption(box), ""], [warning(box), "bad"]].filter(([text]) => text);
  const place = (i) => (box.open ? { dx: 8 } : { x: box.width / 2, dy: i ? 12 : 13 });
  box.node = svg(
    "g",
    { class: classes.join(" "), "data-path": box.path },
    svg("title", {}, [...new Set([box.path, box.detail, ...box.addresses])].join("\n")),
    svg("rect", { width: box.width, height: box.height, rx: box.kind === "brick" ? 6 : 12 }),
    svg(
      "text",
      box.open ? { x: PAD, y: 19 } : { x: box.width / 2, y: 16, "text-anchor": "middle" },
      svg("tspan", { class: "name" }, name),
      ...notes.map(([text, kind], i) => svg("tspan", { class: kind, ...place(i) }, text)),
    ),
  );
  if (box.kind === "brick") {
    filled(box.node, { tabindex: 0, role: "button" }, []);
    box.node.onclick = () => choose(box);
    box.node.onkeydown = (event) => event.key === "Enter" && choose(box);
  }
  const group = svg("g", { transform: `translate(${box.x} ${box.y})` }, box.node);
  return box.open ? drawInside(box, group) : group;
}

function drawInside(box, group) {
  for (const edge of box.edges) group.append(drawEdge(box, edge));
  for (const child of box.children) group.append(drawBox(child));
  return group;
}

function drawGraph(focus) {
  if (focus) reveal(focus);
  measure(root);
  // A wide graph shrinks to fit, as far as its text stays legible.
  filled(byId("graph"), { viewBox: `0 0 ${root.width} ${root.height}` }, []);
  byId("graph").style.width = `clamp(${0.8 * root.width}px, 100%, ${root.width}px)`;
  byId("boxes").replaceChildren(drawInside(root, svg("g", {})));
  if (focus) scrollToBox(focus);
}

function scrollToBox(box) {
  const label = box.node.querySelector("text");
  const [view, place] = [byId("canvas"), label].map((node) => node.getBoundingClientRect());
  const inSight = place.top >= view.top && place.bottom <= view.bottom;
  label.scrollIntoView({ block: inSight ? "nearest" : "center", inline: "nearest" });
}

function choose(box) {
  box.open = box.children.length > 0 && !box.open;
  select(box);
  box.node.focus({ preventScroll: true });
}

function select(box) {
  state.selected = box;
  drawGraph(box);
  listParameters();
}

// The cards.

function list(id, items, card) {
  const place = byId(id).querySelector(".list");
  const show = (start) => {
    place.append(...items.slice(start, start + PAGE).map(card));
    const left = items.length - start - PAGE;
    if (left <= 0) return;
    const more = place.appendChild(html("button", { class: "more" }, `Show more (${left} left)`));
    more.onclick = () => {
      more.remove();
      show(start + PAGE);
    };
  };
  place.replaceChildren(items.length ? "" : html("p", { class: "note" }, "None."));
  show(0);
}

function heading(text, box) {
  const parts = (text ?? "").split(/(?<=\/)/).flatMap((part) => [part, html("wbr", {})]);
  if (!box) return html("h3", {}, ...parts);
  const link = html("a", { title: "Show in the graph" }, ...parts);
  link.onclick = () => select(box);
  return html("h3", {}, link);
}

const tick = (x, y, anchor, text) => svg("text", { x, y, "text-anchor": anchor }, text);

function histogram({ counts, low, high }) {
  const most = greatest(counts, 1);
  const single = counts.length === 1;
  const width = single ? 6 : 220 / counts.length;
  const bar = (count, i) => {
    const height = Math.max(1, (44 * count) / most);
    return count ? `M${single ? 107 : i * width} 46v${-height}h${width - 1}v${height}z` : "";
  };
  const ends = single
    ? [tick(110, 58, "middle", `all ${short(low)}`)]
    : [tick(0, 58, "start", short(low)), tick(220, 58, "end", short(high))];
  return svg(
    "svg",
    { viewBox: "0 0 220 60" },
    svg("path", { class: "axis", d: "M0 46.5H220" }),
    svg("path", { class: "bars", d: counts.map(bar).join("") }),
    ...ends,
  );
}

function parameterCard(parameter) {
  const { path, roles, type, size, nonfinite, counts, mean, std } = parameter;
  return html(
    "div",
    { class: "card" },
    heading(path, boxes[parameter.box]),
    html("p", { class: "note" }, [roles, type].filter(Boolean).join(" · ")),
    nonfinite && html("p", { class: "bad" }, `${nonfinite} of ${size} not finite`),
    counts.length && histogram(parameter),
    counts.length && html("p", { class: "note" }, `mean ${short(mean)} · std ${short(std)}`),
  );
}

function curveCard({ name, points, last }) {
  const [LEFT, RIGHT, TOP, BOTTOM] = [46, 216, 6, 86];
  const finite = points.filter(([, y]) => y !== null);
  const values = finite.map(([, y]) => y);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const logarithmic = byId("logarithmic").checked && low > 0;
  // Halved, since the difference of two huge values can overflow.
  const scale = logarithmic ? Math.log : (y) => y / 2;
  const share = (x, from, to) => (from === to ? 0.5 : (x - from) / (to - from));
  const [first, end] = [points[0][0], points.at(-1)[0]];
  const xOf = (time) => LEFT + (RIGHT - LEFT) * share(time, first, end);
  const yOf = (y) => BOTTOM - (BOTTOM - TOP) * share(scale(y), scale(low), scale(high));
  const step = ([time, y], i) =>
    y === null ? "" : `${i && points[i - 1][1] !== null ? "L" : "M"}${xOf(time)} ${yOf(y)}h0`;
  const dots = finite.length > 20 ? [] : finite.map(([time, y]) => `M${xOf(time)} ${yOf(y)}h0`);
  const gaps = points.filter(([, y]) => y === null).map(([t]) => `M${xOf(t)} ${TOP}V${BOTTOM}`);
  const plot = svg(
    "svg",
    { viewBox: "0 0 220 100" },
    svg("path", { class: "axis", d: `M${LEFT} ${TOP}V${BOTTOM}H${RIGHT}` }),
    svg("path", { class: "gap", d: gaps.join("") }),
    svg("path", { class: "line", d: points.map(step).join("") }),
    svg("path", { class: "dots", d: dots.join("") }),
    ...[...new Set(values.length ? [low, high] : [])].map((y) =>
      tick(LEFT - 4, yOf(y) + 3, "end", short(y)),
    ),
    tick(LEFT, 98, "start", String(first)),
    tick((LEFT + RIGHT) / 2, 98, "middle", "iteration"),
    tick(RIGHT, 98, "end", String(end)),
  );
  const notes = [`last ${last}`, logarithmic && "log scale", gaps.length && "red: not finite"];
  const note = html("p", { class: "note" }, notes.filter(Boolean).join(" · "));
  return html("div", { class: "card" }, heading(name), note, plot);
}

function findingCard(finding) {
  const { path, address, phase, operation, source, step, message, iteration } = finding;
  const time = step !== null && `time step ${step}`;
  const line = !message?.includes(source) && source;
  const facts = [`iteration ${iteration}`, phase, operation, time, line].filter(Boolean);
  return html(
    "div",
    { class: "card finding" },
    heading(address ?? path, boxes[finding.boxes[0]]),
    html("p", { class: "note" }, facts.join(" · ")),
    html("pre", {}, message),
  );
}

function listParameters() {
  const { selected, test } = state;
  const wanted = ({ path, box }) =>
    selected ? [...upwards(boxes[box])].includes(selected) : !test || test(path);
  byId("scope").textContent = selected ? `of ${selected.path}` : test ? "that match" : "";
  byId("everything").hidden = !selected && !test;
  list("parameters", data.parameters.filter(wanted), parameterCard);
}

function listCurves() {
  const matching = data.curves.filter(({ name }) => state.test?.(name));
  list("curves", matching.length ? matching : data.curves, curveCard);
}

// Search: plain text matches anywhere in a path. With wildcards, it matches the path's end.

function testFor(query) {
  const tokens = { "/**/": "/(?:.*/)?", "**": ".*", "*": "[^/]*", ".": "[./]" };
  const source = query
    .replace(/\*{3,}/g, "**")
    .replace(/\/\*\*\/|\*\*|[*.\\^$+?()[\]{}|]/g, (token) => tokens[token] ?? `\\${token}`);
  const pattern = new RegExp(query.includes("*") ? `${source}(\\[\\d+\\])?$` : source, "is");
  return (path) => pattern.test(path) || pattern.test(path.replace(/@\d+(?=\/|$)/g, ""));
}

function search() {
  const query = byId("search").value;
  const test = query ? testFor(query) : null;
  for (const box of boxes) {
    const match = box.kind !== "join" && test && [box.path, ...box.addresses].some(test);
    Object.assign(box, { match, holdsMatch: false });
  }
  for (const { path, box } of data.parameters) {
    if (box !== null && test?.(path)) boxes[box].match = true;
  }
  const found = boxes.filter((box) => box.match);
  for (const box of found) for (const above of upwards(box.parent)) above.holdsMatch = true;
  found.slice(0, OPEN_AT_FIRST).forEach(reveal);
  Object.assign(state, { selected: null, test, found });
  goToMatch(0);
  listParameters();
  listCurves();
}

function goToMatch(cursor) {
  const { found, test } = state;
  state.cursor = found.length && (cursor + found.length) % found.length;
  const position = found.length ? `${state.cursor + 1} of ${found.length}` : "no brick";
  byId("matches").textContent = test ? position : "";
  drawGraph(found[state.cursor]);
}

function setAllOpen(open) {
  for (const box of boxes) box.open = open && box.children.length > 0;
  drawGraph();
}

byId("search").oninput = search;
byId("search").onkeydown = (event) =>
  event.key === "Enter" && goToMatch(state.cursor + (event.shiftKey ? -1 : 1));
byId("fold").onclick = () => setAllOpen(false);
byId("unfold").onclick = () => setAllOpen(true);
byId("logarithmic").onchange = listCurves;
byId("everything").onclick = () => {
  byId("search").value = "";
  search();
};

byId("totals").textContent = [
  counted(boxes.filter((box) => box.kind === "brick").length, "brick"),
  counted(data.parameters.reduce((total, { size }) => total + size, 0), "parameter"),
  ...(data.progress ?? []).map((count, i) => counted(count, ["iteration", "epoch"][i])),
].join(" · ");
byId("findings").hidden = !data.findings.length;
byId("curves").hidden = !data.curves.length;
// On a linear scale, a run that blew up is a flat line and one spike.
byId("logarithmic").checked = data.findings.length > 0;
openFirstLevels();
drawGraph(boxes.find((box) => box.fault));
list("findings", data.findings, findingCard);
listCurves();
listParameters();
