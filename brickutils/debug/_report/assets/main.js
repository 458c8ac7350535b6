// Setting the page going.

function showRun(chosen) {
  if (chosen === run && run.root) return;
  run = chosen;
  if (!run.root) growTree();
  byId("shown").value = runs.indexOf(run);
  byId("bricks").hidden = runs.every(({ boxes }) => !boxes.length);
  search();
  if (!state.test) drawGraph(run.boxes[run.findings.find(({ boxes }) => boxes.length)?.boxes[0]]);
  listSettings();
}

function totals() {
  if (several) return counted(runs.length, "run");
  const bricks = run.boxes.filter((box) => box.kind === "brick").length;
  const size = run.parameters.reduce((total, parameter) => total + parameter.size, 0);
  const progress = (run.progress ?? []).map((n, i) => counted(n, ["iteration", "epoch"][i]));
  return joined(bricks && counted(bricks, "brick"), size && counted(size, "parameter"), ...progress);
}

byId("search").oninput = search;
byId("search").onkeydown = (event) =>
  event.key === "Enter" && goToMatch(state.cursor + (event.shiftKey ? -1 : 1));
byId("fold").onclick = () => setAllOpen(false);
byId("unfold").onclick = () => setAllOpen(true);
byId("logarithmic").onchange = byId("by-epoch").onchange = listCurves;
for (const button of document.querySelectorAll(".everything")) {
  button.onclick = () => {
    byId("search").value = "";
    search();
  };
}
byId("shown").append(...runs.map(({ name }, value) => html("option", { value }, name)));
byId("shown").onchange = () => showRun(runs[byId("shown").value]);
byId("shown").hidden = byId("runs").hidden = !several;
document.body.classList.toggle("several", several);
byId("totals").textContent = totals();
byId("curves").hidden = !data.cards.length;

{
  // On a linear scale, a run that blew up is a flat line and one spike.
  const explosive = ({ kind }) => kind === "nonfinite" || kind === "rate_too_high";
  byId("logarithmic").checked = runs.some(({ findings }) => findings.some(explosive));
  // With other batch sizes, the same iteration is not the same amount of data.
  const drawn = runs.filter(({ curves }) => curves.length);
  const canCount = drawn.every(({ epochs }) => epochs.length);
  byId("by-epoch").parentNode.hidden = !canCount;
  byId("by-epoch").checked = canCount && new Set(drawn.map((x) => epochAt(x, 1))).size > 1;
}
showRun(worstFirst()[0]?.[1] ?? run);
listFindings();
if (several) drawTable();
if (several) byId("keys").append(...runs.map(runKey));
