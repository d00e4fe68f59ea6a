// Learning curves, parallel coordinates and the table of trials. Brushing an axis filters them all.
const selection = { trials: worstFirst, listeners: [] };

function drawCurves() {
  const section = card("Learning curves", trials.length < 2).attr("id", "curves");
  if (!sweep.metrics.length) return note(section, "No trial has reported yet.");
  const tools = section.insert("span", "h2").attr("class", "tools");
  const menu = tools.append("select").attr("aria-label", "metric");
  menu.selectAll("option").data(sweep.metrics).join("option").text(name => name);
  const label = tools.append("label"), log = label.append("input").attr("type", "checkbox");
  label.append("span").text("log");
  const keys = stateKeys(trials.map(trial => trial.state), "\u2501");
  legend(section, [...keys.map(key => key[0] === "stopped" ? ["stopped early", key[1], "\u2715"] : key), ["best", bestColour, "\u2501"]]);

  const metric = () => menu.property("selectedIndex");
  const dimensions = () => [
    epochDimension(1, d3.max(trials, trial => trial.epochs)),
    metricDimension(sweep.metrics[metric()], trials.flatMap(trial => trial.curves[metric()]), log.property("checked")),
  ];
  const redraw = plot(section, 280, dimensions, (context, x, y) => {
    const marks = [], index = metric(), opacity = opacityFor(selection.trials.length);
    const draw = (trial, colour, alpha, width) => {
      const points = trial.at.flatMap((epoch, i) => trial.curves[index][i] === null ? [] : [[x(epoch), y(trial.curves[index][i]), trial]]);
      if (!points.length) return;
      stroke(context, points, colour, alpha, width);
      const [endX, endY] = points[points.length - 1];
      if (trial.state === "stopped" || trial.state === "failed") {
        for (const slant of [3, -3]) stroke(context, [[endX - 3, endY - slant], [endX + 3, endY + slant]], d3.rgb(colour).darker(), alpha);
      } else if (points.length === 1) {
        dot(context, points[0], colour, alpha);
      }
      marks.push(...points);
    };
    for (const trial of selection.trials) draw(trial, stateColours[trial.state], opacity, 1);
    if (selection.trials.includes(bestTrial)) draw(bestTrial, bestColour, 1, 2.5);
    section.attr("data-shown", selection.trials.length);
    return nearestTrial(marks);
  });
  menu.on("change", redraw);
  log.on("change", redraw);
  selection.listeners.push(redraw);
}

function drawParallel() {
  const section = card("Parallel coordinates", true).classed("parallel", true);
  note(section, "Drag along an axis to filter the curves and the table; click it to clear. Darker lines score better.");
  const axes = sweep.params.map((param, i) => ({ ...paramDimension(param), of: trial => trial.values[i] }));
  axes.push({ ...scoreDimension(), of: trial => trial.score });
  sweep.other_metrics.forEach((name, i) => {
    axes.push({ ...metricDimension(name, trials.map(trial => trial.other_scores[i])), of: trial => trial.other_scores[i] });
  });
  const shades = new Map(scored.map((trial, rank) => [trial, d3.interpolateViridis(0.1 + 0.85 * rank / scored.length)]));
  const height = 300, top = 28, bottom = height - 36, absent = height - 12;
  const place = (axis, trial) => axis.of(trial) === null ? absent : axis.scale(axis.of(trial));

  surface(section, height, (context, svg, width) => {
    const across = d3.scalePoint().domain(d3.range(axes.length)).range([70, width - 80]);
    const paint = () => {
      context.clearRect(0, 0, width, height);
      const line = trial => axes.map((axis, i) => [across(i), place(axis, trial)]), opacity = opacityFor(selection.trials.length);
      for (const trial of selection.trials) stroke(context, line(trial), shades.get(trial) || stateColours[trial.state], opacity, 1);
      if (selection.trials.includes(bestTrial)) stroke(context, line(bestTrial), bestColour, 1, 2.5);
    };
    axes.forEach((axis, i) => {
      axis.scale.range([bottom, top]);
      const group = svg.append("g").attr("transform", `translate(${across(i)},0)`);
      group.append("g").call(ticked(d3.axisLeft(axis.scale).tickSizeOuter(0), axis, 6));
      group.append("text").attr("class", "title").attr("text-anchor", "middle").attr("y", 14)
        .text(shortened(axis.title, Math.max(5, Math.min(24, across.step() / 7))));
      if (trials.some(trial => axis.of(trial) === null)) group.append("text").attr("text-anchor", "end").attr("x", -9).attr("y", absent + 4).text("none");
      const brush = d3.brushY().extent([[-12, top - 6], [12, height - 4]]);
      group.append("g").attr("class", "brush").call(brush).call(brush.move, axis.band);
      // Thousands of lines are too many to draw at every move of the mouse.
      brush.on(trials.length > 2000 ? "end" : "brush end", () => {
        axis.band = d3.event.selection;
        selection.trials = worstFirst.filter(trial => axes.every(it => !it.band || (place(it, trial) >= it.band[0] && place(it, trial) <= it.band[1])));
        paint();
        for (const listener of selection.listeners) listener();
      });
    });
    paint();
  });
}

function drawTable() {
  const section = card("Trials", true), count = note(section, "").attr("id", "count"), mostRows = 200;
  const column = (title, key, text = trial => numberText(key(trial))) => ({ title, key, text });
  const score = column(sweep.metric, trial => trial.score);
  const columns = [
    column("trial", trial => trial.id),
    column("state", trial => trial.state, trial => trial.state),
    column("epochs", trial => trial.epochs),
    ...(sweep.metric ? [score] : []),
    ...sweep.other_metrics.map((name, i) => column(name, trial => trial.other_scores[i])),
    ...(trials.some(trial => trial.infeasible) ? [column("feasible", trial => Number(trial.infeasible), trial => trial.infeasible ? "no" : "yes")] : []),
    ...sweep.params.map((param, i) => column(param.name, trial => trial.values[i], trial => valueText(param, trial.values[i]))),
    column("time", trial => trial.seconds, trial => timeText(trial.seconds)),
    ...(sweep.counts.failed ? [column("error", trial => trial.error || null, trial => trial.error)] : []),
  ];
  const table = section.append("div").attr("class", "scroll").append("table");
  const heads = table.append("thead").append("tr").selectAll("th").data(columns).join("th").text(it => it.title);
  const body = table.append("tbody");
  let sorting = score, descending = sweep.maximize;

  const fill = () => {
    const { key } = sorting, order = descending ? d3.descending : d3.ascending;
    const rows = selection.trials.slice().sort((a, b) => (key(a) === null) - (key(b) === null)
      || (sorting === score && tierOf(a) - tierOf(b)) || order(key(a), key(b)) || a.id - b.id);
    heads.attr("aria-sort", it => it !== sorting ? null : descending ? "descending" : "ascending");
    count.text(`${rows.length} of ${trials.length}${rows.length > mostRows ? `; the first ${mostRows} are listed` : ""}`);
    body.selectAll("tr").data(rows.slice(0, mostRows)).join("tr").selectAll("td")
      .data(trial => columns.map(it => it.text(trial))).join("td").text(text => text).attr("title", text => text);
  };
  heads.on("click", it => {
    descending = it === sorting && !descending;
    sorting = it;
    fill();
  });
  selection.listeners.push(fill);
  fill();
}

function drawExplorer() {
  if (sweep.params.length && trials.length) drawParallel();
  drawTable();
}
