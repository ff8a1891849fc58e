// The map of all tracks and findings. World coordinates are metres east and north.
"use strict";

const HIT_DISTANCE_PX = 12;
const MAX_PX_PER_METRE = 4;
const MAX_DRAWN_BLOCKS = 400;
const SCALE_BAR_LENGTHS_M = [10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10000, 20000, 50000];

/** Returns the fraction along the segment from `a` to `b` that is nearest to `point`, and the distance there. */
function projectOntoSegment([x, y], [ax, ay], [bx, by]) {
  const [dx, dy] = [bx - ax, by - ay];
  const fraction = clamp(((x - ax) * dx + (y - ay) * dy) / (dx * dx + dy * dy || 1), 0, 1);
  return { fraction, distance: Math.hypot(ax + fraction * dx - x, ay + fraction * dy - y) };
}

class Overview {
  #center = [0, 0];
  #pxPerMetre = 1;
  #images = new Map();
  #findings = [];
  #selection = {};

  /** `onSelect` takes { finding } or { trackIndex, distance }. */
  constructor(inspection, canvas, onSelect) {
    this.inspection = inspection;
    this.canvas = canvas;
    let draggedPx = 0;
    canvas.onpointerdown = ({ pointerId }) => {
      canvas.setPointerCapture(pointerId);
      draggedPx = 0;
    };
    canvas.onpointermove = ({ pointerId, movementX, movementY }) => {
      if (!canvas.hasPointerCapture(pointerId)) return;
      draggedPx += Math.hypot(movementX, movementY);
      this.#center = [this.#center[0] - movementX / this.#pxPerMetre, this.#center[1] + movementY / this.#pxPerMetre];
      this.#render();
    };
    canvas.onclick = ({ offsetX, offsetY }) => {
      const selection = draggedPx < HIT_DISTANCE_PX / 2 && this.#findTarget([offsetX, offsetY]);
      if (selection) onSelect(selection);
    };
    canvas.onwheel = (event) => {
      event.preventDefault();
      this.zoomBy(2 ** (-event.deltaY / 300), [event.offsetX, event.offsetY]);
    };
    new ResizeObserver(() => this.#render()).observe(canvas);
  }

  fitAll() {
    const points = this.inspection.tracks.flatMap((track) => track.points);
    const [[west, east], [south, north]] = [0, 1].map((axis) =>
      points.reduce(([min, max], point) => [Math.min(min, point[axis]), Math.max(max, point[axis])], [Infinity, -Infinity]),
    );
    this.#center = [(west + east) / 2, (south + north) / 2];
    const scales = [this.canvas.clientWidth / (east - west), this.canvas.clientHeight / (north - south)];
    this.#pxPerMetre = Math.min(0.92 * Math.min(...scales), MAX_PX_PER_METRE);
    this.#render();
  }

  /** Keeps the canvas position `anchor` fixed, which is by default the selected finding. */
  zoomBy(factor, anchor) {
    const { clientWidth, clientHeight } = this.canvas;
    const { finding } = this.#selection;
    const [x, y] = anchor ?? (finding ? this.#toCanvas(finding.point) : [clientWidth / 2, clientHeight / 2]);
    const pxPerMetre = Math.min(this.#pxPerMetre * factor, MAX_PX_PER_METRE);
    const change = 1 / this.#pxPerMetre - 1 / pxPerMetre;
    this.#center = [this.#center[0] + (x - clientWidth / 2) * change, this.#center[1] - (y - clientHeight / 2) * change];
    this.#pxPerMetre = pxPerMetre;
    this.#render();
  }

  /** Draws `findings`, and pans to the selected one if it is outside the view. */
  update(findings, selection) {
    this.#findings = findings;
    this.#selection = selection;
    if (selection.finding && !this.#isVisible(selection.finding.point, 0)) this.#center = selection.finding.point;
    this.#render();
  }

  #toCanvas([east, north]) {
    return [
      this.canvas.clientWidth / 2 + (east - this.#center[0]) * this.#pxPerMetre,
      this.canvas.clientHeight / 2 - (north - this.#center[1]) * this.#pxPerMetre,
    ];
  }

  #isVisible(point, marginPx) {
    const [x, y] = this.#toCanvas(point);
    return x > -marginPx && y > -marginPx && x < this.canvas.clientWidth + marginPx && y < this.canvas.clientHeight + marginPx;
  }

  #findTarget(position) {
    let nearest = { distancePx: HIT_DISTANCE_PX };
    for (const finding of this.#findings) {
      const [x, y] = this.#toCanvas(finding.point);
      const distancePx = Math.hypot(x - position[0], y - position[1]);
      if (distancePx < nearest.distancePx) nearest = { distancePx, selection: { finding } };
    }
    if (nearest.selection) return nearest.selection;
    for (const [trackIndex, { points }] of this.inspection.tracks.entries()) {
      let startDistance = 0;
      for (let index = 1; index < points.length; index++) {
        const [a, b] = [points[index - 1], points[index]];
        const length = Math.hypot(b[0] - a[0], b[1] - a[1]);
        const { fraction, distance } = projectOntoSegment(position, this.#toCanvas(a), this.#toCanvas(b));
        const selection = { trackIndex, distance: startDistance + fraction * length };
        if (distance < nearest.distancePx) nearest = { distancePx: distance, selection };
        startDistance += length;
      }
    }
    return nearest.selection;
  }

  #render() {
    const { context, height } = resetCanvas(this.canvas);
    this.#drawImagery(context);
    const toCanvas = (point) => this.#toCanvas(point);
    const { tracks } = this.inspection;
    for (const [color, width] of [["#0008", 3], ["#fff", 1.2]]) {
      for (const track of tracks) strokePolyline(context, track.points.map(toCanvas), color, width);
    }
    const { finding: selected, trackIndex } = this.#selection;
    if (trackIndex in tracks) strokePolyline(context, tracks[trackIndex].points.map(toCanvas), "#ffea00", 2.5);
    const order = Object.keys(FINDING_KINDS);
    const ascending = this.#findings.toSorted((a, b) => order.indexOf(b.kind) - order.indexOf(a.kind));
    const colors = Object.fromEntries(order.map((kind) => [kind, getThemeColor(FINDING_KINDS[kind].color)]));
    for (const finding of selected ? [...ascending, selected] : ascending) {
      context.beginPath();
      context.arc(...toCanvas(finding.point), finding === selected ? 8 : 5, 0, 2 * Math.PI);
      context.fillStyle = colors[finding.kind];
      context.fill();
      context.strokeStyle = "#fff";
      context.lineWidth = finding === selected ? 3 : 1.5;
      context.stroke();
    }
    this.#drawScaleBar(context, height);
  }

  #drawImagery(context) {
    const { blocks } = this.inspection;
    const getSidePx = ({ topCorners: [a, b] }) => Math.hypot(b[0] - a[0], b[1] - a[1]) * this.#pxPerMetre;
    const visible = [...blocks.entries()].filter(([, block]) => this.#isVisible(block.topCorners[0], getSidePx(block) * 1.5));
    for (const [index, { topCorners }] of visible.length <= MAX_DRAWN_BLOCKS ? visible : []) {
      if (!this.#images.has(index)) {
        const onload = () => requestAnimationFrame(() => this.#render());
        this.#images.set(index, createElement("img", { src: `inspect-files/overview/${index}.jpg`, onload }));
      }
      const image = this.#images.get(index);
      if (!image.naturalWidth) continue;
      const [[x, y], [rightX, rightY]] = topCorners.map((corner) => this.#toCanvas(corner));
      context.save();
      context.transform(rightX - x, rightY - y, y - rightY, rightX - x, x, y);
      // The overlap hides the seams that antialiasing leaves.
      context.drawImage(image, 0, 0, 1.005, 1.005);
      context.restore();
    }
  }

  #drawScaleBar(context, height) {
    const metres = SCALE_BAR_LENGTHS_M.find((length) => length * this.#pxPerMetre >= 50) ?? SCALE_BAR_LENGTHS_M.at(-1);
    const width = metres * this.#pxPerMetre;
    context.fillStyle = "#090c10b8";
    context.fillRect(10, height - 36, width + 16, 26);
    context.fillStyle = "#fff";
    context.fillRect(18, height - 17, width, 2);
    context.fillText(metres < 1000 ? `${metres} m` : `${metres / 1000} km`, 18, height - 22);
  }
}
