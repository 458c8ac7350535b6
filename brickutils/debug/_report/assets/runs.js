// The table of several runs, and the hyperparameters of one.

// A few runs stand side by side, and many one below the other.
const sideBySide = runs.length <= 4;
const FIRST_FIELDS = sideBySide ? 10 : 6; // Of each kind, until more are asked for.

for (const each of runs) each.setting = new Map(each.settings);

// A field is a label and a cell for each run: see `tableCell`.
function resultFields() {
  const progress = runs.map(({ progress }) => ({
    text: progress && counted(progress[1], "epoch"),
    rest: progress && counted(progress[0], "iteration"),
  }));
  const found = runs.map(({ findings, failure, checked, is_whole }) => {
    const kinds = new Set([failure && "stopped with an error", ...findings.map(({ kind }) => kind)]);
    const text = [...kinds].filter(Boolean).join(", ");
    const none = { loop: "none in what was checked", log: "none in the log" }[checked] ?? "not checked";
    return { text: text || (is_whole ? "none" : none), bad: Boolean(text) };
  });
  const fields = data.cards.flatMap(({ splits }) =>
    splits.map(([name]) => {
      const curves = runs.map((each) => each.byName.get(name));
      const ranked = curves.filter((curve) => curve?.best);
      const top = ranked.length && Math[ranked[0].better](...ranked.map(({ best }) => best[1]));
      const cell = ({ best, last }) => ({
        text: best && `best ${short(best[1], 4)}`,
        rest: `last ${last}`,
        title: best ? `best at iteration ${best[0]}` : "",
        best: best?.[1] === top,
      });
      return [name, curves.map((curve) => (curve ? cell(curve) : {}))];
    }),
  );
  return [["findings", found], ["trained for", progress], ...fields];
}

// Adam's betas differ from a run with another rule only because the rule does. Such come last.
const differing = new Set(data.differing);
const follows = (name) =>
  differing.has(name.slice(0, name.lastIndexOf("."))) &&
  new Set(runs.map(({ setting }) => setting.get(name)).filter((x) => x !== undefined)).size < 2;

const settingFields = () =>
  [...data.differing].sort((a, b) => follows(a) - follows(b)).map((name) => [
    name,
    runs.map(({ setting }) => ({ text: setting.size ? setting.get(name) : "not recorded" })),
  ]);

// The key to a run's colour. It switches the run's curves, and pointing at it picks them out.
function runKey(each, number) {
  const shown = html("input", { type: "checkbox", title: "Show its curves" });
  shown.checked = true;
  shown.style.accentColor = colour(number);
  shown.onchange = () => {
    each.hidden = !shown.checked;
    listCurves();
  };
  const key = html("label", {}, shown, each.name);
  const dim = (on) => {
    for (const line of document.querySelectorAll(".series")) {
      line.classList.toggle("dim", on && Number(line.dataset.run) !== number);
    }
  };
  return Object.assign(key, { onmouseenter: () => dim(true), onmouseleave: () => dim(false) });
}

function tableCell({ text, rest, title = "", best, bad }) {
  const first = html("span", { class: best ? "best" : bad ? "bad" : "" }, text ?? (!rest && "–"));
  const second = rest && html("span", { class: text ? "note" : "" }, rest);
  return html("td", { title, class: rest ? "figures" : "" }, first, " ", second);
}

function drawTable(limit = FIRST_FIELDS) {
  const groups = [["setting", settingFields()], ["result", resultFields()]];
  const names = runs.map(({ name }, i) => html("th", { class: "run" }, swatch(i), name));
  const lines = [[html("th", {}), ...names]];
  for (const [kind, fields] of groups) {
    for (const [label, cells] of fields.slice(0, limit)) {
      lines.push([html("th", { class: kind }, ...breakable(label)), ...cells.map(tableCell)]);
    }
  }
  const rows = sideBySide ? lines : lines[0].map((_, i) => lines.map((line) => line[i]));
  const table = html("table", { class: sideBySide ? "" : "tall" }, ...rows.map((cells) => html("tr", {}, ...cells)));
  const left = groups.reduce((sum, [, fields]) => sum + Math.max(fields.length - limit, 0), 0);
  const more = html("button", { class: "more" }, `Show more (${left} left)`);
  more.onclick = () => drawTable(limit + 100);
  const known = runs.filter(({ setting }) => setting.size).length > 1;
  const same = known && !data.differing.length && note("No recorded setting differs.");
  const parts = [html("div", { class: "table" }, table), same, left && more];
  byId("runs").querySelector("div").replaceChildren(...parts.filter(Boolean));
}

function listSettings() {
  byId("settings").hidden = !run.settings.length;
  byId("settings").querySelector(".scope").textContent = several ? run.name : "";
  const line = ([name, text]) =>
    html("p", { class: "pair" }, html("span", {}, ...breakable(name)), html("b", {}, text));
  list("settings", run.settings, line, 60);
}
