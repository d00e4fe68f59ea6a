// The table of trials, with every parameter, metric and note.
import { showTrial } from "./details.js";
import { finite } from "./model.js";
import {
  amountText,
  countOf,
  countText,
  missing,
  numberText,
  paramText,
  rounded,
  shortened,
  timeText,
} from "./text.js";
import { remembered } from "./view.js";
import { button, card, note, onActivate, toolbar } from "./widgets.js";

// Each has a title, a trial's text, and the key that it sorts by, which is null if there is none.
function columnsOf(sweep) {
  const any = (test) => sweep.trials.some(test);
  const plain = (title, key) => ({ title, key, text: (it) => String(key(it) ?? missing) });
  const whole = (title, key) =>
    plain(title, (it) => (finite(key(it)) === null ? null : rounded(key(it))));
  const metrics = sweep.metrics.map((title, i) => ({
    title,
    key: (it) => (sweep.metric && i === 0 ? it.place : finite(it.metrics[i])),
    text: (it) => numberText(it.metrics[i]),
  }));
  const goals = sweep.metric ? sweep.goals.length : 0;
  const noteKey = (value) =>
    value !== null && value !== "" && Number.isFinite(Number(value)) ? Number(value) : value;
  return [
    plain("trial", (it) => it.id),
    plain("state", (it) => it.state),
    { title: sweep.unit, key: (it) => it.progress, text: (it) => amountText(it.progress) },
    ...metrics.slice(0, goals),
    sweep.constrained &&
      plain("feasible", (it) => (it.infeasible || it.state === "failed" ? "no" : "yes")),
    goals > 1 && plain("Pareto", (it) => (it.front ? "yes" : "no")),
    sweep.repeats > 1 && plain("configuration", (it) => it.configuration),
    ...sweep.params.map((param, i) => ({
      title: param.name,
      group: "parameter",
      key: (it) => it.values[i],
      text: (it) => paramText(param, it.values[i]),
    })),
    ...metrics.slice(goals),
    ...sweep.notes.map((title, i) => ({
      title,
      key: (it) => noteKey(it.notes[i]),
      text: (it) => numberText(it.notes[i]),
    })),
    { title: "time", key: (it) => it.seconds, text: (it) => timeText(it.seconds) },
    any((it) => it.gpu) && whole("GPU %", (it) => it.gpu?.[0]),
    any((it) => it.gpu) && whole("GPU MiB", (it) => it.gpu?.[1]),
    any((it) => it.code !== sweep.trials[0].code) &&
      plain("code", (it) => it.code?.split(" ")[0] ?? null),
    any((it) => it.error) && plain("error", (it) => it.error ?? null),
  ].filter(Boolean);
}

export function drawTable(sweep, filter) {
  if (!sweep.trials.length) return;
  const section = card("trials", "Trials");
  const columns = columnsOf(sweep);
  const search = toolbar(section)
    .append("input")
    .attr("type", "search")
    .attr("aria-label", "search");
  search.attr("placeholder", "Search, as in: failed");
  const count = note(section, "").attr("id", "count");
  const table = section.append("div").attr("class", "scroll").append("table");
  const heads = table.append("thead").append("tr").selectAll("th").data(columns).join("th");
  heads.text((it) => it.title).attr("class", (it) => it.group);
  const body = table.append("tbody");
  const choice = remembered(section, "table");
  const more = button(section, "List more", () => {
    choice.listed += 400;
    fill();
  });
  if (sweep.trials.some((it) => it.held_back))
    note(section, "A trial that was cut short ranks behind all that beat it at equal progress.");
  if (sweep.omitted_columns)
    note(section, `trials.csv has ${countOf(sweep.omitted_columns, "more column")}.`);

  // The score's column sorts by place, so its first order has the best first.
  const score = columns[sweep.metric ? 3 : 0];
  const nameOf = (column) => `${column.group} ${column.title}`;
  const sortedColumn = () => columns.find((it) => nameOf(it) === choice.column) ?? score;
  choice.listed ??= 100;
  const fill = () => {
    const { reversed = false, listed } = choice;
    const sorting = sortedColumn();
    const { key } = sorting;
    const order = reversed ? d3.descending : d3.ascending;
    const rows = filter.trials.toSorted(
      (a, b) => (key(a) === null) - (key(b) === null) || order(key(a), key(b)) || 0,
    );
    const falls = reversed !== (sorting === score && sweep.maximize);
    heads.attr("aria-sort", (it) => (it !== sorting ? null : falls ? "descending" : "ascending"));
    const first =
      rows.length > listed ? `, of which the first ${countText(listed)} are listed` : "";
    count.text(
      `${countText(rows.length)} of ${countOf(sweep.trials.length, "trial")}${first}. Click a row for its details, or a heading to sort.`,
    );
    more.property("hidden", rows.length <= listed);
    const lines = body.selectAll("tr").data(rows.slice(0, listed)).join("tr");
    lines.attr("class", (trial) => (trial === sweep.winner ? "winner" : trial.state));
    onActivate(lines, showTrial);
    const cells = lines
      .selectAll("td")
      .data((trial) => columns.map((it) => it.text(trial)))
      .join("td");
    cells
      .text((text) => shortened(text, 70))
      .attr("title", (text) => (text.length > 70 ? text : null));
  };
  onActivate(heads, (column) => {
    choice.reversed = column === sortedColumn() && !choice.reversed;
    choice.column = nameOf(column);
    fill();
  });
  const textOf = (trial) => {
    trial.text ??= columns
      .map((it) => it.text(trial))
      .join("\n")
      .toLowerCase();
    return trial.text;
  };
  const applySearch = () => {
    choice.search = search.property("value");
    const words = choice.search.toLowerCase().split(" ").filter(Boolean);
    filter.set("search", (trial) => words.every((word) => textOf(trial).includes(word)));
  };
  filter.listeners.push(fill);
  search.property("value", choice.search ?? "").on("input", applySearch);
  applySearch();
}
