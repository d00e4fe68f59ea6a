// Puts the page together. With several sweeps, each has a tab beside their comparison.
import { drawActivity } from "./activity.js";
import { drawComparison, sweepLabel } from "./comparison.js";
import { drawCurves, drawProgress } from "./curves.js";
import { updateDetails } from "./details.js";
import { follow } from "./follow.js";
import { drawGroups } from "./groups.js";
import { drawLineage } from "./lineage.js";
import { drawMetrics } from "./metrics.js";
import { Filter, loadSweeps, sweeps } from "./model.js";
import { drawHeader, drawImportance, drawNextSteps, drawWinner } from "./overview.js";
import { drawParallel } from "./parallel.js";
import { drawContour, drawParameters } from "./parameters.js";
import { drawRepeats } from "./repeats.js";
import { drawTable } from "./table.js";
import { keepingPlace } from "./view.js";

const parts = [
  drawHeader,
  drawNextSteps,
  drawGroups,
  drawWinner,
  drawImportance,
  drawProgress,
  drawCurves,
  drawRepeats,
  drawLineage,
  drawMetrics,
  drawContour,
  drawParameters,
  drawParallel,
  drawTable,
  drawActivity,
];

// An index into `sweeps`, or -1 for the comparison.
function openTab(index) {
  d3.select("main").attr("data-tab", index).text("");
  d3.selectAll("nav button").attr("aria-current", (_, i) => i - 1 === index);
  document.title = `${index < 0 ? "Comparison" : sweeps[index].name} \u2013 hpsweep`;
  if (index < 0) {
    drawComparison(openTab);
    return;
  }
  const filter = new Filter(sweeps[index]);
  for (const draw of parts) draw(sweeps[index], filter);
}

const data = document.getElementById("data");
loadSweeps(data.textContent);
if (sweeps.length > 1) {
  const tabs = d3.select("nav").property("hidden", false).selectAll("button");
  tabs
    .data(["Comparison", ...sweeps.map(sweepLabel)])
    .join("button")
    .attr("type", "button")
    .text(String)
    .on("click", (_, i) => openTab(i - 1));
}
openTab(sweeps.length > 1 ? -1 : 0);
follow(data, (text) => {
  loadSweeps(text);
  keepingPlace(() => openTab(Number(d3.select("main").attr("data-tab"))));
  updateDetails(sweeps);
});
