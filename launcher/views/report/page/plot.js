// Cards and plots. Marks go on a canvas, which stays quick with thousands, and axes on an SVG.
function card(title, wide) {
  const section = d3.select("main").append("section").classed("wide", wide);
  section.append("h2").text(title);
  return section;
}

const note = (parent, text) => parent.append("p").attr("class", "note").text(text);

function legend(parent, entries) {
  const keys = parent.append("p").selectAll("span").data(entries).join("span").attr("class", "key");
  keys.append("i").style("color", entry => entry[1]).text(entry => entry[2] || "\u25CF");
  keys.append("span").text(entry => entry[0]);
}

function stateKeys(states, mark) {
  const present = new Set(states);
  return Object.entries(stateColours).filter(([state]) => present.has(state)).map(entry => [...entry, mark]);
}

// Calls draw(context, svg, width) once the page is laid out, and whenever its width changes.
// Returns a function that draws it again.
function surface(parent, height, draw) {
  const box = parent.append("div").attr("class", "plot").style("height", `${height}px`);
  const canvas = box.append("canvas").node(), svg = box.append("svg");
  let width = 0;
  const redraw = () => {
    if (!width) return;
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    canvas.style.width = `${width}px`;
    svg.attr("width", width).attr("height", height).selectAll("*").remove();
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    draw(context, svg, width);
  };
  new ResizeObserver(() => {
    if (width === box.node().clientWidth) return;
    width = box.node().clientWidth;
    redraw();
  }).observe(box.node());
  return redraw;
}

function ticked(axis, dimension, count) {
  const { options, log, integer, scale } = dimension;
  if (options) {
    const stride = Math.ceil(options.length / (2 * count));
    return axis.tickValues(d3.range(0, options.length, stride)).tickFormat(i => shortened(options[i], 10));
  }
  let values = scale.ticks(count).filter(value => !integer || Number.isInteger(value));
  if (log && values.length > count + 2) {
    const leading = value => d3.format(".0e")(value)[0];
    const powers = values.filter(value => leading(value) === "1");
    values = powers.length > 2 ? powers : values.filter(value => "125".includes(leading(value)));
  }
  return axis.tickValues(values).tickFormat(numberText);
}

function showTip(text) {
  const { clientX, clientY } = d3.event, leftwards = clientX > innerWidth / 2;
  d3.select("#tip").property("hidden", !text).text(text || "")
    .style("top", `${clientY + 12}px`).style("left", `${clientX + (leftwards ? -12 : 12)}px`)
    .style("transform", leftwards ? "translateX(-100%)" : null);
}

// `dimensions()` gives the two axes. `paint(context, x, y)` may return a function from a place on
// the plot to the text for it.
function plot(parent, height, dimensions, paint) {
  return surface(parent, height, (context, svg, width) => {
    const [across, up] = dimensions(), left = 62, bottom = height - 36;
    const x = across.scale.range([left + 8, width - 16]), y = up.scale.range([bottom - 8, 10]);
    svg.append("g").attr("transform", `translate(0,${bottom})`)
      .call(ticked(d3.axisBottom(x).tickSizeOuter(0), across, width / 90));
    svg.append("g").attr("transform", `translate(${left},0)`)
      .call(ticked(d3.axisLeft(y).tickSizeOuter(0), up, height / 50));
    const title = dimension => svg.append("text").attr("class", "title").attr("text-anchor", "middle")
      .text(shortened(dimension.title, 36));
    title(across).attr("x", (left + width) / 2).attr("y", height - 4);
    title(up).attr("transform", `translate(11,${bottom / 2}) rotate(-90)`);
    const textAt = paint(context, x, y);
    svg.on("mousemove", () => showTip(textAt && textAt(...d3.mouse(svg.node())))).on("mouseleave", () => showTip());
  });
}

// Fainter the more there are.
const opacityFor = count => Math.max(0.1, Math.min(0.85, 6 / Math.sqrt(count)));

function stroke(context, points, colour, opacity = 1, width = 1.2) {
  Object.assign(context, { strokeStyle: colour, globalAlpha: opacity, lineWidth: width, lineJoin: "bevel" });
  context.beginPath();
  for (const [x, y] of points) context.lineTo(x, y);
  context.stroke();
}

function dot(context, [x, y], colour, opacity = 1, radius = 3) {
  Object.assign(context, { fillStyle: colour, globalAlpha: opacity });
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  context.fill();
}

// Of marks [x, y, trial], the text for the one near a place.
function nearestTrial(marks) {
  let tree;
  return (x, y) => {
    const found = (tree = tree || d3.quadtree(marks)).find(x, y, 14);
    return found && trialText(found[2]);
  };
}

function scatter(context, shown, placeOf) {
  const marks = shown.map(trial => [...placeOf(trial), trial]), opacity = Math.min(0.85, 2 * opacityFor(marks.length));
  for (const mark of marks) dot(context, mark, stateColours[mark[2].state], mark[2].infeasible ? opacity / 4 : opacity, marks.length > 1000 ? 2 : 3.2);
  for (const mark of marks) if (mark[2] === bestTrial) dot(context, mark, bestColour, 1, 5);
  return nearestTrial(marks);
}
