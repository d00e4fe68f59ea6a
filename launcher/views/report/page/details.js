// All that is known of one trial, in a dialog.
import { metricDimension, progressDimension } from "./axes.js";
import { bestColour, finite, replayCommand, stateColours } from "./model.js";
import { curveOf, dot, plot, stroke } from "./plot.js";
import { numberText, paramText, progressText, rounded, timeText } from "./text.js";
import { button, copyable, legend, note, pairs } from "./widgets.js";

function drawTrialCurves(parent, trial) {
  const { winner, curveNames, titles } = trial.sweep;
  const lines = winner && winner !== trial ? [winner, trial] : [trial];
  const colourOf = (it) => (it === winner ? bestColour : stateColours[it.state]);
  parent.append("h3").text("Learning curves");
  if (lines.length > 1) {
    const name = (it) => (it === trial ? "this trial" : `the best, trial ${it.id}`);
    legend(parent, lines.map((it) => [name(it), colourOf(it), "\u2501"]).reverse());
  }
  const grid = parent.append("div").attr("class", "multiples");
  curveNames.forEach((_, metric) => {
    if (trial.curves[metric].every((value) => finite(value) === null)) return;
    const dimensions = () => [
      progressDimension(
        trial.sweep,
        d3.max(lines, (it) => it.progress),
      ),
      metricDimension(
        titles[metric],
        lines.flatMap((it) => it.curves[metric].map(finite)),
        {
          keep: trial.curves[metric].map(finite),
        },
      ),
    ];
    plot(grid, 150, dimensions, (context, x, y) => {
      for (const it of lines) {
        const points = curveOf(it, metric, x, y);
        stroke(context, points, colourOf(it), 1, it === trial ? 2 : 1);
        if (it === trial && points.length <= 30)
          for (const at of points) dot(context, at, colourOf(it), 1, 2.5);
      }
    });
  });
}

function factsOf(trial) {
  const [gpuPercent, gpuMemory] = trial.gpu ?? [null, null];
  return [
    ["place", "rank" in trial ? trial.rank + 1 : null],
    ["held back", trial.held_back ? "others were ahead at equal progress" : null],
    ["score", trial.origin],
    ["configuration", trial.configuration],
    ["constraints", trial.sweep.constrained ? (trial.infeasible ? "not met" : "met") : null],
    ["Pareto front", trial.front ? "on it" : null],
    ["time", timeText(trial.seconds)],
    ["GPU busy", gpuPercent === null ? null : `${rounded(gpuPercent)}%`],
    ["GPU memory", gpuMemory === null ? null : `${rounded(gpuMemory)} MiB`],
    ["code version", trial.code],
    ["checkpoint", trial.checkpoint],
  ];
}

export function showTrial(trial) {
  const { sweep } = trial;
  const dialog = d3.select("dialog").datum(trial).text("");
  dialog.on("click", () => d3.event.target === dialog.node() && dialog.node().close());
  const body = dialog.append("div");
  const head = body.append("div").attr("class", "heading");
  head
    .append("h2")
    .text(`Trial ${trial.id}: ${trial.state} after ${progressText(sweep, trial.progress)}`);
  button(head, "Close", () => dialog.node().close());
  if (trial.error) body.append("p").attr("class", "alert failure").text(trial.error);

  const columns = body.append("div").attr("class", "multiples lists");
  const list = (title, entries) => {
    const known = entries.filter(([, value]) => value !== null && value !== undefined);
    if (!known.length) return;
    const column = columns.append("div");
    column.append("h3").text(title);
    pairs(column, known);
  };
  const unlessNull = (value, text) => (value === null ? null : text(value));
  list(
    "Parameters",
    sweep.params.map((it, i) => [
      it.name,
      unlessNull(trial.values[i], (value) => paramText(it, value)),
    ]),
  );
  list(
    "Metrics",
    sweep.metrics.map((name, i) => [name, unlessNull(trial.metrics[i], numberText)]),
  );
  list(
    "Notes",
    sweep.notes.map((name, i) => [name, unlessNull(trial.notes[i], numberText)]),
  );
  list("Run", factsOf(trial));
  if (trial.at.length > 1 || (trial.at.length && sweep.winner?.at.length > 1))
    drawTrialCurves(body, trial);

  const logFile = `${sweep.directory}/logs/${trial.id}.log`;
  body.append("h3").text("The end of its log");
  const log = trial.log ? body.append("pre").text(trial.log).node() : null;
  note(
    body,
    trial.log === ""
      ? "Its log is empty."
      : `${log ? "The whole log is" : "This page has no room for it; see"} ${logFile}`,
  );
  body.append("h3").text("To train it again");
  copyable(body, replayCommand(trial));
  if (!dialog.node().open) dialog.node().showModal();
  log?.scrollTo(0, log.scrollHeight);
}

// For a dialog that is open while `sweeps` get new data. An ended trial is left for its reader.
export function updateDetails(sweeps) {
  const dialog = d3.select("dialog");
  const shown = dialog.node().open && dialog.datum();
  if (!shown || !["running", "paused"].includes(shown.state)) return;
  const trial = sweeps.find((it) => it.directory === shown.sweep.directory)?.byId.get(shown.id);
  const { scrollTop } = dialog.node();
  if (trial) showTrial(trial);
  dialog.node().scrollTop = scrollTop;
}
