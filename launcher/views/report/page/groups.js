// The groups of sweep.group_by: the winner of each, and a line for each against one parameter.
import { metricDimension, paramDimension } from "./axes.js";
import { showTrial } from "./details.js";
import { trialMark } from "./marks.js";
import { finite, inkColour, metricOf } from "./model.js";
import { dot, nearest, plot, ring, stroke } from "./plot.js";
import { countText, missing, numberText, paramText } from "./text.js";
import { card, checkbox, legend, menu, note, onActivate, plainTable, toolbar } from "./widgets.js";

const groupColour = (group, count) =>
  count <= 10 ? d3.schemeCategory10[group] : d3.interpolateViridis((0.9 * group) / count);

// The line's corners, as [value, height]. Repeats count by their mean. Where other parameters vary
// too, it follows the best trial at each value, or in each tenth of a range.
function cornersOf(trials, index, heightOf, place) {
  const { params } = trials[0].sweep;
  const configurations = new Map();
  for (const trial of trials) {
    const key = trial.configuration ?? trial.id;
    configurations.set(key, [...(configurations.get(key) ?? []), trial]);
  }
  const isAlone = params.filter((it) => !it.groups).length === 1;
  const sign = trials[0].sweep.maximize ? -1 : 1;
  const corners = new Map();
  for (const repeats of configurations.values()) {
    const value = repeats[0].values[index];
    const key = isAlone || params[index].options ? value : Math.floor(9.999 * place(value));
    const loss = sign * d3.mean(repeats, (it) => it.score);
    if (!(corners.get(key)?.loss <= loss))
      corners.set(key, { value, loss, height: d3.mean(repeats, heightOf) });
  }
  return [...corners.values()].sort((a, b) => a.value - b.value).map((it) => [it.value, it.height]);
}

function drawGroupLines(section, sweep, filter, varied) {
  const tools = toolbar(section);
  const weightiest = d3.scan(
    varied,
    (a, b) => (sweep.params[b].importance ?? 0) - (sweep.params[a].importance ?? 0),
  );
  const across = menu(
    tools,
    "parameter",
    varied.map((i) => sweep.params[i].name),
    weightiest,
  );
  const metric = menu(tools, "metric", sweep.metrics);
  const log = checkbox(tools, "log scale");
  const colourOf = (group) => groupColour(group, sweep.groups.length);
  const isWhole = (trial) => trial.state === "completed";
  legend(section, [
    ...sweep.groups.slice(0, 30).map((it, group) => [it.label, colourOf(group)]),
    ...(sweep.scored.every(isWhole)
      ? []
      : [["not completed, and on no line", inkColour, "\u25CB"]]),
  ]);
  const heightOf = (trial) => metricOf(trial, metric());
  const winners = sweep.groups.map((it) => sweep.byId.get(it.trial)).filter(Boolean);
  const redraw = plot(
    section,
    320,
    () => [
      paramDimension(sweep.params[varied[across()]]),
      metricDimension(sweep.titles[metric()], sweep.scored.map(heightOf), {
        log: log(),
        maximize: metric() === 0 ? sweep.maximize : null,
        keep: winners.map(heightOf),
      }),
    ],
    (context, x, y) => {
      const index = varied[across()];
      const shown = filter.trials.filter(
        (it) => it.score !== null && heightOf(it) !== null && finite(it.values[index]) !== null,
      );
      const place = (value) => (x(value) - x.range()[0]) / (x.range()[1] - x.range()[0]);
      const lines = sweep.groups.map((_, group) => {
        const whole = shown.filter((it) => it.group === group && isWhole(it) && !it.infeasible);
        const corners = whole.length ? cornersOf(whole, index, heightOf, place) : [];
        stroke(
          context,
          corners.map(([value, height]) => [x(value), y(height)]),
          colourOf(group),
          0.9,
          2,
        );
        return corners.length;
      });
      section.attr("data-lines", lines.join(" "));
      const points = shown.map((it) => [x(it.values[index]), y(heightOf(it)), it]).reverse();
      for (const point of points) {
        const trial = point[2];
        (isWhole(trial) ? dot : ring)(context, point, colourOf(trial.group), 0.8, 3);
        if (winners.includes(trial)) ring(context, point, inkColour, 1, 6.5, 1.6);
      }
      return nearest(points, trialMark);
    },
  );
  tools.on("change", redraw);
  filter.listeners.push(redraw);
}

export function drawGroups(sweep, filter) {
  if (!sweep.groups.length) return;
  const section = card("groups", "The best of each group");
  const varied = d3.range(sweep.params.length).filter((i) => !sweep.params[i].groups);
  if (varied.length && sweep.scored.length) drawGroupLines(section, sweep, filter, varied);
  const listed = varied.slice(0, 8);
  const rows = sweep.groups.map(({ label, count, trial, score }) => [
    label,
    countText(count),
    trial ?? missing,
    numberText(score),
    ...listed.map((i) => paramText(sweep.params[i], sweep.byId.get(trial)?.values[i] ?? null)),
  ]);
  const heads = [
    "group",
    "trials",
    "best trial",
    sweep.repeats > 1 ? `mean ${sweep.metric}` : sweep.scoreName,
  ];
  const lines = plainTable(section, [...heads, ...listed.map((i) => sweep.params[i].name)], rows);
  onActivate(
    lines.filter((row) => sweep.byId.has(row[2])),
    (row) => showTrial(sweep.byId.get(row[2])),
  );
  note(section, "Trials are compared only within their group. A black ring marks each winner.");
}
