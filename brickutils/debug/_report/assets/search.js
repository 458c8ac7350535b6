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
  const { boxes, parameters } = run;
  const query = byId("search").value;
  const test = query ? testFor(query) : null;
  for (const box of boxes) {
    const match = box.kind !== "join" && test && [box.path, ...box.addresses].some(test);
    Object.assign(box, { match, holdsMatch: false });
  }
  for (const { path, box } of parameters) {
    if (box !== null && test?.(path)) boxes[box].match = true;
  }
  const found = boxes.filter((box) => box.match);
  for (const box of found) for (const above of upwards(box.parent)) above.holdsMatch = true;
  found.slice(0, OPEN_AT_FIRST).forEach(reveal);
  Object.assign(state, { selected: null, test, found });
  goToMatch(0);
  listArrays();
  listCurves();
}

function goToMatch(cursor) {
  const { found, test } = state;
  state.cursor = found.length && (cursor + found.length) % found.length;
  const position = found.length ? `${state.cursor + 1} of ${found.length}` : "no brick";
  byId("matches").textContent = test ? position : "";
  drawGraph(found[state.cursor]);
}
