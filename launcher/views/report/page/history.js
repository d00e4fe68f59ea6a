// What happened when: the slots' timeline, and under PBT who copied whom.
function drawTimeline() {
  const section = card("Slots", true), time = timeDimension();
  const slots = d3.max(sweep.launches, launch => launch.slots), idleColour = "#f6e7c1";
  legend(section, [...stateKeys(sweep.spans.map(span => span[4]), "\u25A0"), ["idle", idleColour, "\u25A0"]]);
  if (sweep.launches.length > 1) note(section, "A line marks each resume. The time between launches is left out.");
  const rows = { ...numberDimension("slot", -0.5, slots - 0.5), integer: true };
  plot(section, Math.min(420, 64 + 26 * slots), () => [time, rows], (context, x, y) => {
    const at = seconds => x(seconds / time.size), pitch = y(0) - y(1), thickness = pitch > 4 ? 0.85 * pitch : pitch;
    const bar = (slot, from, to, colour, least) => {
      const width = at(to) - at(from);
      context.fillStyle = colour;
      context.fillRect(at(from), y(slot) - thickness / 2, Math.max(least, width > 5 ? width - 0.7 : width), thickness);
    };
    for (const launch of sweep.launches) for (let slot = 0; slot < launch.slots; ++slot) bar(slot, launch.from, launch.to, idleColour, 0);
    // A failure is drawn last, and however short it was.
    for (const failures of [false, true]) {
      for (const [, slot, from, to, state] of sweep.spans) {
        if ((state === "failed") === failures) bar(slot, from, to, stateColours[state], failures ? 1.5 : 0.3);
      }
    }
    for (const { from } of sweep.launches.slice(1)) stroke(context, y.range().map(end => [at(from), end]), "#1d2530");
    return (left, top) => {
      const row = Math.round(y.invert(top));
      const span = sweep.spans.find(([, slot, from, to]) => slot === row && at(from) - 1 <= left && left <= at(to) + 1);
      return span && (trialsById.has(span[0]) ? trialText(trialsById.get(span[0])) : `trial ${span[0]}`);
    };
  });
}

function drawLineage() {
  if (!sweep.copies.length) return;
  const section = card("PBT: lineage and schedule", true).attr("id", "lineage"), { stages } = sweep;
  legend(section, [["a trial", stateColours.stopped, "\u2501"], ["a copy, to the dot", stateColours.completed], ["the winner's weights", bestColour, "\u2501"]]);
  const members = { ...numberDimension("trial", -0.3, sweep.begun - 0.7), integer: true };
  plot(section, Math.min(420, 70 + 20 * sweep.begun), () => [epochDimension(0, d3.max(trials, trial => trial.epochs)), members], (context, x, y) => {
    for (const { id, epochs } of trials) stroke(context, [[x(0), y(id)], [x(epochs), y(id)]], stateColours.stopped, 0.7);
    for (const [donor, donorEpoch, trial, epoch] of sweep.copies) {
      stroke(context, [[x(donorEpoch), y(donor)], [x(epoch), y(trial)]], stateColours.completed, 0.6 * opacityFor(sweep.copies.length));
      dot(context, [x(epoch), y(trial)], stateColours.completed, 0.9, 2.5);
    }
    stroke(context, stages.flatMap(stage => [[x(stage.from), y(stage.trial)], [x(stage.to), y(stage.trial)]]), bestColour, 1, 2.5);
  });

  let total = 0;
  const ends = stages.map(stage => total += stage.to - stage.from);
  const grid = section.append("div").attr("class", "multiples");
  sweep.params.forEach((param, i) => {
    if (stages.every(stage => stage.values[i] === stages[0].values[i])) return;
    plot(grid.append("div"), 190, () => [epochDimension(0, total), paramDimension(param)], (context, x, y) => {
      const steps = stages.flatMap((stage, k) => stage.values[i] === null ? [] : [ends[k - 1] || 0, ends[k]].map(epoch => [x(epoch), y(stage.values[i])]));
      stroke(context, steps, bestColour, 1, 2);
    });
  });
}
