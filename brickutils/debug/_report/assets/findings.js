// What is wrong, which comes first.

// Only a loop that was checked whole, and that no error has stopped, is called healthy.
function verdict(checked) {
  if (checked.every((each) => each.is_whole)) {
    return html("p", { class: "card clean" }, "Nothing was found.");
  }
  const where = checked.some((each) => each.checked === "loop") ? "what could be checked" : "the log";
  return html("p", { class: "card unsure" }, `Nothing was found in ${where}. That does not show that all is well.`);
}

function failureCard(owner) {
  const { iteration, message, traceback } = owner.failure;
  return html(
    "div",
    { class: "card finding failure" },
    html(
      "div",
      { class: "head" },
      html("h3", {}, `The run stopped with an error at iteration ${iteration}`),
      several && html("span", { class: "note" }, swatch(runs.indexOf(owner)), owner.name),
    ),
    html("pre", { class: "problem" }, message),
    html("details", {}, html("summary", {}, "Traceback"), html("pre", {}, traceback)),
  );
}

function whenSeen({ iterations, count, now, kind }, { checked }) {
  const shown = count > 4 ? [...iterations.slice(0, 3), "…", iterations[3]] : iterations;
  const times = count > 1 ? `${count} times, at iterations` : "at iteration";
  const gone = !now && checked === "loop" && kind !== "nonfinite" && "not found now";
  return count ? joined(`recorded ${times} ${shown.join(", ")}`, gone) : "";
}

function findingCard([finding, owner]) {
  const { kind, address, problem, numbers, source, advice, boxes, curve } = finding;
  const show = () => {
    showRun(owner);
    if (curve !== null) return showCurve(curve);
    select(owner.boxes[boxes[0]]);
    byId("canvas").scrollIntoView({ block: "nearest" });
  };
  return html(
    "div",
    { class: "card finding" },
    html(
      "div",
      { class: "head" },
      html("span", { class: "kind" }, kind),
      heading(address, (curve !== null || boxes.length > 0) && show),
      several && html("span", { class: "note" }, swatch(runs.indexOf(owner)), owner.name),
      note(whenSeen(finding, owner)),
    ),
    html(problem.includes("\n") ? "pre" : "p", { class: "problem" }, problem),
    note(joined(...numbers)),
    source && html("pre", { class: "source" }, source),
    advice && html("p", { class: "advice" }, advice),
  );
}

// The findings of all runs, each with its run. A kind that a user has made up comes last.
function worstFirst() {
  const found = runs.flatMap((each) => each.findings.map((finding) => [finding, each]));
  const rank = ([{ kind }]) => [...data.kinds, kind].indexOf(kind);
  return found.sort((a, b) => rank(a) - rank(b));
}

function listFindings() {
  const found = worstFirst();
  list("findings", found, findingCard, several ? 3 : 12);
  const checked = runs.filter((each) => each.checked);
  const failures = runs.filter((each) => each.failure).map(failureCard);
  const cards = byId("findings").querySelector(".list");
  if (!found.length) cards.replaceChildren(checked.length && !failures.length ? verdict(checked) : "");
  cards.before(...failures);
  const notes = new Map();
  for (const each of runs) {
    for (const text of each.notes) notes.set(text, [...(notes.get(text) ?? []), each.name]);
  }
  const told = [...notes].map(([text, names]) => (several ? `${names.join(", ")}: ${text}` : text));
  byId("findings").append(...told.map(note));
  byId("findings").hidden = !checked.length && !told.length;
}
