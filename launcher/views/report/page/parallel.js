// Parallel coordinates. Dragging along an axis filters the trials of the whole page.
import { drawAxis, metricDimension, paramDimension, spaced, ticksOf, writeTitle } from "./axes.js";
import { colourMenu } from "./colours.js";
import { trialMark } from "./marks.js";
import { bestColour, finite, metricOf, stateColours } from "./model.js";
import { qualityColour } from "./parameters.js";
import { followPointer, opacityFor, stroke, surface } from "./plot.js";
import { remembered } from "./view.js";
import { card, legend, note, toolbar } from "./widgets.js";

function parallelAxes(sweep) {
  const axes = sweep.params.map((param, i) => ({
    ...paramDimension(param),
    of: (trial) => finite(trial.values[i]),
  }));
  sweep.goals.forEach(({ metric, maximize }) => {
    const of = (trial) => metricOf(trial, sweep.metrics.indexOf(metric));
    if (sweep.scored.length)
      axes.push({ ...metricDimension(metric, sweep.trials.map(of), { maximize }), of });
  });
  return axes;
}

export function drawParallel(sweep, filter) {
  const axes = parallelAxes(sweep);
  if (axes.length < 2 || sweep.trials.length < 2) return;
  const section = card("parallel", "Parallel coordinates");
  note(
    section,
    "Drag along an axis to filter the plots and the table, and click the axis to clear its filter.",
  );
  const tools = toolbar(section);
  const colours = colourMenu(tools, sweep, "score");
  const scoreKeys = [
    ["better", qualityColour(1), "\u2501"],
    ["worse", qualityColour(0.25), "\u2501"],
  ];
  const writeKeys = () => legend(section, colours()?.keys ?? scoreKeys);
  writeKeys();
  const height = 280;
  const [top, bottom, absent] = [10, height - 36, height - 12];
  for (const axis of axes) {
    axis.scale.range([bottom, top]);
    axis.ticks = spaced(ticksOf(axis, 6), axis.scale, () => 15);
    // A band is remembered by its values, since new trials may stretch the axis.
    axis.choice = remembered(section, `axis ${axis.title}`);
    axis.unclamped = axis.scale.copy().clamp(false);
    axis.band = axis.choice.values?.map((it) =>
      Math.max(top - 6, Math.min(height - 4, axis.unclamped(it))),
    );
  }
  // Each axis is in the middle of a column that is wide enough for its labels.
  const widths = axes.map((axis) =>
    Math.max(96, 2 * ((d3.max(axis.ticks, (tick) => tick.width) ?? 0) + 12)),
  );
  const total = d3.sum(widths);
  const frame = section
    .append("div")
    .attr("class", "sideways")
    .append("div")
    .style("min-width", `${total}px`);
  const titles = frame.append("div").attr("class", "columns");
  axes.forEach((axis, i) => {
    writeTitle(titles.append("div").attr("class", "title").style("flex", widths[i]), axis);
  });
  const place = (axis, trial) => (axis.of(trial) === null ? absent : axis.scale(axis.of(trial)));
  const inBands = (trial) =>
    axes.every(
      (it) => !it.band || (place(it, trial) >= it.band[0] && place(it, trial) <= it.band[1]),
    );
  const scoreColour = (trial) =>
    trial.score === null
      ? stateColours[trial.state]
      : qualityColour(1 - (0.75 * trial.place) / sweep.scored.length);

  let paint = () => {};
  filter.listeners.push(() => paint());
  tools.on("change", () => paint()).on("change.keys", writeKeys);
  if (axes.some((it) => it.band)) filter.set("bands", inBands);
  surface(frame, tools.append("div").attr("class", "buttons"), height, (context, svg, width) => {
    const lefts = widths.map((own, i) => ((d3.sum(widths.slice(0, i)) + own / 2) * width) / total);
    const line = (trial) => axes.map((axis, i) => [lefts[i], place(axis, trial)]);
    // More lines than this only cover each other.
    const drawn = () =>
      filter.trials.filter((_, i) => i % Math.ceil(filter.trials.length / 2000) === 0);
    paint = () => {
      context.clearRect(0, 0, width, height);
      const trials = drawn().reverse();
      const colourOf = colours()?.of ?? scoreColour;
      for (const trial of trials)
        stroke(context, line(trial), colourOf(trial), opacityFor(trials.length), 1);
      if (filter.trials.includes(sweep.winner))
        stroke(context, line(sweep.winner), bestColour, 1, 2.5);
    };
    axes.forEach((axis, i) => {
      const group = svg.append("g").attr("transform", `translate(${lefts[i]},0)`);
      drawAxis(group.append("g"), d3.axisLeft(axis.scale), axis.ticks);
      if (sweep.trials.some((trial) => axis.of(trial) === null)) {
        group
          .append("text")
          .attr("text-anchor", "end")
          .attr("x", -9)
          .attr("y", absent + 4)
          .text("none");
      }
      const brush = d3.brushY().extent([
        [-12, top - 6],
        [12, height - 4],
      ]);
      group.append("g").attr("class", "brush").call(brush).call(brush.move, axis.band);
      // Many trials are too slow to draw at every move of the mouse.
      brush.on(sweep.trials.length * axes.length > 3000 ? "end" : "brush end", () => {
        axis.band = d3.event.selection;
        axis.choice.values = axis.band?.map(axis.unclamped.invert);
        filter.set("bands", inBands);
      });
    });
    followPointer(svg, (x, y) => {
      const next = d3.bisect(lefts, x);
      if (next === 0 || next === axes.length || lefts.some((left) => Math.abs(left - x) <= 12))
        return undefined;
      const part = (x - lefts[next - 1]) / (lefts[next] - lefts[next - 1]);
      const passesNear = (it) =>
        Math.abs((1 - part) * place(axes[next - 1], it) + part * place(axes[next], it) - y) < 3;
      const found = drawn().find(passesNear);
      return found && trialMark(found);
    });
    paint();
  });
}
