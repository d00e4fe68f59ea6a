// Plots. Marks go on a canvas, which stays quick with thousands, and axes on an SVG.
import { drawAxis, spaced, ticksOf, writeTitle } from "./axes.js";
import { saveSvg } from "./svg.js";
import { button } from "./widgets.js";
import { Zoom } from "./zoom.js";

// Calls draw(context, svg, width) once the box is laid out, and whenever its width changes.
// `draw` may return the extra height that its labels need. Returns a function that draws it again.
export function surface(figure, buttons, height, draw) {
  const box = figure.append("div").attr("class", "surface").style("height", `${height}px`);
  const canvas = box.append("canvas").node();
  const svg = box.append("svg");
  let width = 0;
  const drawOn = (context) => {
    svg.selectAll("*").remove();
    const wholeHeight = height + (draw(context, svg, width) ?? 0);
    svg.attr("width", width).attr("height", wholeHeight);
    box.style("height", `${wholeHeight}px`);
  };
  const redraw = () => {
    if (!width) return;
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    drawOn(context);
  };
  button(buttons, "Save SVG", () => {
    saveSvg(figure.node(), svg.node(), drawOn);
    redraw();
  });
  // Drawing may change the titles' heights, which must wait until the observers have all run.
  new ResizeObserver(() => {
    if (width === box.node().clientWidth) return;
    width = box.node().clientWidth;
    setTimeout(redraw);
  }).observe(box.node());
  return redraw;
}

function showTip(text) {
  const tip = document.getElementById("tip");
  tip.hidden = !text;
  if (!text) return;
  tip.textContent = text;
  const { clientX, clientY } = d3.event;
  const left = clientX > innerWidth / 2 ? clientX - 12 - tip.offsetWidth : clientX + 12;
  tip.style.left = `${Math.max(0, left)}px`;
  tip.style.top = `${Math.max(0, Math.min(clientY + 12, innerHeight - tip.offsetHeight))}px`;
}

// `markAt(x, y)` gives the mark at a place, if there is one: its `text`, and perhaps `open()`.
export function followPointer(svg, markAt) {
  const mark = () => markAt?.(...d3.mouse(svg.node()));
  svg.on("mousemove", () => {
    const found = mark();
    svg.style("cursor", found?.open ? "pointer" : null);
    showTip(found?.text);
  });
  svg.on("mouseleave", () => showTip());
  svg.on("click", () => {
    showTip();
    mark()?.open?.();
  });
}

// `dimensions()` gives the two axes, whose labels decide the margins. `paint(context, x, y)` may
// return a function for followPointer(). Returns a function that draws the plot again.
export function plot(parent, height, dimensions, paint, leastLeft = 0) {
  const figure = parent.append("figure");
  const head = figure.append("div").attr("class", "heading");
  const upTitle = head.append("div").attr("class", "title");
  const buttons = head.append("div").attr("class", "buttons");
  const zoom = new Zoom(figure);
  const zoomOut = button(buttons, "Zoom out", () => {
    zoom.reset();
    redraw();
  }).property("hidden", true);
  const redraw = surface(figure, buttons, height, (context, svg, width) => {
    const whole = dimensions();
    const [across, up] = zoom.visible(whole);
    zoomOut.property("hidden", !zoom.isOn);
    writeTitle(upTitle, up);
    writeTitle(acrossTitle, across);
    const widest = (ticks) => d3.max(ticks, (tick) => tick.width) ?? 0;
    const upTicks = ticksOf(up, height / 50);
    const acrossTicks = ticksOf(across, width / 90);
    let left = Math.max(leastLeft, widest(upTicks) + 12);
    // Slanted labels reach down and to the left by 0.71 of their length.
    const slanted =
      across.options && (widest(acrossTicks) + 8) * acrossTicks.length > width - left - 18;
    const reach = slanted ? 0.71 * widest(acrossTicks) : 0;
    const overhang = across.options ? 0 : widest(acrossTicks) / 2;
    const pitch = (width - left - reach - 18) / acrossTicks.length;
    const leftReach = slanted
      ? d3.max(acrossTicks, (tick, i) => 0.71 * tick.width + 6 - (i + 0.5) * pitch)
      : 0;
    left = Math.max(left, overhang, leftReach);
    const bottom = height - 24;
    const x = across.scale.range([left + 8, width - Math.max(10, overhang + 2)]);
    const y = up.scale.range([bottom - 8, 9]);
    const labels = drawAxis(
      svg.append("g").attr("transform", `translate(0,${bottom})`),
      d3.axisBottom(x),
      spaced(acrossTicks, x, (tick) => (slanted ? 20 : tick.width + 8)),
    );
    if (slanted) labels.attr("class", "slanted").attr("transform", "translate(-7,3) rotate(-45)");
    const shown = spaced(upTicks, y, () => 15);
    drawAxis(svg.append("g").attr("transform", `translate(${left},0)`), d3.axisLeft(y), shown);
    for (const { value } of shown)
      stroke(
        context,
        [
          [left, y(value)],
          [x.range()[1], y(value)],
        ],
        "#eef1f4",
        1,
        1,
      );
    // The marks are painted over the whole domain, of which a zoom leaves a part in the frame.
    const magnified = [x, y].map((it, i) =>
      whole[i].scale.copy().range(whole[i].scale.domain().map(it)),
    );
    context.beginPath();
    context.rect(left, 0, width - left, bottom);
    context.clip();
    followPointer(svg, paint(context, ...magnified));
    zoom.listen(svg, [across, up], redraw);
    return Math.ceil(reach);
  });
  const acrossTitle = figure.append("div").attr("class", "title across");
  return redraw;
}

export function stroke(context, points, colour, opacity = 1, width = 1.2) {
  Object.assign(context, {
    strokeStyle: colour,
    globalAlpha: opacity,
    lineWidth: width,
    lineJoin: "bevel",
  });
  context.beginPath();
  for (const [x, y] of points) context.lineTo(x, y);
  context.stroke();
}

function circle(context, [x, y], radius) {
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
}

export function dot(context, place, colour, opacity = 1, radius = 3) {
  Object.assign(context, { fillStyle: colour, globalAlpha: opacity });
  circle(context, place, radius);
  context.fill();
}

export function ring(context, place, colour, opacity = 1, radius = 3, width = 1.2) {
  Object.assign(context, { strokeStyle: colour, globalAlpha: opacity, lineWidth: width });
  circle(context, place, radius);
  context.stroke();
}

export function cross(context, [x, y], colour, opacity = 1) {
  for (const slant of [3, -3])
    stroke(
      context,
      [
        [x - 3, y - slant],
        [x + 3, y + slant],
      ],
      colour,
      opacity,
    );
}

// A line that keeps each point's height until the next point, and the last one's until `endX`.
export function stairs(context, points, endX, colour, opacity = 1, width = 2) {
  const corners = points.flatMap(([x, y], i) => [
    [x, y],
    [points[i + 1]?.[0] ?? endX, y],
  ]);
  stroke(context, corners, colour, opacity, width);
}

// Takes points [x, y, item]. Returns a function that describes the item nearest to a place.
export function nearest(points, describe) {
  let tree;
  return (x, y) => {
    tree ??= d3.quadtree(points);
    const found = tree.find(x, y, 14);
    return found && describe(found[2]);
  };
}

// Fainter the more there are.
export const opacityFor = (count) => Math.max(0.08, Math.min(0.85, 6 / Math.sqrt(count)));

// The points [x, y, trial] of one metric's learning curve.
export function curveOf(trial, metric, x, y) {
  return trial.at.flatMap((progress, i) => {
    const value = trial.curves[metric][i];
    return typeof value === "number" ? [[x(progress), y(value), trial]] : [];
  });
}
