// Dragging over a plot zooms in on that rectangle.
import { remembered } from "./view.js";

// A zoom holds only for the quantity that the axis showed.
const quantityOf = ({ title, log }) => `${log} ${title}`;

export class Zoom {
  constructor(figure) {
    this.chosen = remembered(figure, "zoom");
  }

  // The part of a plot's two dimensions that is in sight.
  visible(dimensions) {
    const domains = dimensions.map((it, i) =>
      this.chosen.axes?.[i].quantity === quantityOf(it) ? this.chosen.axes[i].domain : null,
    );
    this.isOn = domains.some(Boolean);
    return dimensions.map((it, i) => {
      const scale = it.scale.copy().clamp(false);
      return { ...it, scale: domains[i] ? scale.domain(domains[i]) : scale };
    });
  }

  reset() {
    this.chosen.axes = null;
  }

  // The dimensions are the visible ones, with their ranges. A flat drag zooms along one axis.
  listen(svg, dimensions, redraw) {
    const outline = svg.append("rect").attr("class", "selection");
    let from;
    const spans = () =>
      dimensions.map(({ scale }, i) => {
        const [low, high] = d3.extent(scale.range());
        const ends = [from[i], d3.mouse(svg.node())[i]];
        const span = d3.extent(ends, (it) => Math.max(low - 8, Math.min(high + 8, it)));
        return span[1] - span[0] > 10 ? span : Object.assign([low, high], { isWhole: true });
      });
    const drag = d3.drag().clickDistance(4).touchable(false);
    drag.on("start", () => {
      from = d3.mouse(svg.node());
    });
    drag.on("drag", () => {
      const [x, y] = spans();
      outline
        .attr("x", x[0])
        .attr("y", y[0])
        .attr("height", y[1] - y[0]);
      outline.attr("width", x.isWhole && y.isWhole ? 0 : x[1] - x[0]);
    });
    drag.on("end", () => {
      const chosen = spans();
      const domains = chosen.map((span, i) => d3.extent(span.map(dimensions[i].scale.invert)));
      const isTooFine = ([low, high]) => high - low <= 1e-9 * Math.abs(high);
      outline.attr("width", 0);
      if (chosen.every((it) => it.isWhole) || domains.some(isTooFine)) return;
      this.chosen.axes = dimensions.map((it, i) =>
        chosen[i].isWhole && !this.isOn ? {} : { quantity: quantityOf(it), domain: domains[i] },
      );
      redraw();
    });
    svg.call(drag);
  }
}
