// Several sweeps side by side.
import {
  metricDimension,
  optionDimension,
  progressDimension,
  timeDimension,
  wholeDimension,
} from "./axes.js";
import { jitter, trialMark } from "./marks.js";
import { finite, sweeps } from "./model.js";
import { curveOf, dot, nearest, opacityFor, plot, stairs, stroke } from "./plot.js";
import {
  countOf,
  countText,
  missing,
  percentText,
  progressText,
  spreadText,
  timeText,
} from "./text.js";
import { card, checkbox, legend, menu, note, onActivate, plainTable, toolbar } from "./widgets.js";

const sweepColours = [
  ...d3.schemeCategory10,
  ...d3.schemeCategory10.map((it) => d3.rgb(it).darker(1.5).hex()),
];
const sweepColour = (sweep) => sweepColours[sweeps.indexOf(sweep)];

// Its name, or if another sweep has that too, the shortest end of its path that is its own.
export function sweepLabel(sweep) {
  const isOwn = (nameOf) => sweeps.every((it) => it === sweep || nameOf(it) !== nameOf(sweep));
  if (isOwn((it) => it.name)) return sweep.name;
  for (let parts = 1; ; ++parts) {
    const pathEnd = (it) => it.directory.split("/").slice(-parts).join("/");
    if (isOwn(pathEnd) || pathEnd(sweep) === sweep.directory) return pathEnd(sweep);
  }
}

const sweepKey = (sweep) => [sweepLabel(sweep), sweepColour(sweep), "\u2501"];

function drawStandings(open) {
  const heads = [
    "sweep",
    "metric",
    "best",
    "best trial",
    "trials",
    "failed",
    "trained",
    "run time",
    "slots busy",
    "state",
  ];
  const rows = sweeps.map((sweep) => [
    sweepLabel(sweep),
    sweep.metric ? `${sweep.scoreName} (${sweep.maximize ? "max" : "min"})` : missing,
    sweep.best ? spreadText(sweep.best.score, sweep.best.deviation) : missing,
    sweep.best?.trial ?? missing,
    countText(sweep.begun),
    countText(sweep.counts.failed),
    progressText(sweep, sweep.trained),
    timeText(sweep.activity.end),
    sweep.busy_share === null ? missing : percentText(sweep.busy_share),
    sweep.state,
  ]);
  const lines = plainTable(card("standings", "Results"), heads, rows);
  lines.select("td").style("color", (_, i) => sweepColours[i]);
  onActivate(lines, (_, i) => open(i));
}

function drawRace(group, keys) {
  const { scoreName, maximize } = group[0];
  const section = card(null, `The best ${scoreName} so far`).classed("race", true);
  const tools = toolbar(section);
  // In the order of a step of `progress`.
  const totals = (sweep) => [sweep.activity.end, sweep.begun, sweep.trial_seconds];
  const measure = menu(tools, "against", [
    "run time",
    "trials",
    "training time, summed over trials",
  ]);
  const log = checkbox(tools, "log scale");
  legend(section, keys);
  const dimensions = () => {
    const end = d3.max(group, (sweep) => totals(sweep)[measure()]);
    return [
      [timeDimension(end), wholeDimension("trials", 0, end), timeDimension(end, "training time")][
        measure()
      ],
      metricDimension(
        scoreName,
        group.flatMap((it) => it.progress.map((step) => step[3])),
        {
          log: log(),
          maximize,
          keep: group.map((it) => it.progress.at(-1)?.[3]),
        },
      ),
    ];
  };
  const redraw = plot(section, 280, dimensions, (context, x, y) => {
    for (const sweep of group) {
      const points = sweep.progress.map((step) => [x(step[measure()]), y(step[3])]);
      stairs(context, points, x(totals(sweep)[measure()]), sweepColour(sweep));
      if (points.length) dot(context, points.at(-1), sweepColour(sweep), 1, 4);
    }
  });
  tools.on("change", redraw);
}

function drawScoreStrips(group, wide) {
  const { scoreName, maximize } = group[0];
  const trials = group.flatMap((sweep) =>
    sweep.scored.filter((trial) => trial.state === "completed"),
  );
  const section = card(null, "Scores of the completed trials", wide);
  const dimensions = () => [
    optionDimension("", group.map(sweepLabel)),
    metricDimension(
      scoreName,
      trials.map((trial) => trial.score),
      { maximize },
    ),
  ];
  plot(section, 280, dimensions, (context, x, y) => {
    const points = trials.map((it) => [
      x(group.indexOf(it.sweep) + 0.5 * jitter(it.id)),
      y(it.score),
      it,
    ]);
    for (const point of points)
      dot(context, point, sweepColour(point[2].sweep), opacityFor(point[2].sweep.scored.length));
    return nearest(points, trialMark);
  });
}

function drawWinnersCurves(winners) {
  const section = card(null, "Learning curves of the best trials", false);
  const names = [...new Set(winners.flatMap((trial) => trial.sweep.curveNames))];
  const tools = toolbar(section);
  const chosen = menu(tools, "metric", names);
  legend(
    section,
    winners.map((it) => sweepKey(it.sweep)),
  );
  const { sweep } = winners.find((it) => it.sweep.measured) ?? winners[0];
  const indexIn = (trial) => trial.sweep.curveNames.indexOf(names[chosen()]);
  const shown = () => winners.filter((trial) => indexIn(trial) >= 0);
  const dimensions = () => [
    progressDimension(
      sweep,
      d3.max(winners, (trial) => trial.progress),
    ),
    metricDimension(
      names[chosen()] === sweep.metric ? sweep.titles[0] : names[chosen()],
      shown().flatMap((trial) => trial.curves[indexIn(trial)].map(finite)),
    ),
  ];
  const redraw = plot(section, 220, dimensions, (context, x, y) => {
    const curves = shown().map((trial) => curveOf(trial, indexIn(trial), x, y));
    for (const points of curves.filter((it) => it.length)) {
      stroke(context, points, sweepColour(points[0][2].sweep), 1, 2);
      dot(context, points.at(-1), sweepColour(points[0][2].sweep));
    }
    return nearest(curves.flat(), trialMark);
  });
  tools.on("change", redraw);
}

// `entriesOf` gives a sweep's [name, text] pairs. Returns a row for each name.
function sideBySide(entriesOf) {
  const maps = sweeps.map((sweep) => new Map(entriesOf(sweep)));
  const names = new Set(maps.flatMap((map) => [...map.keys()]));
  return [...names].map((name) => [name, ...maps.map((map) => map.get(name) ?? missing)]);
}

export function drawComparison(open) {
  const header = d3.select("main").append("header");
  header.append("h1").text(`${countOf(sweeps.length, "sweep")} compared`);
  note(header, "Choose a sweep above, or click its row, for its whole report.");
  drawStandings(open);

  // Only sweeps with the same goal share a plot.
  const goalOf = (sweep) => `${sweep.maximize} ${sweep.scoreName}`;
  const scored = sweeps.filter((sweep) => sweep.scored.length);
  for (const goal of new Set(scored.map(goalOf))) {
    const group = scored.filter((sweep) => goalOf(sweep) === goal);
    const keys = group.map(sweepKey);
    const winners = group.map((sweep) => sweep.winner).filter(Boolean);
    const withCurves = winners.some((trial) => trial.at.length > 1);
    drawRace(group, keys);
    drawScoreStrips(group, !withCurves);
    // Curves share a plot only if their progress has the same unit.
    for (const unit of new Set(withCurves ? winners.map((it) => it.sweep.unit) : []))
      drawWinnersCurves(winners.filter((it) => it.sweep.unit === unit));
  }

  const labels = sweeps.map(sweepLabel);
  const params = sideBySide(
    (sweep) => sweep.best?.params.map(({ name, text }) => [name, text]) ?? [],
  );
  if (params.length)
    plainTable(card("winners", "Best parameters"), ["parameter", ...labels], params);
  const differences = sideBySide((sweep) => sweep.settings).filter(
    (row) => new Set(row.slice(1)).size > 1,
  );
  const section = card("differences", "How the configs differ");
  if (differences.length) plainTable(section, ["key", ...labels], differences);
  else note(section, "They have the same parameters, searcher, scheduler and seed.");
}
