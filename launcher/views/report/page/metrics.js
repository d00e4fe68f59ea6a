// Any metric against any other, with the Pareto front of the two.
import { metricDimension } from "./axes.js";
import { colourMenu } from "./colours.js";
import { scatter, scatterKeys } from "./marks.js";
import { finite, metricOf } from "./model.js";
import { plot, ring, stairs } from "./plot.js";
import { countText } from "./text.js";
import { atRung, card, checkbox, legend, menu, rungMenu, toolbar } from "./widgets.js";

const frontColour = "#c2307f";

// Each has a name, its value in a trial, and whether more of it is better. That is a guess unless
// the metric is one of the sweep's goals, so the reader can change it.
function quantitiesOf(sweep) {
  const metrics = sweep.metrics.map((name, i) => {
    const goal = sweep.goals.find((it) => it.metric === name);
    const maximize =
      goal?.maximize ?? /acc|auc|f1|precision|recall|iou|bleu|reward|throughput/i.test(name);
    return { name, goal, maximize, byRung: true, of: (trial, rung) => metricOf(trial, i, rung) };
  });
  const onGpus = sweep.trials.some((trial) => trial.gpu);
  return [
    ...metrics,
    {
      name: sweep.unit === "epochs" ? "seconds per epoch" : `seconds / ${sweep.unit}`,
      maximize: false,
      of: (it) => (it.progress ? it.seconds / it.progress : null),
    },
    { name: "seconds in all", maximize: false, of: (it) => it.seconds },
    ...(onGpus
      ? [{ name: "GPU memory in MiB", maximize: false, of: (it) => finite(it.gpu?.[1]) }]
      : []),
  ];
}

// The trials that no other beats by both losses, in rising order of the first.
function undominated(trials, first, second) {
  const front = [];
  for (const trial of trials.toSorted((a, b) => first(a) - first(b) || second(a) - second(b))) {
    const last = front.at(-1);
    const ties = last && first(trial) === first(last) && second(trial) === second(last);
    if (!last || ties || second(trial) < second(last)) front.push(trial);
  }
  return front;
}

export function drawMetrics(sweep, filter) {
  if (sweep.scored.length < 2) return;
  const quantities = quantitiesOf(sweep);
  const section = card("front", "One metric against another", sweep.params.length < 2);
  const [upTools, acrossTools, tools] = [toolbar(section), toolbar(section), toolbar(section)];
  const axisMenu = (row, label, first) => {
    const index = menu(
      row,
      label,
      quantities.map((it) => it.name),
      first,
    );
    const better = menu(
      row,
      "",
      ["lower is better", "higher is better"],
      Number(quantities[index()].maximize),
    );
    const log = checkbox(row, "log scale");
    const [names, directions] = row.selectAll("select").nodes();
    names.addEventListener("change", () => {
      directions.selectedIndex = Number(quantities[index()].maximize);
      directions.dispatchEvent(new Event("change"));
    });
    return () => ({ ...quantities[index()], maximize: better() === 1, log: log() });
  };
  const axisMenus = [axisMenu(acrossTools, "x", 1), axisMenu(upTools, "y", 0)];
  const rung = rungMenu(tools, sweep, sweep.goals.length > 1 ? sweep.rungs.length : null);
  const colours = colourMenu(tools, sweep);
  legend(section, []);

  let view;
  const dimensions = () => {
    const axes = axisMenus.map((chosen) => chosen());
    const [across, up] = axes.map((axis) => (trial) => axis.of(trial, rung()));
    const shown = filter.trials.filter(
      (it) => it.score !== null && across(it) !== null && up(it) !== null,
    );
    const losses = [across, up].map(
      (of, i) => (trial) => (axes[i].maximize ? -of(trial) : of(trial)),
    );
    const ofGoals =
      rung() === null &&
      axes[0].name !== axes[1].name &&
      axes.every((it) => it.goal?.maximize === it.maximize);
    const front = ofGoals
      ? shown.filter((it) => it.front).sort((a, b) => losses[0](a) - losses[0](b))
      : undominated(
          shown.filter((it) => !it.infeasible),
          ...losses,
        );
    view = { across, up, shown, front, joined: !ofGoals || sweep.goals.length === 2 };
    const name = ofGoals
      ? `the sweep's Pareto front (${countText(sweep.front_size)})`
      : `Pareto front of these two (${countText(front.length)})`;
    legend(section, [...scatterKeys(shown, colours()), [name, frontColour, "\u25EF"]]);
    section.attr("data-shown", shown.length);
    return [across, up].map((of, i) =>
      metricDimension(atRung(sweep, axes[i].name, axes[i].byRung ? rung() : null), shown.map(of), {
        ...axes[i],
        keep: front.map(of),
      }),
    );
  };
  const redraw = plot(section, 270, dimensions, (context, x, y) => {
    const placeOf = (trial) => [x(view.across(trial)), y(view.up(trial))];
    const markAt = scatter(context, view.shown, placeOf, colours());
    const places = view.front.map(placeOf);
    if (view.joined && places.length)
      stairs(context, places, places.at(-1)[0], frontColour, 0.6, 1.2);
    for (const place of places)
      ring(context, place, frontColour, 1, places.length > 100 ? 3 : 6, 1.5);
    return markAt;
  });
  section.on("change", redraw);
  filter.listeners.push(redraw);
}
