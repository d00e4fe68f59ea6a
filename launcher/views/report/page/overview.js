// How the sweep stands, what to do next, what is winning, and which parameters matter.
import { showTrial } from "./details.js";
import { replayCommand } from "./model.js";
import {
  amountText,
  countOf,
  countText,
  percentText,
  rounded,
  spreadText,
  timeText,
} from "./text.js";
import { card, copyable, note, onActivate, pairs } from "./widgets.js";

function figuresOf(sweep) {
  const { best, counts } = sweep;
  const isMean = sweep.repeats > 1 || sweep.mean || sweep.window > 1;
  const score = best && sweep.metric ? spreadText(best.score, best.deviation) : null;
  return [
    [`best ${isMean ? "mean " : ""}${sweep.metric}`, score],
    ...Object.entries(counts).map(([state, count]) => [state, count ? countText(count) : null]),
    sweep.unit === "seconds"
      ? ["training time", timeText(sweep.trained)]
      : [sweep.unit, amountText(sweep.trained)],
    ["run time", timeText(sweep.activity.end)],
    ["slots busy", sweep.busy_share === null ? null : percentText(sweep.busy_share)],
    ["GPUs busy", sweep.gpu_percent === null ? null : `${rounded(sweep.gpu_percent)}%`],
  ].filter(([, text]) => text !== null);
}

export function drawHeader(sweep) {
  const header = d3.select("main").append("header");
  header.append("h1").text(sweep.name);
  note(header, `${sweep.plan}; ${sweep.state_text}`);
  if (sweep.goal_text) note(header, `The goal is ${sweep.goal_text}.`);
  if (sweep.spent) note(header, `Budget spent: ${sweep.spent}.`);
  const tiles = header.append("div").attr("class", "tiles");
  for (const [name, text] of figuresOf(sweep)) {
    const tile = tiles.append("div");
    tile.append("b").text(text);
    tile.append("span").attr("class", "note").text(name);
  }
  if (sweep.trials.length) note(header, "Drag over a plot to zoom in.");
  if (sweep.trials.length < sweep.begun) {
    note(
      header,
      `This page holds ${countText(sweep.trials.length)} of the ${countText(sweep.begun)} trials: the best, and a random sample of the others. trials.csv has them all.`,
    );
  }
  for (const { code, message, remedy } of sweep.findings) {
    header.append("p").attr("class", "alert").text(`${code}: ${message}; ${remedy}`);
  }
  const listed = sweep.failures.slice(0, 5);
  for (const { cause, first, count } of listed) {
    const line = header.append("p").attr("class", "alert failure");
    line
      .append("span")
      .text(
        `${count > 1 ? `${countOf(count, "trial")} failed` : `Trial ${first} failed`}: ${cause} `,
      );
    const trial = sweep.byId.get(first);
    if (trial)
      onActivate(line.append("a").text(`See the log of trial ${first}.`), () => showTrial(trial));
  }
  const others = sweep.counts.failed - d3.sum(listed, (it) => it.count);
  if (others)
    note(
      header,
      `${countOf(others, "more trial")} failed for other reasons; see the table of trials.`,
    );
}

export function drawNextSteps(sweep) {
  if (!sweep.next_steps.length) return;
  const section = card("next-steps", "What to do next");
  if (sweep.state === "running")
    note(section, "This goes by the trials so far. Run these commands after the sweep has ended.");
  for (const { text, command } of sweep.next_steps) {
    const step = section.append("div").attr("class", "step");
    step.append("p").text(text);
    if (command) copyable(step, command);
  }
}

export function drawWinner(sweep) {
  const { best, winner } = sweep;
  const alone = !sweep.params.length || !sweep.scored.length;
  const section = card(
    "best",
    `Best configuration${sweep.groups.length ? " of all groups" : ""}${best ? `: trial ${best.trial}` : ""}`,
    alone,
  );
  if (!best) {
    note(
      section,
      sweep.scored.some((trial) => trial.infeasible)
        ? "No trial meets the constraints."
        : "No trial has a score yet.",
    );
    return;
  }
  onActivate(section.select("h2").append("a").text("Details"), () => showTrial(winner));
  if (winner.origin) note(section, `Its ${sweep.metric} is ${winner.origin}.`);
  if (best.params.length) {
    pairs(
      section,
      best.params.map(({ name, text }) => [name, text]),
    );
    const exact = section.append("details");
    exact.append("summary").text("The exact values, for a config");
    copyable(exact, best.params.map((it) => it.toml).join("\n"));
  }
  if (best.checkpoint) note(section, `Its weights are in ${best.checkpoint}.`);
  if (best.files) note(section, `Its own files are in ${best.files}.`);
  note(section, "To train it again:");
  copyable(section, replayCommand(winner));
}

export function drawImportance(sweep) {
  if (!sweep.params.length || !sweep.scored.length) return;
  const section = card("importance", "Which parameters matter", false);
  const ranked = sweep.params
    .filter((it) => "importance" in it)
    .sort((a, b) => b.importance - a.importance);
  if (!ranked.length) {
    note(section, sweep.why_no_importance);
    return;
  }
  const within = sweep.groups.length ? " within the groups" : "";
  note(
    section,
    `Each one's share of the variance in ${sweep.metric}${within}, by a random forest.`,
  );
  const bars = section.append("div").attr("class", "bars");
  for (const { name, importance } of ranked) {
    bars.append("span").text(name);
    bars.append("i").style("width", `${(100 * importance) / ranked[0].importance}%`);
    bars.append("b").text(percentText(importance));
  }
}
