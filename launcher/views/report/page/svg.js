// Saves a plot as an SVG file.
import { textWidth } from "./axes.js";

// The part of a canvas's context that the plots use, drawing into an SVG group.
export class SvgContext {
  globalAlpha = 1;
  lineWidth = 1;
  saved = [];

  constructor(group) {
    this.group = group;
  }

  beginPath() {
    this.path = d3.path();
    this.hasPoint = false;
  }
  moveTo(x, y) {
    this.path.moveTo(x, y);
    this.hasPoint = true;
  }
  lineTo(x, y) {
    this.hasPoint ? this.path.lineTo(x, y) : this.moveTo(x, y);
  }
  closePath() {
    this.path.closePath();
  }
  arc(...values) {
    this.path.arc(...values);
  }
  rect(...values) {
    this.path.rect(...values);
  }

  add(parent) {
    const outline = String(this.path).replace(/(\.\d\d)\d+(?![\de])/g, "$1");
    return parent.append("path").attr("d", outline);
  }
  // Not every editor reads a colour that has its opacity in it.
  paint(kind, style) {
    const colour = d3.rgb(style);
    return this.add(this.group)
      .attr("fill", "none")
      .attr(kind, colour.hex())
      .attr("opacity", (this.globalAlpha * colour.opacity).toFixed(2));
  }
  fill() {
    this.paint("fill", this.fillStyle);
  }
  stroke() {
    this.paint("stroke", this.strokeStyle)
      .attr("stroke-width", this.lineWidth)
      .attr("stroke-linejoin", "bevel");
  }
  fillRect(...values) {
    this.beginPath();
    this.rect(...values);
    this.fill();
  }
  clearRect() {
    this.group.text("");
  }
  drawImage(canvas) {
    const image = this.group.append("image").attr("xlink:href", canvas.toDataURL());
    image.attr("width", canvas.width).attr("height", canvas.height);
  }

  save() {
    this.saved.push(this.group);
  }
  restore() {
    this.group = this.saved.pop();
  }
  translate(x, y) {
    this.group = this.group.append("g").attr("transform", `translate(${x},${y})`);
  }
  scale(x, y) {
    this.group = this.group.append("g").attr("transform", `scale(${x},${y})`);
  }
  clip() {
    this.add(this.group.append("clipPath").attr("id", "frame"));
    this.group = this.group.append("g").attr("clip-path", "url(#frame)");
  }
}

// The file has no style sheet.
function styledCopy(svg) {
  const copy = svg.cloneNode(true);
  const copies = copy.querySelectorAll("*");
  svg.querySelectorAll("*").forEach((element, i) => {
    const style = getComputedStyle(element);
    const names = element.matches("text") ? ["fill", "text-anchor"] : ["fill", "stroke"];
    for (const name of [...names, "fill-opacity"]) copies[i].setAttribute(name, style[name]);
  });
  for (const it of copy.querySelectorAll(".overlay, .handle")) it.remove();
  return copy.children;
}

// Returns its height.
function writeLegend(group, figure, width) {
  let legend;
  for (let it = figure; !legend && !it.matches("main, dialog"); it = it.parentNode)
    legend = it.querySelector(":scope > .legend");
  let [x, y] = [width, 0];
  for (const key of legend?.children ?? []) {
    const own = textWidth(key.textContent) + 18;
    if (x + own > width) [x, y] = [0, y + 16];
    const text = group
      .append("text")
      .attr("x", x)
      .attr("y", y - 4);
    text.append("tspan").attr("fill", key.firstChild.style.color).text(key.firstChild.textContent);
    text.append("tspan").attr("dx", 3).text(key.lastChild.textContent);
    x += own;
  }
  return y + 4;
}

// `figure` holds the plot's titles and `svg`, which `draw(context)` fills with the axes.
export function saveSvg(figure, svg, draw) {
  const file = d3.create("svg").attr("font-family", "sans-serif").attr("font-size", 11);
  file.append("rect").attr("width", "100%").attr("height", "100%").attr("fill", "#fff");
  const frame = figure.getBoundingClientRect();
  const margin = 8;
  const whole = file.append("g").attr("transform", `translate(${margin},${margin})`);
  const top = writeLegend(whole, figure, frame.width);
  const groupAt = (element) => {
    const box = element.getBoundingClientRect();
    const place = [box.left - frame.left, top + box.top - frame.top];
    return whole.append("g").attr("transform", `translate(${place})`);
  };
  draw(new SvgContext(groupAt(svg)));
  groupAt(svg)
    .node()
    .append(...styledCopy(svg));
  for (const title of figure.querySelectorAll(".title")) {
    const text = groupAt(title).append("text").attr("y", 13).text(title.textContent);
    if (getComputedStyle(title).textAlign === "center")
      text.attr("x", title.clientWidth / 2).attr("text-anchor", "middle");
  }
  const [width, height] = [frame.width, top + frame.height].map((it) => Math.ceil(it) + 2 * margin);
  file.attr("width", width).attr("height", height).attr("viewBox", `0 0 ${width} ${height}`);

  // XML has no way to write most control characters.
  const text = new XMLSerializer().serializeToString(file.node()).replace(/\p{Cc}/gu, " ");
  const href = URL.createObjectURL(new Blob([text], { type: "image/svg+xml" }));
  const download = `${figure.closest("section")?.id || "plot"}.svg`;
  Object.assign(document.createElement("a"), { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
