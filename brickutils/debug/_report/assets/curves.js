// The curves. A card has one quantity, on all data and in all runs.

const [LEFT, RIGHT, TOP, BOTTOM] = several ? [46, 396, 8, 186] : [46, 276, 8, 126];
const DASHES = ["", "5 3", "1.5 3", "8 3 1.5 3"];
// An axis spans at least this share of its values, so that what hardly moves looks flat.
const LEAST_SPAN = 0.1;

for (const each of runs) each.byName = new Map(each.curves.map((curve) => [curve.name, curve]));

// The epochs that a run had done at an iteration. After the last, it goes on at the same pace.
function epochAt({ epochs }, time) {
  const next = Math.max(epochs.findIndex(([end], i) => end >= time || i === epochs.length - 1), 1);
  const [[start, before], [end, after]] = [epochs[next - 1], epochs[next]];
  return end === start ? after : before + ((after - before) * (time - start)) / (end - start);
}

// Colours tell the runs apart and dashes the data; in a single run, colours tell the data.
function seriesOf(card) {
  return runs.flatMap((each, number) =>
    card.splits.flatMap(([name, split], i) => {
      const curve = each.byName.get(name);
      if (!curve || each.hidden) return [];
      const at = byId("by-epoch").checked ? (time) => epochAt(each, time) : (time) => time;
      const points = curve.points.map(([time, y]) => [at(time), y]);
      const [stroke, dash] = several ? [colour(number), DASHES[i % 4]] : [colour(i), ""];
      return [{ ...curve, points, split, stroke, dash, number }];
    }),
  );
}

// The ends of the vertical axis, and the values to write on it.
function verticalAxis(values) {
  if (!values.length) return { low: 0, high: 0, ticks: [] };
  let [low, high] = [-greatest(values.map((y) => -y), -Infinity), greatest(values, -Infinity)];
  // Halved, since the sum or the difference of two huge values can overflow.
  const [middle, half] = [low / 2 + high / 2, high / 2 - low / 2];
  if (half <= 1e-6 * Math.abs(middle)) {
    return { low: middle, high: middle, ticks: [middle], constant: true };
  }
  const least = (LEAST_SPAN / 2) * Math.abs(middle);
  if (half < least && Number.isFinite(Math.abs(middle) + least)) {
    [low, high] = [middle - least, middle + least];
  }
  return { low, high, ticks: [low, high] };
}

function plotOf(series, { low, high, ticks, constant }, logarithmic) {
  const scale = logarithmic ? Math.log : (y) => y / 2;
  const part = (x, from, to) => (from === to ? 0.5 : (x - from) / (to - from));
  const first = Math.min(...series.map(({ points }) => points[0][0]));
  const end = Math.max(...series.map(({ points }) => points.at(-1)[0]));
  const xOf = (time) => (LEFT + (RIGHT - LEFT) * part(time, first, end)).toFixed(1);
  const yOf = (y) => BOTTOM - (BOTTOM - TOP) * part(scale(y), scale(low), scale(high));
  const at = ([time, y]) => `${xOf(time)} ${yOf(y).toFixed(1)}h0`;
  const draw = ({ name, points, stroke, dash, number }) => {
    const finite = points.filter(([, y]) => y !== null);
    const step = (point, i) =>
      point[1] === null ? "" : `${i && points[i - 1][1] !== null ? "L" : "M"}${at(point)}`;
    const dots = finite.length > (several ? 2 : 20) ? [] : finite.map((point) => `M${at(point)}`);
    const gaps = points.filter(([, y]) => y === null).map(([t]) => `M${xOf(t)} ${TOP}V${BOTTOM}`);
    return svg(
      "g",
      { class: "series", "data-run": number, style: `stroke: ${stroke}` },
      svg("title", {}, joined(several && runs[number].name, name)),
      svg("path", { class: "gap", d: gaps.join("") }),
      svg("path", { class: "line", d: points.map(step).join(""), "stroke-dasharray": dash }),
      svg("path", { class: "dots", d: dots.join("") }),
    );
  };
  const unit = byId("by-epoch").checked ? "epoch" : "iteration";
  const time = (x) => (Number.isInteger(x) ? x.toLocaleString("en") : short(x));
  return svg(
    "svg",
    { viewBox: `0 0 ${RIGHT + 4} ${BOTTOM + 14}` },
    svg("path", { class: "axis", d: `M${LEFT} ${TOP}V${BOTTOM}H${RIGHT}` }),
    ...series.map(draw),
    ...ticks.map((y) => tick(LEFT - 4, yOf(y) + 3, "end", short(y, constant ? 4 : 3))),
    first < end && tick(LEFT, BOTTOM + 12, "start", time(first)),
    tick((LEFT + RIGHT) / 2, BOTTOM + 12, "middle", first < end ? unit : `${unit} ${time(end)}`),
    first < end && tick(RIGHT, BOTTOM + 12, "end", time(end)),
  );
}

function legendOf(card, series) {
  const key = (stroke, dash, text) => {
    const style = `stroke: ${stroke}`;
    const line = svg("path", { class: "line", d: "M1 4H19", style, "stroke-dasharray": dash });
    return html("span", { class: "key" }, svg("svg", { viewBox: "0 0 20 8" }, line), text);
  };
  const label = (name, split) => card.splits.length > 1 && (split || name);
  const keys = several
    ? card.splits.map(([name, split], i) => key("var(--faint)", DASHES[i % 4], label(name, split)))
    : series.map(({ name, split, stroke, last, best }) => {
        const peak = best && Number(last) !== Number(short(best[1], 4)) && short(best[1], 4);
        return key(stroke, "", joined(label(name, split), `last ${last}`, peak && `best ${peak}`));
      });
  return (!several || keys.length > 1) && html("p", { class: "note legend" }, ...keys);
}

function curveCard(card) {
  const series = seriesOf(card);
  const heights = series.flatMap(({ points }) => points.map(([, y]) => y));
  const axis = verticalAxis(heights.filter((y) => y !== null));
  const logarithmic = byId("logarithmic").checked && axis.low > 0 && !axis.constant;
  const names = card.splits.map(([name]) => name);
  const faults = runs.flatMap((each) =>
    each.findings
      .filter(({ curve }) => names.includes(curve) && !each.hidden)
      .map(({ kind }) => joined(`⚠ ${kind}`, several && each.name)),
  );
  const constant = axis.constant && heights.length > 1 && "constant";
  card.node = html(
    "div",
    { class: faults.length ? "card marked" : "card" },
    heading(card.name),
    legendOf(card, series),
    ...faults.slice(0, 3).map((text) => html("p", { class: "bad" }, text)),
    faults.length > 3 && html("p", { class: "bad" }, `and ${faults.length - 3} more`),
    note(joined(constant, logarithmic && "log scale", heights.includes(null) && "red: not finite")),
    series.length && plotOf(series, axis, logarithmic),
  );
  return card.node;
}

function listCurves() {
  const matching = data.cards.filter(({ splits }) => splits.some(([name]) => state.test?.(name)));
  list("curves", matching.length ? matching : data.cards, curveCard);
}

function showCurve(name) {
  const card = data.cards.find(({ splits }) => splits.some(([record]) => record === name));
  if (!card.node?.isConnected) byId("curves").querySelector(".list").prepend(curveCard(card));
  card.node.scrollIntoView({ block: "nearest" });
}
