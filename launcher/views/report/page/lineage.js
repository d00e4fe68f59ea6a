// Under PBT: who copied whom, and the parameters that the winner's weights were trained with.
import { epochDimension, paramDimension, wholeDimension } from "./axes.js";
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
    epochDimension(
      0,
      d3.max(trials, (it) => it.epochs),
    ),
    wholeDimension("trial", -0.3, begun - 0.7),
  ];
  plot(section, Math.min(420, 60 + 20 * begun), dimensions, (context, x, y) => {
    const line = (points, ...style) =>
      stroke(
        context,
        points.map(([epoch, id]) => [x(epoch), y(id)]),
        ...style,
      );
    for (const { id, epochs } of trials)
      line(
        [
          [0, id],
          [epochs, id],
        ],
        trialColour,
        0.7,
      );
    for (const [donor, donorEpoch, trial, epoch] of copies) {
      line(
        [
          [donorEpoch, donor],
          [epoch, trial],
        ],
        copyColour,
        0.6 * opacityFor(copies.length),
      );
      dot(context, [x(epoch), y(trial)], copyColour, 0.9, 2.5);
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
      () => [epochDimension(0, ends.at(-1)), paramDimension(param)],
      (context, x, y) => {
        const steps = stages.flatMap(({ values }, k) =>
          values[i] === null ? [] : [ends[k], ends[k + 1]].map((epoch) => [x(epoch), y(values[i])]),
        );
        stroke(context, steps, bestColour, 1, 2);
      },
    );
  });
}
