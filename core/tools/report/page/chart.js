
// One metric of all runs. A point is [x, y], or [x, mean, least, greatest, wasNotFinite].

const isShort = (points) => points.length < 40;

// Smooths with a bias-corrected exponential average. The band keeps the unsmoothed values.
function banded(points, smoothing, isLog) {
  if (isShort(points)) smoothing = 0;
  let sum = 0;
  let weight = 0;
  return points.map(([, y, least = y, greatest = y]) => {
    if (y === null || (isLog && y <= 0)) return null;
    sum = smoothing * sum + y;
    weight = smoothing * weight + 1;
    const line = sum / weight;
    return [Math.min(isLog && least <= 0 ? y : least, line), line, Math.max(greatest, line)];
  });
}

// Draws the band as strokes, since the library's own band is an area that hides a one-point spike.
function plotBand({ drawingContext: context, plotArea: area, points, color }) {
  context.save();
  Object.assign(context, { strokeStyle: color, globalAlpha: 0.3, lineWidth: 1.5 });
  context.beginPath();
  for (const point of points.filter((each) => Number.isFinite(each.y_top))) {
    context.moveTo(point.canvasx, area.y + area.h * point.y_top);
    context.lineTo(point.canvasx, area.y + area.h * point.y_bottom);
  }
  context.stroke();
  context.restore();
}

function nearest(points, x) {
  const after = points.findIndex((point) => point[0] >= x);
  if (after <= 0) return points.at(after);
  return points[after][0] - x <= x - points[after - 1][0] ? points[after] : points[after - 1];
}

class Chart {
  // `kind` is a run's "curves", by step, or its "readings", by milliseconds.
  constructor(parent, name, runs, kind) {
    this.isByStep = kind === "curves";
    this.series = runs
      .filter((run) => Object.hasOwn(run[kind], name))
      .map((run) => ({ run, points: JSON.parse(run[kind][name]) }));
    this.yText = name.endsWith("_bytes") ? asBytes : brief;
    this.plot = element("div", { className: "plot" });
    this.tip = element("div", { className: "tip" });
    this.pins = element("div");
    parent.append(element("figure", { className: "card" }, element("h3", {}, name), this.plot, this.tip));
    this.plot.addEventListener("mousemove", (event) => this.showValuesAt(event));
    this.plot.addEventListener("mouseleave", () => this.tip.replaceChildren());
  }

  shown() {
    return this.series.filter(({ run }) => run.isShown);
  }

  rows(smoothing, isLog) {
    const rows = new Map();
    this.series.forEach(({ points }, column) => {
      banded(points, smoothing, isLog).forEach((band, at) => {
        const x = points[at][0];
        if (!rows.has(x)) rows.set(x, [x, ...this.series.map(() => null)]);
        rows.get(x)[column + 1] = band;
      });
    });
    return [...rows.values()].sort((a, b) => a[0] - b[0]);
  }

  draw(smoothing, isLog) {
    const changing = {
      logscale: isLog,
      visibility: this.series.map(({ run }) => run.isShown),
    };
    const rows = this.rows(smoothing, isLog);
    if (this.graph) {
      this.graph.updateOptions({ ...changing, file: rows });
      return;
    }
    this.graph = new Dygraph(this.plot, rows, {
      ...changing,
      // Real labels are not used, since the library would treat them as HTML.
      labels: ["x", ...this.series.map((_, column) => `run ${column}`)],
      colors: this.series.map(({ run }) => run.colour),
      legend: "never",
      customBars: true,
      connectSeparatedPoints: true,
      drawPoints: this.series.every(({ points }) => isShort(points)),
      pointSize: 2,
      strokeWidth: 1.5,
      plotter: [plotBand, Dygraph.Plotters.linePlotter],
      gridLineColor: "#e6e9ed",
      axisLineColor: "#afb8c1",
      xRangePad: 6,
      includeZero: !this.isByStep,
      axes: {
        x: { axisLabelFormatter: (x) => (this.isByStep ? asCount(x) : asDuration(x / 1000)), pixelsPerLabel: 60 },
        y: { axisLabelFormatter: (y) => this.yText(y), axisLabelWidth: 62 },
      },
      underlayCallback: (context, area, graph) => this.drawMarks(context, area, graph),
    });
    this.plot.append(this.pins);
  }

  drawMarks(context, area, graph) {
    const pins = [];
    const line = (x, colour) => {
      // A restart may go back to before the first point, and a crash come after the last.
      const [first, last] = graph.xAxisExtremes();
      const left = Math.min(Math.max(graph.toDomXCoord(x), graph.toDomXCoord(first) + 1), graph.toDomXCoord(last) - 1);
      const isInside = left >= area.x && left <= area.x + area.w;
      context.fillStyle = colour;
      for (let top = area.y; isInside && top < area.y + area.h; top += 6) context.fillRect(left, top, 1, 3);
      return isInside ? left : null;
    };
    for (const { run, points } of this.shown()) {
      points.filter((point) => point[4]).forEach(([x]) => line(x, "#cf222e"));
      for (const mark of run.marks) {
        const left = line(this.isByStep ? mark.step : mark.milliseconds, run.colour);
        if (left === null) continue;
        const style = `left: ${left}px; color: ${run.colour}`;
        const pin = { className: "pin", href: `#${mark.id}`, title: `${mark.kind}: ${mark.text}`, style };
        pins.push(element("a", pin, mark.kind === "restart" || mark.kind === "resume" ? "\u25B6" : "\u2716"));
      }
    }
    this.pins.replaceChildren(...pins);
  }

  showValuesAt({ clientX, clientY }) {
    const mostLines = 12;
    const box = this.plot.getBoundingClientRect();
    const x = this.graph.toDataXCoord(clientX - box.left);
    const found = this.shown().map(({ run, points }) => ({ run, point: nearest(points, x) }));
    const distance = ({ point }) => Math.abs(this.graph.toDomYCoord(point[1]) + box.top - clientY) || 0;
    if (found.length > mostLines) found.sort((a, b) => distance(a) - distance(b));
    const lines = found.slice(0, mostLines).map(({ run, point: [at, y, least, greatest, wasNotFinite] }) => {
      const range = least !== greatest ? ` (${this.yText(least)} to ${this.yText(greatest)})` : "";
      const value = [y === null ? "" : this.yText(y) + range, wasNotFinite ? "not finite" : ""].filter(Boolean);
      const place = this.isByStep ? `step ${at}` : asDuration(at / 1000);
      return element("div", {}, swatch(run.colour), `${run.label}: `, element("b", {}, value.join(", ")), ` at ${place}`);
    });
    this.tip.style = clientX - box.left < box.width / 2 ? "right: 8px" : "left: 70px";
    this.tip.replaceChildren(...lines);
  }
}
