// The drawing: a tree of boxes that fold.

const OPEN_AT_FIRST = 40; // Boxes in sight when the page opens.

function* upwards(box) {
  for (; box?.parent; box = box.parent) yield box;
}

const isOfParameter = (finding) => run.parameters.some(({ path }) => path === finding.path);

// Done when a run is first shown, as most of twenty never are.
function growTree() {
  const { boxes, edges, parameters, outputs, findings } = run;
  run.root = { children: [], edges: [], open: true };
  for (const box of boxes) {
    const parent = boxes[box.parent] ?? run.root;
    Object.assign(box, { parent, children: [], edges: [], faults: [], size: 0, nonfinite: 0 });
    box.order = edges.length;
    parent.children.push(box);
    if (box.dropout) for (const above of upwards(parent)) above.holdsDropout = true;
  }
  // Edges come in the order of computing. A box takes its turn when it first passes data on,
  // so only an edge into a brick that is applied again points backwards.
  edges.forEach(([source, target], time) => {
    const [from, to] = [boxes[source], boxes[target]];
    to.parent.edges.push([from, to]);
    if (from !== to.parent) from.order = Math.min(from.order, time);
  });
  // A join that feeds nothing inside its brick gives that brick's output.
  const sources = new Set(edges.map(([source]) => boxes[source]));
  for (const box of boxes) {
    if (box.kind === "join" && !sources.has(box)) box.parent.edges.push([box, box.parent]);
  }
  for (const parameter of parameters) {
    for (const box of upwards(boxes[parameter.box])) {
      box.size += parameter.size;
      box.nonfinite += parameter.nonfinite;
    }
  }
  for (const output of outputs) boxes[output.box].output ??= output;
  for (const finding of findings) {
    for (const box of finding.boxes.map((number) => boxes[number])) {
      const where = isOfParameter(finding) ? ` at ${finding.path.split("/").at(-1)}` : "";
      box.faults.push(finding.kind + where);
      for (const above of upwards(box.parent)) above.holdsFault = true;
    }
  }
  openFirstLevels();
  boxes.filter((box) => box.faults.length).slice(0, 8).forEach(reveal);
}

function reveal(box) {
  for (const above of upwards(box.parent)) above.open = true;
}

function openFirstLevels() {
  let level = run.root.children;
  for (let shown = level.length; level.length; ) {
    const below = level.flatMap((box) => box.children);
    if ((shown += below.length) > OPEN_AT_FIRST) break;
    for (const box of level) box.open = box.children.length > 0;
    level = below;
  }
}

// The lines under a box's name, each with its class.
function notesOf(box) {
  const { kind, open, output } = box;
  const size = box.size && counted(box.size, "parameter");
  const hidden = !open && box.holdsDropout && "with dropout";
  const notes = [[joined(kind === "brick" && box.detail, size, box.dropout, hidden), ""]];
  if (output && open) notes.push([`→ ${output.shape}`, "figures"]);
  if (output && !open) {
    const shape = output.shape + (output.steps ? ` × ${counted(output.steps, "step")}` : "");
    notes.push([joined(shape, spread(output)), "figures"]);
    if (output.gradient) notes.push([`gradient: ${spread(output.gradient)}`, "figures"]);
  }
  const inside = !open && (box.holdsFault ? "a finding inside" : box.nonfinite && "not finite");
  const faults = box.faults.length ? [...new Set(box.faults)] : [inside];
  return [...notes, ...faults.map((text) => [text && `⚠ ${clipped(text)}`, "bad"])].filter(
    ([text]) => text,
  );
}

// Edges that leave a row for different lanes turn at different heights.
const turn = ({ lane }) => 3 + 2 * (lane % 3);

function drawEdge(box, edge) {
  const [from, to] = edge;
  const lane = box.side + LANE * edge.lane;
  if (to === box) {
    const down = `M${from.x + from.width / 2} ${from.y + from.height}V${from.row.bottom}`;
    const aside = edge.lane ? `q0 ${turn(edge)} 6 ${turn(edge)}H${lane}` : "";
    return svg("path", { d: `${down}${aside}V${box.height}`, class: "edge" });
  }
  const [x, top] = [to.x + to.width / 2, to.row.top];
  let d = `M${lane} ${HEAD - 6}`;
  if (from !== box) {
    const [start, bottom] = [from.x + from.width / 2, from.row.bottom];
    d = `M${start} ${from.y + from.height}V${bottom}`;
    if (edge.lane) d += `q0 ${turn(edge)} 6 ${turn(edge)}H${lane}`;
    else d += `C${start} ${bottom + 12} ${x} ${top - 16} ${x} ${top - 4}V${to.y}`;
  }
  if (edge.lane && to === to.row.boxes.at(-1)) d += `V${to.y + to.height / 2}H${to.x + to.width}`;
  else if (edge.lane) d += `V${top - 10}H${x}V${to.y}`;
  return svg("path", { d, class: from !== box && to.level <= from.level ? "edge back" : "edge" });
}

function drawBox(box) {
  const marks = {
    open: box.open,
    drops: box.dropout,
    fault: box.faults.length,
    "holds-fault": box.holdsFault && !box.open,
    match: box.match || (box.holdsMatch && !box.open),
    selected: box === state.selected,
  };
  const classes = ["box", box.kind, ...Object.keys(marks).filter((mark) => marks[mark])];
  const name = (box.children.length ? (box.open ? "▾ " : "▸ ") : "") + clipped(box.name);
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
      ...notesOf(box).map(([text, kind], i) => svg("tspan", { class: kind, ...place(i) }, text)),
    ),
  );
  if (box.kind === "brick" || box.output) pressable(box.node, () => choose(box));
  const group = svg("g", { transform: `translate(${box.x} ${box.y})` }, box.node);
  return box.open ? drawInside(box, group) : group;
}

function drawInside(box, group) {
  for (const edge of box.edges) group.append(drawEdge(box, edge));
  for (const child of box.children) group.append(drawBox(child));
  return group;
}

function drawGraph(focus) {
  const { root } = run;
  if (focus) reveal(focus);
  measure(root);
  // A wide graph shrinks to fit, as far as its text stays legible.
  filled(byId("graph"), { viewBox: `0 0 ${root.width} ${root.height}` }, []);
  byId("graph").style.width = `clamp(${0.8 * root.width}px, 100%, ${root.width}px)`;
  byId("boxes").replaceChildren(drawInside(root, svg("g", {})));
  if (focus) scrollToBox(focus);
}

// Only the canvas scrolls. The page, or the notebook around it, stays where it is.
function scrollToBox(box) {
  const canvas = byId("canvas");
  const [view, place] = [canvas, box.node.querySelector("text")].map((node) =>
    node.getBoundingClientRect(),
  );
  if (place.top < view.top || place.bottom > view.bottom) {
    canvas.scrollTop += place.top - view.top - (view.height - place.height) / 2;
  }
  if (place.left < view.left || place.right > view.right) {
    canvas.scrollLeft += place.left - view.left - (view.width - place.width) / 2;
  }
}

function choose(box) {
  box.open = box.children.length > 0 && !box.open;
  select(box);
  box.node.focus({ preventScroll: true });
}

function select(box) {
  state.selected = box;
  drawGraph(box);
  listArrays();
}

function setAllOpen(open) {
  for (const box of run.boxes) box.open = open && box.children.length > 0;
  drawGraph();
}
