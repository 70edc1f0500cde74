// Lines over time. The scale starts at 0, so that slight growth looks slight.

const CHART = { height: 150, left: 68, right: 24, top: 10, bottom: 22, colours: 8, keySteps: 40 };

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 */
function makeShape(tag, attributes, text = "") {
  const shape = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) shape.setAttribute(key, String(value));
  shape.textContent = text;
  return shape;
}

/**
 * A round step, of which about four reach `most`.
 * @param {number} most
 * @param {Unit | "seconds"} unit
 */
function tickStep(most, unit) {
  const rough = most / 4;
  if (unit === "bytes") return 2 ** Math.max(0, Math.ceil(Math.log2(rough)));
  const base = (unit === "seconds" && [3600, 60].find((size) => rough >= size)) || 1;
  const power = base * 10 ** Math.floor(Math.log10(rough / base));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  return unit === "seconds" ? step : Math.max(step, 1);
}

/**
 * Short enough for the margin, however large the count.
 * @param {number} amount
 * @param {Unit} unit
 */
function formatTick(amount, unit) {
  if (unit === "count" && amount >= 1e6)
    return amount.toLocaleString("en-US", { notation: "compact", maximumFractionDigits: 1 });
  return formatAmount(amount, unit).replace(".0 ", " ");
}

/**
 * @param {Chart} chart
 * @param {number} width
 * @param {(seconds: number | null) => void} pointed
 */
function plot(chart, width, pointed) {
  const points = chart.lines.flatMap((line) => line.points);
  const end = points.reduce((most, [seconds]) => Math.max(most, seconds), 0.001);
  const highest = points.reduce((most, [, amount]) => Math.max(most, amount), 1);
  const step = tickStep(highest, chart.unit);
  const steps = Math.ceil(highest / step);
  const span = width - CHART.left - CHART.right;
  const floor = CHART.height - CHART.bottom;
  /** @param {number} seconds */
  const x = (seconds) => CHART.left + (span * seconds) / end;
  /** @param {number} amount */
  const y = (amount) => floor - ((floor - CHART.top) * amount) / (steps * step);

  const svg = makeShape("svg", { width, height: CHART.height, role: "img", tabindex: 0 });
  svg.setAttribute("aria-label", chart.title);
  for (let i = 0; i <= steps; i++) {
    const at = y(i * step);
    const label = formatTick(i * step, chart.unit);
    svg.append(
      makeShape("line", { class: "grid", x1: x(0), x2: x(end), y1: at, y2: at }),
      makeShape("text", { x: CHART.left - 6, y: at + 4, "text-anchor": "end" }, label),
    );
  }
  const timeStep = tickStep(end, "seconds");
  for (let i = 0; i * timeStep <= end; i++) {
    const place = { x: x(i * timeStep), y: floor + 16, "text-anchor": "middle" };
    svg.append(makeShape("text", place, formatSeconds(i * timeStep)));
  }
  chart.lines.forEach((line, i) => {
    if (!line.points.length) return;
    const path = line.points.map(([seconds, amount]) => `${x(seconds)},${y(amount)}`).join("L");
    const colour = `series-${i % CHART.colours}`;
    const area = `M${path}V${floor}H${x(line.points[0][0])}Z`;
    if (chart.lines.length === 1)
      svg.append(makeShape("path", { class: `area ${colour}`, d: area }));
    svg.append(makeShape("path", { class: `line ${colour}`, d: `M${path}h0` }));
  });

  const cursor = makeShape("line", { class: "cursor", x1: -9, x2: -9, y1: CHART.top, y2: floor });
  svg.append(cursor);
  /** @param {number} at */
  const moveCursor = (at) => ["x1", "x2"].forEach((key) => cursor.setAttribute(key, String(at)));
  let position = 1;
  /** @param {number} part of the time, from 0 to 1 */
  const pointAt = (part) => {
    position = Math.min(Math.max(part, 0), 1);
    moveCursor(x(position * end));
    pointed(position * end);
  };
  svg.addEventListener("pointermove", (event) =>
    pointAt((event.clientX - svg.getBoundingClientRect().left - CHART.left) / span),
  );
  svg.addEventListener("keydown", (event) => {
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (direction && !event.altKey && !event.metaKey)
      pointAt(position + direction / CHART.keySteps);
  });
  for (const type of ["pointerleave", "blur"])
    svg.addEventListener(type, () => (moveCursor(-9), pointed(null)));
  return svg;
}

/**
 * @param {Point[]} points
 * @param {number} seconds
 */
function nearestPoint(points, seconds) {
  /** @param {Point} point */
  const distance = (point) => Math.abs(point[0] - seconds);
  return points.reduce((best, point) => (distance(point) < distance(best) ? point : best));
}

/** @param {Chart} chart */
function renderChart(chart) {
  if (!chart.lines.some((line) => line.points.length)) return false;
  const time = make("span", "faint");
  const readings = make("div", "legend");
  /** @param {number | null} seconds */
  const read = (seconds) => {
    time.textContent = seconds === null ? "at the end" : `at ${formatSeconds(seconds)}`;
    readings.replaceChildren();
    chart.lines.forEach(({ name, points }, i) => {
      if (!points.length) return;
      const [, amount] = nearestPoint(points, seconds ?? points[points.length - 1][0]);
      const figure = make("b", "", formatAmount(amount, chart.unit, chart.estimated));
      const swatch = name !== "" && make("i", `series-${i % CHART.colours}`);
      readings.append(make("span", "", swatch, name && `${name}: `, figure));
    });
  };
  read(null);
  const canvas = make("div", "plot");
  const draw = () => canvas.replaceChildren(plot(chart, canvas.clientWidth, read));
  watchView([], draw);
  whenResized(canvas, draw);
  const caption = make("figcaption", "", make("span", "", chart.title), time);
  return make("figure", "chart", caption, canvas, readings);
}
