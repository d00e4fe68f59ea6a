// Scores as the sweep went on, and each trial's metrics as it trained.
import { metricDimension, progressDimension, timeDimension } from "./axes.js";
import { colourMenu } from "./colours.js";
import { scatter, scatterKeys, trialMark } from "./marks.js";
import { bestColour, finite, metricOf, stateColours } from "./model.js";
import { cross, curveOf, dot, nearest, opacityFor, plot, stairs, stroke } from "./plot.js";
import {
  card,
  checkbox,
  legend,
  menu,
  rungMenu,
  scoreTitle,
  stateKeys,
  toolbar,
} from "./widgets.js";

const hasCurves = (sweep) =>
  sweep.curveNames.length > 0 && sweep.trials.some((it) => it.at.length > 1);
const hasProgress = (sweep) => sweep.trials.length > 1 && sweep.scored.length > 0;

// The [time, value] of each trial that beat, at that rung, all those that had ended before it.
function recordsAt(sweep, rung) {
  if (rung === null) return sweep.progress.map((step) => [step[0], step[3]]);
  const records = [];
  for (const trial of sweep.scored.toSorted((a, b) => a.end - b.end)) {
    const [value, best] = [metricOf(trial, 0, rung), records.at(-1)?.[1]];
    if (value === null || trial.infeasible) continue;
    if (best === undefined || (sweep.maximize ? value > best : value < best))
      records.push([trial.end, value]);
  }
  return records;
}

export function drawProgress(sweep, filter) {
  if (!hasProgress(sweep)) return;
  const section = card("progress", "Scores over time", !hasCurves(sweep));
  const tools = toolbar(section);
  const rung = rungMenu(tools, sweep, Math.max(0, sweep.rungs.length - 1));
  const colours = colourMenu(tools, sweep);
  const log = checkbox(tools, "log scale");
  const line = [sweep.repeats > 1 ? "best mean so far" : "best so far", bestColour, "\u2501"];
  const writeKeys = () => legend(section, [...scatterKeys(sweep.scored, colours()), line]);
  writeKeys();
  const scoreOf = (trial) => metricOf(trial, 0, rung());
  const dimensions = () => [
    timeDimension(sweep.activity.end),
    metricDimension(
      scoreTitle(sweep, rung()),
      [...sweep.scored.map(scoreOf), ...recordsAt(sweep, rung()).map((record) => record[1])],
      { log: log(), maximize: sweep.maximize },
    ),
  ];
  const redraw = plot(section, 250, dimensions, (context, x, y) => {
    const shown = filter.trials.filter((trial) => trial.score !== null && scoreOf(trial) !== null);
    const markAt = scatter(context, shown, (it) => [x(it.end), y(scoreOf(it))], colours());
    const corners = recordsAt(sweep, rung()).map(([time, value]) => [x(time), y(value)]);
    stairs(context, corners, x.range()[1], bestColour);
    return markAt;
  });
  tools.on("change", redraw).on("change.keys", writeKeys);
  filter.listeners.push(redraw);
}

export function drawCurves(sweep, filter) {
  if (!hasCurves(sweep)) return;
  const section = card("curves", "Learning curves", !hasProgress(sweep));
  const tools = toolbar(section);
  const metric = menu(tools, "metric", sweep.curveNames);
  const limits = [Infinity, ...[5, 20, 100].filter((count) => count < sweep.trials.length)];
  const limit = menu(
    tools,
    "trials",
    limits.map((count, i) => (i ? `best ${count}` : "all")),
  );
  const colours = colourMenu(tools, sweep);
  const log = checkbox(tools, "log scale");
  const endsEarly = (state) => state === "stopped" || state === "failed";
  const usualKeys = stateKeys(sweep.trials.map((it) => it.state)).map(([state, colour]) => [
    state,
    colour,
    endsEarly(state) ? "\u2715" : "\u2501",
  ]);
  const bestKey = sweep.winner ? [["best", bestColour, "\u2501"]] : [];
  const writeKeys = () => legend(section, [...(colours()?.keys ?? usualKeys), ...bestKey]);
  writeKeys();

  const shown = () => filter.trials.slice(0, limits[limit()]);
  const dimensions = () => [
    progressDimension(
      sweep,
      d3.max(sweep.trials, (trial) => trial.progress),
    ),
    metricDimension(
      sweep.titles[metric()],
      shown().flatMap((it) => it.curves[metric()].map(finite)),
      {
        log: log(),
        maximize:
          sweep.goals.find((goal) => goal.metric === sweep.curveNames[metric()])?.maximize ?? null,
      },
    ),
  ];
  const redraw = plot(section, 250, dimensions, (context, x, y) => {
    const trials = shown();
    const draw = (trial, colour, opacity, width) => {
      const points = curveOf(trial, metric(), x, y);
      stroke(context, points, colour, opacity, width);
      if (points.length && endsEarly(trial.state))
        cross(context, points.at(-1), d3.rgb(colour).darker(), opacity);
      else if (points.length === 1) dot(context, points[0], colour, opacity);
      return points;
    };
    const colourOf = colours()?.of ?? ((trial) => stateColours[trial.state]);
    const points = trials
      .toReversed()
      .flatMap((it) => draw(it, colourOf(it), opacityFor(trials.length), 1));
    if (trials.includes(sweep.winner)) draw(sweep.winner, bestColour, 1, 2.5);
    section.attr("data-shown", trials.length);
    return nearest(points, trialMark);
  });
  tools.on("change", redraw).on("change.keys", writeKeys);
  filter.listeners.push(redraw);
}
