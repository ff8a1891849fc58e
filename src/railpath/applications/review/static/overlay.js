// Draws a record over its frame.
"use strict";

const ROUTE_COLORS = ["#00e676", "#ff9100", "#e040fb", "#00b0ff", "#ffea00", "#ff5252"];
const TRACK_COLOR = "#aad7ff";
/** In descending order of urgency. */
const LEVEL_COLORS = { stop: "#ff4040", caution: "#ffc800", none: "#5adc5a" };
const TAG_HEIGHT = 20;

const getRouteColor = (index) => ROUTE_COLORS[Math.abs(index) % ROUTE_COLORS.length];
const formatMetres = (metres) => `${Math.round(metres)} m`;

/** Returns the left, top, width and height of an image that is scaled to fit `canvas`. */
function computeImageBounds(canvas, [width, height]) {
  const scale = Math.min(canvas.clientWidth / width, canvas.clientHeight / height);
  const [scaledWidth, scaledHeight] = [width * scale, height * scale];
  return [(canvas.clientWidth - scaledWidth) / 2, (canvas.clientHeight - scaledHeight) / 2, scaledWidth, scaledHeight];
}

/** Applies `transform` to a flat list of x, y in hundredths. */
function decodePoints(encoded, transform) {
  return Array.from({ length: encoded.length / 2 }, (_, n) => transform(encoded[2 * n] / 100, encoded[2 * n + 1] / 100));
}

/** Returns the runs of a line that are seen or inferred, each with its slice indices. */
function splitIntoRuns(line) {
  const inferred = new Set(line.inferred);
  const runs = [];
  for (let n = 1; n < line.left.length / 2; n++) {
    const isInferred = inferred.has(n) || inferred.has(n - 1);
    if (runs.at(-1)?.isInferred !== isInferred) runs.push({ isInferred, start: n - 1 });
    runs.at(-1).stop = n + 1;
  }
  return runs;
}

/** Returns the visible routes as [index, path], with the set route or else the first one last, so that it is on top. */
function listVisibleRoutes(record, layers) {
  const routes = layers.has("paths") ? [...record.paths.entries()].reverse() : [];
  return routes.filter(([, path]) => path.set || !layers.has("setRouteOnly")).sort(([, a], [, b]) => a.set - b.set);
}

/** The area between the rails is filled below the canvas row `fillTop`; with Infinity, nowhere. */
function drawRails(context, line, toCanvas, color, fillTop) {
  const rails = [decodePoints(line.left, toCanvas), decodePoints(line.right, toCanvas)];
  // Thick strokes would merge the rails of a narrow track.
  const gauge = Math.hypot(rails[0][0][0] - rails[1][0][0], rails[0][0][1] - rails[1][0][1]);
  const width = clamp(gauge / 4, 1, fillTop < Infinity ? 2.5 : 1.5);
  for (const { isInferred, start, stop } of splitIntoRuns(line)) {
    const [left, right] = rails.map((rail) => rail.slice(start, stop));
    if (fillTop < Infinity) {
      context.save();
      context.beginPath();
      context.rect(0, fillTop, context.canvas.clientWidth, context.canvas.clientHeight);
      context.clip();
      tracePolyline(context, [...left, ...right.toReversed()]);
      context.fillStyle = color + (isInferred ? "14" : "40");
      context.fill();
      context.restore();
    }
    for (const rail of [left, right]) strokePolyline(context, rail, color, width, isInferred);
  }
}

/** Returns the x of a rail, given from near to far, at the row `y`. Beyond its ends, the end's x. */
function interpolateRailX(rail, y) {
  const index = rail.findIndex((point) => point[1] <= y);
  if (index <= 0) return rail.at(index)[0];
  const [[nearX, nearY], [farX, farY]] = [rail[index - 1], rail[index]];
  return nearX + ((farX - nearX) * (y - nearY)) / (farY - nearY);
}

/** Draws `tags` in descending priority. Each moves to the nearest row where it overlaps none of `occupied`. */
function drawTags(context, tags, occupied) {
  const { clientWidth, clientHeight } = context.canvas;
  const layout = [];
  for (const { text, x, y, color } of tags) {
    const width = context.measureText(text).width + 12;
    const left = clamp(x, 0, clientWidth - width);
    const isFree = (top) =>
      !occupied.some(([l, t, w, h]) => left < l + w && l < left + width && top < t + h && t < top + TAG_HEIGHT);
    const rows = [0, -1, 1, -2, 2, -3, 3, -4, 4].map((n) => clamp(y + n * (TAG_HEIGHT + 2), 0, clientHeight - TAG_HEIGHT));
    const top = rows.find(isFree) ?? rows[0];
    occupied.push([left, top, width, TAG_HEIGHT]);
    layout.unshift({ text, left, top, width, color });
  }
  for (const { text, left, top, width, color } of layout) {
    context.beginPath();
    context.roundRect(left, top, width, TAG_HEIGHT, 4);
    context.fillStyle = color;
    context.fill();
    context.fillStyle = "#10151b";
    context.fillText(text, left + 6, top + 14);
  }
}

/** Draws a ring for a switch, and a diamond for a crossing. */
function drawJunction(context, [x, y], kind, radius) {
  context.beginPath();
  if (kind === "crossing") tracePolyline(context, [[x - radius, y], [x, y - radius], [x + radius, y], [x, y + radius]]);
  else context.arc(x, y, radius, 0, 2 * Math.PI);
  context.closePath();
  for (const [color, width] of [["#000a", 4.5], ["#fff", 2]]) {
    context.strokeStyle = color;
    context.lineWidth = width;
    context.stroke();
  }
}

/** A facing switch is also among the junctions, at a slightly different point since that one is not smoothed. */
function removeFacingSwitches({ junctions, switches, size }) {
  const duplicates = switches.map(({ point: [x, y] }) => {
    const getDistance = ({ point }) => Math.hypot(point[0] - x, point[1] - y);
    const nearby = junctions.filter((junction) => junction.kind === "switch" && getDistance(junction) < size[1] / 10);
    return nearby.sort((a, b) => getDistance(a) - getDistance(b))[0];
  });
  return junctions.filter((junction) => !duplicates.includes(junction));
}

/** Returns the most urgent obstacle last, so that it is drawn on top. */
function sortByUrgency(obstacles) {
  const levels = Object.keys(LEVEL_COLORS);
  return obstacles.toSorted((a, b) => levels.indexOf(b.level) - levels.indexOf(a.level));
}

/** Each of the following three functions draws one layer, and returns its tags in descending priority. */
function drawRoutes(context, record, layers, toCanvas) {
  const hasSetRoute = record.paths.some((path) => path.set);
  const clearY = "clear_row" in record ? toCanvas(0, record.clear_row)[1] : null;
  const routes = listVisibleRoutes(record, layers);
  const tags = [];
  for (const [index, path] of routes) {
    const isPossible = path.set || !hasSetRoute;
    const fillTop = clearY ?? (record.warning === "unknown" ? Infinity : 0);
    drawRails(context, path, toCanvas, getRouteColor(index), isPossible ? fillTop : Infinity);
    const rails = [path.left, path.right].map((rail) => decodePoints(rail, toCanvas));
    if (isPossible && clearY !== null) {
      const [left, right] = rails.map((rail) => interpolateRailX(rail, clearY));
      const bar = [[left - 10, clearY], [right + 10, clearY]];
      strokePolyline(context, bar, "#000a", 5);
      strokePolyline(context, bar, "#fff", 2.5);
      const text = "clear_m" in record ? `clear for ${formatMetres(record.clear_m)}` : "clear to here";
      if (path === routes.at(-1)[1]) tags.push({ text, x: right + 14, y: clearY - TAG_HEIGHT / 2, color: "#fff" });
    }
    if (path.set && record.paths.length > 1) {
      const [x, y] = rails[1].at(-1);
      tags.push({ text: "set route", x: x + 8, y: y - TAG_HEIGHT - 4, color: getRouteColor(index) });
    }
  }
  return tags;
}

function drawJunctions(context, record, toCanvas) {
  for (const { point, kind } of removeFacingSwitches(record)) {
    drawJunction(context, toCanvas(...point), kind, record.view === "overhead" ? 9 : 5);
  }
  return record.switches.flatMap(({ point, set }) => {
    const [x, y] = toCanvas(...point);
    drawJunction(context, [x, y], "switch", 9);
    return set ? [{ text: set === "left" ? "← set left" : "set right →", x: x + 15, y: y - 10, color: "#fff" }] : [];
  });
}

function drawObstacles(context, record, toCanvas) {
  const tags = sortByUrgency(record.obstacles).map(({ box, label, status, level, distance_m, time_to_collision_s }) => {
    const [left, top] = toCanvas(...box.slice(0, 2));
    const [right, bottom] = toCanvas(...box.slice(2));
    context.strokeStyle = LEVEL_COLORS[level];
    context.lineWidth = 2;
    context.strokeRect(left, top, right - left, bottom - top);
    const collision = time_to_collision_s !== null && `in ${time_to_collision_s.toFixed(1)} s`;
    const text = joinParts(label, status, distance_m && formatMetres(distance_m), collision);
    return { text, x: left - 1, y: top - TAG_HEIGHT - 3, color: LEVEL_COLORS[level] };
  });
  return tags.reverse();
}

/** `layers` is the set of checked layer names. Tags avoid `occupied`, a list of [left, top, width, height]. */
function drawOverlay(canvas, record, layers, occupied) {
  const { context } = resetCanvas(canvas);
  if (!record) return;
  const [left, top, width, height] = computeImageBounds(canvas, record.size);
  const scale = width / record.size[0];
  // Integer coordinates are pixel centers.
  const toCanvas = (x, y) => [left + (x + 0.5) * scale, top + (y + 0.5) * scale];
  context.save();
  context.beginPath();
  context.rect(left, top, width, height);
  context.clip();
  for (const track of layers.has("tracks") && !layers.has("setRouteOnly") ? record.tracks : []) {
    if (record.view === "overhead") drawRails(context, track, toCanvas, getRouteColor(track.id), 0);
    else drawRails(context, track, toCanvas, TRACK_COLOR, Infinity);
  }
  const routeTags = drawRoutes(context, record, layers, toCanvas);
  context.restore();
  const junctionTags = layers.has("junctions") ? drawJunctions(context, record, toCanvas) : [];
  const obstacleTags = layers.has("obstacles") ? drawObstacles(context, record, toCanvas) : [];
  drawTags(context, [...obstacleTags, ...routeTags, ...junctionTags], occupied);
}
