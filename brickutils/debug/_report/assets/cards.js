// The cards of arrays: the bricks' outputs, and the parameters.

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

const share = (x) => `${x < 0.1 ? short(100 * x, 2) : Math.floor(100 * x)}%`;

function arrayCard(array) {
  const { path, roles, type, steps, size, nonfinite, counts, mean, std, zeros, gradient } = array;
  const box = run.boxes[array.box];
  // A finding about an activation or an input is about the values that it gives.
  const isOfBox = (finding) => finding.boxes.includes(array.box) && !isOfParameter(finding);
  const isAbout = (finding) => finding.path === path || ("shape" in array && isOfBox(finding));
  const faults = run.findings.filter(isAbout);
  const figures = counts.length && `mean ${short(mean)} · std ${short(std)}`;
  return html(
    "div",
    { class: faults.length ? "card marked" : "card" },
    heading(path, box && (() => select(box))),
    note(joined(roles, type, steps && `over ${counted(steps, "step")}`)),
    ...faults.map(({ kind }) => html("p", { class: "bad" }, `⚠ ${kind}`)),
    nonfinite && html("p", { class: "bad" }, `${nonfinite} of ${size} not finite`),
    counts.length && histogram(array),
    note(joined(figures, zeros && `${share(zeros)} zeros`)),
    gradient && note(`gradient: ${spread(gradient)}`),
  );
}

function listArrays() {
  const { selected, test } = state;
  const wanted = ({ path, box }) =>
    selected ? [...upwards(run.boxes[box])].includes(selected) : !test || test(path);
  const scope = selected ? `of ${selected.path}` : test && "that match";
  for (const id of ["outputs", "parameters"]) {
    const when = id === "outputs" && "on one batch";
    byId(id).hidden = !run[id].length;
    byId(id).querySelector(".scope").textContent = joined(several && run.name, scope, when);
    byId(id).querySelector(".everything").hidden = !scope;
    list(id, run[id].filter(wanted), arrayCard);
  }
}
