// Under sweep.repeats: each configuration's mean and deviation.
import { metricDimension, optionDimension } from "./axes.js";
import { showTrial } from "./details.js";
import { errorBar, jitter, scatter } from "./marks.js";
import { bestColour, finite, inkColour } from "./model.js";
import { plot } from "./plot.js";
import { numberText, paramText } from "./text.js";
import { card, note, onActivate, plainTable } from "./widgets.js";

export function drawRepeats(sweep) {
  const rank = (it) => it.rank ?? Number.MAX_SAFE_INTEGER;
  const ranked = sweep.configurations
    .filter((it) => finite(it.mean) !== null)
    .sort(
      (a, b) =>
        rank(a) - rank(b) ||
        a.lost - b.lost ||
        (sweep.maximize ? b.mean - a.mean : a.mean - b.mean),
    );
  if (!ranked.length) return;
  const drawn = ranked.slice(0, 30);
  const section = card("repeats", "Configurations and their repeats");
  note(
    section,
    `A dot is one repeat. A bar is a configuration's mean, with one standard deviation to each side.${drawn.length < ranked.length ? " The plot has the best 30." : ""}`,
  );
  const anyLost = ranked.some((it) => it.lost > 0);
  if (anyLost)
    note(
      section,
      "A repeat without a score is lost. Its configuration ranks behind those that have lost fewer.",
    );
  const places = new Map(drawn.map((it, place) => [it.id, place]));
  const trials = sweep.scored.filter((trial) => places.has(trial.configuration));
  const ends = drawn.flatMap((it) =>
    [-1, 1].map((side) => it.mean + side * (finite(it.deviation) ?? 0)),
  );
  const dimensions = () => [
    optionDimension(
      "configuration, the best first",
      drawn.map((it) => String(it.id)),
    ),
    metricDimension(sweep.scoreName, [...trials.map((it) => it.score), ...ends], {
      maximize: sweep.maximize,
    }),
  ];
  plot(section, 240, dimensions, (context, x, y) => {
    const markAt = scatter(context, trials, (it) => [
      x(places.get(it.configuration)) + 14 * jitter(it.id),
      y(it.score),
    ]);
    drawn.forEach((it, place) => {
      errorBar(
        context,
        x(place),
        y,
        it,
        it.id === sweep.winner?.configuration ? bestColour : inkColour,
      );
    });
    return markAt;
  });

  const listed = ranked.slice(0, 200);
  const rows = listed.map(({ id, count, lost, mean, deviation, trial }) => [
    id,
    count,
    ...(anyLost ? [lost] : []),
    numberText(mean),
    numberText(deviation),
    ...sweep.params.map((param, i) => paramText(param, sweep.byId.get(trial).values[i])),
  ]);
  const heads = [
    "configuration",
    "count",
    ...(anyLost ? ["lost"] : []),
    "mean",
    "std",
    ...sweep.params.map((param) => param.name),
  ];
  onActivate(plainTable(section, heads, rows), (_, i) =>
    showTrial(sweep.byId.get(listed[i].trial)),
  );
}
