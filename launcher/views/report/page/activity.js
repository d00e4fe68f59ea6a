// What the jobs, their slots and their GPUs did when.
import { numberDimension, optionDimension, timeDimension, wholeDimension } from "./axes.js";
import { trialMark } from "./marks.js";
import { stateColours } from "./model.js";
import { plot } from "./plot.js";
import { countOf, countText, timeText } from "./text.js";
import { card, legend, note, stateKeys } from "./widgets.js";

const idleColour = "#f6e7c1";
// The plots share a margin, so that their times line up.
const timeMargin = 110;

function bar(context, x, y, { from, to, row, gap }, colour, leastWidth = 0) {
  const [width, pitch] = [x(to) - x(from), y(0) - y(1)];
  const inset = pitch > 4 ? (gap * pitch) / 2 : 0;
  Object.assign(context, { fillStyle: colour, globalAlpha: 1 });
  context.fillRect(
    x(from),
    y(row + 0.5) + inset,
    Math.max(leastWidth, width > 5 ? width - 0.7 : width),
    pitch - 2 * inset,
  );
}

function drawJobs(section, sweep, time) {
  const { jobs, job_count: all } = sweep.activity;
  const stateOf = (job) => job.state || (sweep.state === "running" ? "running" : "dead");
  const colours = {
    done: stateColours.completed,
    running: stateColours.running,
    interrupted: stateColours.paused,
    failed: stateColours.failed,
    dead: "#6b1d17",
  };
  const part = section.append("div").attr("id", "jobs");
  part
    .append("h3")
    .text(
      all > jobs.length
        ? `${countText(jobs.length)} of the ${countText(all)} jobs`
        : countOf(all, "job"),
    );
  legend(
    part,
    [...new Set(jobs.map(stateOf))].map((state) => [state, colours[state], "\u25A0"]),
  );
  const names = jobs.map((job, i) =>
    job.label.startsWith("job ") ? job.label : `launch ${i + 1}`,
  );
  plot(
    part,
    Math.min(320, 44 + 20 * jobs.length),
    () => [time(), optionDimension("", names)],
    (context, x, y) => {
      jobs.forEach((job, row) => {
        bar(context, x, y, { ...job, row, gap: 0.2 }, colours[stateOf(job)], 1.5);
      });
      return (_, top) => {
        const job = jobs[Math.round(y.invert(top))];
        if (!job) return undefined;
        const size = `${countOf(job.slots, "slot")}${job.gpus ? `, ${countOf(job.gpus, "GPU")}` : ""}`;
        return {
          text: `${job.label}: ${stateOf(job)}${job.reason && ` (${job.reason})`}\n${size}, ${timeText(job.to - job.from)}\n${job.nodes}`,
        };
      };
    },
    timeMargin,
  );
}

function drawSlots(section, sweep, time) {
  const { jobs, spans, slots, slots_shown: rows } = sweep.activity;
  const part = section.append("div").attr("id", "slots");
  part
    .append("h3")
    .text(rows < slots ? `The first ${rows} of ${countText(slots)} slots` : countOf(slots, "slot"));
  legend(part, [
    ...stateKeys(
      spans.map((span) => span[4]),
      "\u25A0",
    ),
    ["idle", idleColour, "\u25A0"],
  ]);
  plot(
    part,
    Math.min(400, 44 + 24 * rows),
    () => [time(), wholeDimension("slot", -0.5, rows - 0.5)],
    (context, x, y) => {
      for (const job of jobs) {
        for (const row of d3.range(job.first_slot, Math.min(rows, job.first_slot + job.slots))) {
          bar(context, x, y, { ...job, row, gap: 0.15 }, idleColour);
        }
      }
      // A failure is drawn last, and however short it was.
      for (const failures of [false, true]) {
        for (const [, row, from, to, state] of spans) {
          if ((state === "failed") === failures)
            bar(
              context,
              x,
              y,
              { from, to, row, gap: 0.15 },
              stateColours[state],
              failures ? 1.5 : 0.3,
            );
        }
      }
      return (left, top) => {
        const row = Math.round(y.invert(top));
        const span = spans.find(
          ([, slot, from, to]) => slot === row && x(from) - 1 <= left && left <= x(to) + 1,
        );
        const trial = span && sweep.byId.get(span[0]);
        return trial && trialMark(trial);
      };
    },
    timeMargin,
  );
}

// Each layer is [its place in a bin of `usage`, its colour].
function drawUsage(parent, sweep, time, dimension, layers) {
  const { usage, end } = sweep.activity;
  plot(
    parent,
    120,
    () => [time(), dimension],
    (context, x, y) => {
      const edge = (bin) => Math.round(x((bin * end) / usage.length));
      for (const [index, colour] of layers) {
        Object.assign(context, { fillStyle: colour, globalAlpha: 1 });
        usage.forEach((bin, i) => {
          if (bin[index] !== null)
            context.fillRect(edge(i), y(bin[index]), edge(i + 1) - edge(i), y(0) - y(bin[index]));
        });
      }
      return (left) => {
        const value =
          usage[Math.floor((x.invert(left) / end) * usage.length)]?.[layers.at(-1)[0]] ?? null;
        return value === null
          ? undefined
          : { text: `${dimension.title}: ${countText(Math.round(value))}` };
      };
    },
    timeMargin,
  );
}

export function drawActivity(sweep) {
  const { usage, end, slots, jobs } = sweep.activity;
  const peak = (index) => d3.max(usage, (bin) => bin[index]);
  const onGpus = peak(2) !== undefined || peak(3) !== undefined;
  const section = card(
    "activity",
    onGpus ? "Jobs, slots and GPUs over time" : "Jobs and slots over time",
  );
  note(
    section,
    `A slot trains one trial at a time.${jobs.length > 1 ? " Time in which no job ran is left out." : ""}`,
  );
  const time = () => timeDimension(end);
  if (jobs.length > 1) drawJobs(section, sweep, time);
  drawSlots(section, sweep, time);
  if (jobs.length > 1 || slots > 8) {
    drawUsage(
      section,
      sweep,
      time,
      wholeDimension("busy slots", 0, Math.ceil((peak(0) ?? 1) - 0.05)),
      [
        [0, idleColour],
        [1, stateColours.completed],
      ],
    );
  }
  if (!onGpus) return;
  const part = section.append("div").attr("id", "gpus");
  part.append("h3").text("GPUs");
  if (peak(2) !== undefined)
    drawUsage(part, sweep, time, numberDimension("% busy while trials ran", 0, 100), [
      [2, stateColours.running],
    ]);
  if (peak(3) !== undefined)
    drawUsage(part, sweep, time, wholeDimension("most MiB held by one trial", 0, peak(3) || 1), [
      [3, stateColours.paused],
    ]);
}
