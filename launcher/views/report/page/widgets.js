// The page's plain parts. Users' text only ever becomes text nodes.
import { metricOf, placeText, stateColours } from "./model.js";
import { countOf } from "./text.js";
import { remembered } from "./view.js";

export function card(id, title, wide = true) {
  const section = d3.select("main").append("section").attr("id", id).classed("wide", wide);
  section.append("h2").text(title);
  return section;
}

export const note = (parent, text) => parent.append("p").attr("class", "note").text(text);
export const toolbar = (parent) => parent.append("div").attr("class", "tools");
export const button = (parent, text, action) =>
  parent.append("button").attr("type", "button").text(text).on("click", action);

// Each entry is [text, colour, symbol]. It replaces the parent's earlier legend.
export function legend(parent, entries) {
  const line = parent.selectAll(".legend").data([0]).join("p").attr("class", "legend").text("");
  for (const [text, colour, symbol = "\u25CF"] of entries) {
    const key = line.append("span");
    key.append("i").style("color", colour).text(symbol);
    key.append("span").text(text);
  }
}

export function stateKeys(states, symbol) {
  const present = new Set(states);
  return Object.entries(stateColours)
    .filter(([state]) => present.has(state))
    .map((entry) => [...entry, symbol]);
}

// Returns a function that gives the index of the chosen option.
export function menu(tools, label, options, chosen = 0) {
  const box = tools.append("label").property("hidden", options.length < 2);
  box.append("span").text(label);
  const select = box.append("select").attr("name", label);
  select.selectAll("option").data(options).join("option").text(String);
  // A count in brackets at an option's end may have changed.
  const names = options.map((it) => String(it).replace(/ \([\d,]+ trials?\)$/, ""));
  const choice = remembered(tools, label);
  const earlier = names[choice.index] === choice.name ? choice.index : names.indexOf(choice.name);
  select.property("selectedIndex", earlier >= 0 ? earlier : chosen);
  select.on("change", () => {
    choice.index = select.property("selectedIndex");
    choice.name = names[choice.index];
  });
  return () => select.property("selectedIndex");
}

export function checkbox(tools, label) {
  const box = tools.append("label");
  const choice = remembered(tools, label);
  const input = box.append("input").attr("type", "checkbox").property("checked", !!choice.checked);
  input.on("change", () => {
    choice.checked = input.property("checked");
  });
  box.append("span").text(label);
  return () => input.property("checked");
}

// Under ASHA the final scores are of different amounts of training, so a plot compares the trials
// at one rung. Returns a function that gives the chosen progress, or null for the final scores.
// `first` is an index into the rungs, or one past them for the final scores.
export function rungMenu(tools, sweep, first = null) {
  const counts = sweep.rungs.map(
    (rung) => sweep.trials.filter((it) => metricOf(it, 0, rung) !== null).length,
  );
  const options = sweep.rungs.map(
    (rung, i) => `${placeText(sweep, rung)} (${countOf(counts[i], "trial")})`,
  );
  // The latest rung that has enough trials to show a pattern.
  const usual = Math.max(
    0,
    counts.findLastIndex((count) => count >= 100),
  );
  const chosen = menu(tools, "at", [...options, "each trial's end"], first ?? usual);
  return () => sweep.rungs[chosen()] ?? null;
}

export const atRung = (sweep, name, rung) =>
  rung === null ? name : `${name} at ${placeText(sweep, rung)}`;

export const scoreTitle = (sweep, rung) =>
  rung === null ? sweep.scoreName : atRung(sweep, sweep.titles[0], rung);

// Text for a terminal or a config, with a button that copies it.
export function copyable(parent, text) {
  const box = parent.append("div").attr("class", "copyable");
  const code = box.append("code").text(text).node();
  const copy = button(box, "Copy", async () => {
    getSelection().selectAllChildren(code);
    await navigator.clipboard.writeText(text);
    copy.text("Copied");
  });
}

export function pairs(parent, entries) {
  const list = parent.append("dl");
  for (const [name, value] of entries) {
    list.append("dt").text(name);
    list.append("dd").text(value);
  }
}

// Returns the rows of its body.
export function plainTable(parent, heads, rows) {
  const table = parent.append("div").attr("class", "scroll").append("table");
  table.append("thead").append("tr").selectAll("th").data(heads).join("th").text(String);
  const lines = table.append("tbody").selectAll("tr").data(rows).join("tr");
  lines
    .selectAll("td")
    .data((row) => row)
    .join("td")
    .text(String);
  return lines;
}

// Makes rows answer to the keyboard as they do to the mouse.
export function onActivate(selection, action) {
  selection.attr("tabindex", 0).classed("link", true).on("click", action);
  selection.on("keydown", (...args) => {
    if (d3.event.key !== "Enter") return;
    d3.event.preventDefault();
    action(...args);
  });
}
