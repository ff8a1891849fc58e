// Draws a record from above, in metres. The camera is at the bottom, and both axes have the same scale.
"use strict";

const PLAN_MARGIN_LEFT = 56;
const PLAN_ROW_COUNT = 4;
const PLAN_GRID_STEPS_M = [10, 20, 25, 50, 100];

/** The scale fits `medianSight`, in metres. */
function drawPlanView(canvas, record, layers, medianSight) {
  const { context, width, height } = resetCanvas(canvas);
  const step = PLAN_GRID_STEPS_M.find((metres) => metres * PLAN_ROW_COUNT >= medianSight) ?? PLAN_GRID_STEPS_M.at(-1);
  const maxDistance = step * PLAN_ROW_COUNT;
  const bottom = height - 24;
  const scale = (bottom - 12) / maxDistance;
  const toCanvas = (forward, left) => [width / 2 - left * scale, bottom - forward * scale];
  const gridColor = getThemeColor("border");
  context.fillStyle = getThemeColor("muted");
  context.textAlign = "right";
  for (let forward = 0; forward <= maxDistance; forward += step) {
    const [, y] = toCanvas(forward, 0);
    strokePolyline(context, [[PLAN_MARGIN_LEFT, y], [width - 12, y]], gridColor, 1);
    context.fillText(`${forward} m`, PLAN_MARGIN_LEFT - 6, y + 4);
  }
  context.textAlign = "center";
  const maxOffset = clamp(Math.floor((width / 2 - PLAN_MARGIN_LEFT) / (step * scale)), 0, PLAN_ROW_COUNT) * step;
  for (let left = -maxOffset; left <= maxOffset; left += step) {
    strokePolyline(context, [toCanvas(0, left), toCanvas(maxDistance, left)], gridColor, 1);
    if (left) context.fillText(Math.abs(left), toCanvas(0, left)[0], bottom + 16);
  }
  tracePolyline(context, [[width / 2, bottom - 3], [width / 2 + 6, bottom + 10], [width / 2 - 6, bottom + 10]]);
  context.fillStyle = getThemeColor("text");
  context.fill();
  if (record) drawPlanRecord(context, record, layers, toCanvas);
}

function drawPlanRecord(context, record, layers, toCanvas) {
  const drawLine = (line, color, width) => {
    for (const { isInferred, start, stop } of line.ground ? splitIntoRuns(line) : []) {
      strokePolyline(context, decodePoints(line.ground, toCanvas).slice(start, stop), color, width, isInferred);
    }
  };
  for (const track of layers.has("tracks") && !layers.has("setRouteOnly") ? record.tracks : []) {
    drawLine(track, getThemeColor("muted"), 2);
  }
  for (const [index, path] of listVisibleRoutes(record, layers)) {
    drawLine(path, index ? getRouteColor(index) : getThemeColor("accent"), 3.5);
  }
  const locateOnRoute = (path, distance, offset = 0) => {
    const points = decodePoints(path.ground, (forward, left) => [forward, left]);
    return toCanvas(distance, points[findFloorIndex(points, distance, (point) => point[0])][1] - offset);
  };
  const route = record.paths.find((path) => path.set) ?? record.paths[0];
  const limits = [["clear_m", "clear", "text", 1], ["stopping_m", "stopping", "stop", -1]];
  for (const [key, text, colorName, side] of route?.ground && layers.has("paths") ? limits : []) {
    if (!(key in record)) continue;
    const [x, y] = locateOnRoute(route, record[key]);
    context.fillStyle = getThemeColor(colorName);
    strokePolyline(context, [[x - 9, y], [x + 9, y]], context.fillStyle, 2);
    context.textAlign = side > 0 ? "left" : "right";
    context.fillText(text, x + 13 * side, y + 4);
  }
  const obstacles = record.paths[0]?.ground && layers.has("obstacles") ? record.obstacles : [];
  for (const { distance_m, offset_m, level } of sortByUrgency(obstacles)) {
    if (distance_m === null || offset_m === null) continue;
    context.beginPath();
    context.arc(...locateOnRoute(record.paths[0], distance_m, offset_m), 4.5, 0, 2 * Math.PI);
    context.fillStyle = LEVEL_COLORS[level];
    context.fill();
  }
}
