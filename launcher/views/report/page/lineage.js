// Under PBT: who copied whom, and the parameters that the winner's weights were trained with.
import { paramDimension, progressDimension, wholeDimension } from "./axes.js";
import { bestColour, stateColours } from "./model.js";
import { dot, opacityFor, plot, stroke } from "./plot.js";
import { card, legend } from "./widgets.js";

export function drawLineage(sweep) {
  const { copies, stages, trials, begun } = sweep;
  if (!copies.length) return;
  const section = card("lineage", "PBT: lineage and schedule");
  const [trialColour, copyColour] = [stateColours.stopped, stateColours.completed];
  legend(section, [
    ["a trial", trialColour, "\u2501"],
    ["a copy, from its donor to the dot", copyColour],
    ["the winner's weights", bestColour, "\u2501"],
  ]);
  const dimensions = () => [
    progressDimension(
      sweep,
      d3.max(trials, (it) => it.progress),
      0,
    ),
    wholeDimension("trial", -0.3, begun - 0.7),
  ];
  plot(section, Math.min(420, 60 + 20 * begun), dimensions, (context, x, y) => {
    const line = (points, ...style) =>
      stroke(
        context,
        points.map(([progress, id]) => [x(progress), y(id)]),
        ...style,
      );
    for (const { id, progress } of trials)
      line(
        [
          [0, id],
          [progress, id],
        ],
        trialColour,
        0.7,
      );
    for (const [donor, donorProgress, trial, progress] of copies) {
      line(
        [
          [donorProgress, donor],
          [progress, trial],
        ],
        copyColour,
        0.6 * opacityFor(copies.length),
      );
      dot(context, [x(progress), y(trial)], copyColour, 0.9, 2.5);
    }
    line(
      stages.flatMap((it) => [
        [it.from, it.trial],
        [it.to, it.trial],
      ]),
      bestColour,
      1,
      2.5,
    );
  });

  const ends = [0];
  for (const stage of stages) ends.push(ends.at(-1) + stage.to - stage.from);
  const grid = section.append("div").attr("class", "multiples");
  sweep.params.forEach((param, i) => {
    if (stages.every((stage) => stage.values[i] === stages[0].values[i])) return;
    plot(
      grid,
      170,
      () => [progressDimension(sweep, ends.at(-1), 0), paramDimension(param)],
      (context, x, y) => {
        const steps = stages.flatMap(({ values }, k) =>
          values[i] === null
            ? []
            : [ends[k], ends[k + 1]].map((progress) => [x(progress), y(values[i])]),
        );
        stroke(context, steps, bestColour, 1, 2);
      },
    );
  });
}
