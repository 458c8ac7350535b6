// Where the boxes go: the children of an open box stand in rows, each below all that feed it.

const [PAD, HEAD, GAP_X, GAP_Y, LANE, ROW_WIDTH] = [12, 30, 14, 20, 9, 640];

function rowsOf(box) {
  const forward = box.edges.filter(([from, to]) => from !== box && to !== box && from.order < to.order);
  forward.sort((a, b) => a[1].order - b[1].order);
  for (const child of box.children) child.rank = 0;
  for (const [from, to] of forward) to.rank = Math.max(to.rank, from.rank + 1);
  // An input or a mask stands just above its first user, which keeps its edge short.
  const firstUse = new Map();
  const fed = new Set(box.children.filter((child) => child.kind === "brick"));
  for (const [, to] of box.edges) fed.add(to);
  for (const [from, to] of forward) {
    if (!fed.has(from)) firstUse.set(from, Math.min(to.rank, firstUse.get(from) ?? Infinity));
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
function assignLanes(box, depth) {
  const levels = ([from, to]) => [from === box ? -1 : from.level, to === box ? depth : to.level];
  const span = (edge) => levels(edge).sort((a, b) => a - b);
  const long = box.edges.filter((edge) => edge[0] === box || levels(edge)[1] !== edge[0].level + 1);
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
  const name = box === run.root ? 0 : (clipped(box.name).length + (box.children.length ? 2 : 0)) * 7.3;
  const notes = box === run.root ? [] : notesOf(box).map(([text]) => text);
  if (!box.open) {
    box.width = greatest(notes.map((note) => note.length * 5.8), name) + 2 * PAD;
    if (box.kind === "brick") box.width = Math.max(box.width, 160);
    box.height = 24 + 12 * notes.length;
    return;
  }
  box.children.forEach(measure);
  const rows = rowsOf(box);
  const margin = PAD + LANE * assignLanes(box, rows.length);
  const inner = greatest(rows.map((row) => row.width), 0);
  box.width = Math.max(inner + 2 * margin, name + notes.join("  ").length * 5.8 + 3 * PAD);
  box.side = (box.width + inner) / 2;
  // An edge that comes back into the first row needs room under the heading.
  const comesBack = box.edges.some((edge) => edge.lane && edge[1] !== box && edge[1].level === 0);
  let y = box === run.root ? PAD : HEAD + (comesBack ? 12 : 0);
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
