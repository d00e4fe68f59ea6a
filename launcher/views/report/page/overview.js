// How the sweep stands, what is winning, and which parameters matter.
function drawHeader() {
  document.title = `${sweep.name} \u2013 hpsweep`;
  const header = d3.select("main").append("header");
  header.append("h1").text(sweep.name);
  note(header, `${sweep.plan}; ${sweep.state_text}`);
  if (sweep.goal) note(header, `The goal is ${sweep.goal}.${scored.some(trial => trial.infeasible) ? " Faint dots break a constraint." : ""}`);
  const figures = [
    ...(sweep.best && sweep.metric ? [[`best ${sweep.repeats > 1 || sweep.mean ? "mean " : ""}${sweep.metric}`, numberText(sweep.best.score)]] : []),
    ...Object.entries(sweep.counts).filter(([, count]) => count > 0).map(([state, count]) => [state, count.toLocaleString("en")]),
    ["epochs", sweep.epochs_done.toLocaleString("en")],
    ["run time", timeText(sweep.launches[sweep.launches.length - 1].to)],
    ...(sweep.busy_share === null ? [] : [["slots busy", d3.format(".0%")(sweep.busy_share)]]),
  ];
  const tiles = header.append("div").attr("class", "tiles").selectAll("div").data(figures).join("div");
  tiles.append("b").text(figure => figure[1]);
  tiles.append("span").attr("class", "note").text(figure => figure[0]);
  if (trials.length < sweep.begun) note(header, `The plots show ${trials.length} of ${sweep.begun} trials: the best, and an even sample.`);
  for (const { code, message, remedy } of sweep.findings) {
    header.append("p").attr("class", "advice").text(`${code}: ${message}; ${remedy}`);
  }
  for (const { cause, trials: [first, ...others] } of sweep.failures.slice(0, 5)) {
    header.append("p").attr("class", "advice failure")
      .text(`Trial ${first}${others.length ? ` and ${others.length} like it` : ""} failed: ${cause}`);
  }
}

function drawImportance() {
  const section = card("Which parameters matter");
  const ranked = sweep.params.filter(param => "importance" in param).sort((a, b) => b.importance - a.importance);
  if (!ranked.length) {
    return note(section, sweep.copies.length ? "Under PBT they change on the way; see the schedule below."
      : "This takes ten configurations whose scores differ, and three for each parameter.");
  }
  note(section, `Each one's share of the variance in ${sweep.metric}, by a random forest.`);
  const bars = section.append("div").attr("class", "bars");
  for (const { name, importance } of ranked.slice(0, 10)) {
    bars.append("span").text(name);
    bars.append("i").style("width", `${100 * importance / ranked[0].importance}%`);
    bars.append("b").text(d3.format(".0%")(importance));
  }
  for (const { name, edge } of ranked.filter(param => param.edge)) {
    section.append("p").attr("class", "advice")
      .text(`The best trials sit at the ${edge} edge of the range of ${name}. Better values may lie beyond it.`);
  }
}

function drawOverview() {
  drawHeader();
  const { best } = sweep, section = card(best ? `Best configuration: trial ${best.trial}` : "Best configuration", !sweep.params.length);
  if (best) {
    const list = section.append("dl");
    for (const [name, value] of Object.entries(best.params)) {
      list.append("dt").text(name);
      list.append("dd").text(typeof value === "string" ? value : JSON.stringify(value));
    }
    note(section, `${best.checkpoint ? `Its weights are in ${best.checkpoint}. ` : ""}To train it again:`);
    section.append("code").text(`${sweep.replay} ${best.trial}`);
  } else {
    note(section, scored.some(trial => trial.infeasible) ? "No trial meets the constraints." : "No trial has a score yet.");
  }
  if (sweep.params.length) drawImportance();
}

function drawProgress() {
  if (trials.length < 2) return;
  const section = card("Best score against time");
  if (!scored.length) return note(section, "No trial has a score yet.");
  legend(section, [...stateKeys(scored.map(trial => trial.state)), ["best so far", bestColour, "\u2501"]]);
  const time = timeDimension(), inOrder = scored.slice().sort((a, b) => a.end - b.end);
  // Under PBT all trials end together, so the line follows their reports.
  const followsReports = "records" in sweep;
  let least = Infinity;
  const records = followsReports ? sweep.records
    : inOrder.filter(trial => tierOf(trial) === 0 && lossOf(trial) < least && (least = lossOf(trial), true)).map(trial => [trial.end, trial.score]);
  const scores = () => metricDimension(sweep.metric, [...scored.map(trial => trial.score), ...records.map(record => record[1])]);
  plot(section, 280, () => [time, scores()], (context, x, y) => {
    const steps = records.flatMap(([from, score], i) =>
      [x(from / time.size), records[i + 1] ? x(records[i + 1][0] / time.size) : x.range()[1]].map(at => [at, y(score)]));
    stroke(context, steps, bestColour, 1, 2);
    return scatter(context, inOrder, trial => [x(trial.end / time.size), y(trial.score)]);
  });
}

// The first metric against each of the others.
function drawFront() {
  if (!sweep.pareto || !sweep.pareto.length) return;
  const section = card("Pareto front", true).attr("id", "front");
  const front = sweep.pareto.map(id => trialsById.get(id)).filter(Boolean);
  legend(section, [...stateKeys(scored.map(trial => trial.state)), [`on the front (${sweep.pareto.length})`, bestColour]]);
  const grid = section.append("div").classed("multiples", sweep.goals > 2);
  sweep.other_metrics.slice(0, sweep.goals - 1).forEach((name, i) => {
    const shown = worstFirst.filter(trial => trial.score !== null && trial.other_scores[i] !== null);
    // Outliers are clipped, but never a trial on the front.
    const dimension = (title, valueOf) => {
      const clipped = metricDimension(title, shown.map(valueOf));
      clipped.scale.domain(d3.extent([...clipped.scale.domain(), ...front.map(valueOf)]));
      return clipped;
    };
    const dimensions = () => [dimension(name, trial => trial.other_scores[i]), dimension(sweep.metric, trial => trial.score)];
    plot(grid.append("div"), 280, dimensions, (context, x, y) => {
      const placeOf = trial => [x(trial.other_scores[i]), y(trial.score)], textAt = scatter(context, shown, placeOf);
      if (sweep.goals === 2) stroke(context, front.map(placeOf), bestColour, 0.6);
      for (const trial of front) dot(context, placeOf(trial), bestColour, 1, 3.6);
      return textAt;
    });
  });
}

function drawParameters() {
  if (!sweep.params.length || !scored.length) return;
  const grid = card("Score against each parameter", true).append("div").attr("class", "multiples");
  sweep.params.forEach((param, i) => {
    const shown = worstFirst.filter(trial => trial.score !== null && trial.values[i] !== null);
    // Trials with the same choice are spread out, so that they can be told apart.
    const spread = trial => param.options ? 0.4 * (trial.id * 0.618034 % 1 - 0.5) : 0;
    plot(grid.append("div"), 210, () => [paramDimension(param), scoreDimension()],
      (context, x, y) => scatter(context, shown, trial => [x(trial.values[i] + spread(trial)), y(trial.score)]));
  });
}
