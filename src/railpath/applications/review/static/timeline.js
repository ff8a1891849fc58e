// The timeline of the whole ride: its events, warning levels, uncertainty, marks and current frame.
"use strict";

const LANES = [
  { name: "Switches", top: 12, height: 18 },
  { name: "Warnings", top: 33, height: 18 },
  { name: "Uncertainty", top: 54, height: 36 },
];
/** The theme color of each of WARNING_LEVELS in ride.py. */
const WARNING_LEVEL_COLORS = [null, null, "unknown", "caution", "stop"];
const TIMELINE_MARGIN_LEFT = 90;
const TIMELINE_MARGIN_RIGHT = 14;
const TICK_STEPS_S = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200];
const MIN_TICK_SPACING_PX = 70;
const SNAP_DISTANCE_PX = 7;

class Timeline {
  #events = [];
  #background = document.createElement("canvas");
  #dragStartX = null;

  /** `onSeek` takes a record index. */
  constructor(ride, canvas, onSeek) {
    this.ride = ride;
    this.canvas = canvas;
    canvas.ariaValueMax = ride.recordCount - 1;
    canvas.onpointerdown = (pointer) => {
      canvas.setPointerCapture(pointer.pointerId);
      onSeek(this.#findEventAt(pointer)?.index ?? this.#toIndex(pointer.offsetX));
      this.#dragStartX = pointer.offsetX;
    };
    canvas.onpointermove = (pointer) => {
      const index = this.#toIndex(pointer.offsetX);
      const event = this.#findEventAt(pointer);
      canvas.title = event ? `${formatEventName(event, ride)}, ${ride.formatFrame(event.index)}` : ride.formatFrame(index);
      // A tap also moves the pointer slightly.
      const hasMoved = Math.abs(pointer.offsetX - this.#dragStartX) > SNAP_DISTANCE_PX / 2;
      if (canvas.hasPointerCapture(pointer.pointerId) && hasMoved) {
        this.#dragStartX = Infinity;
        onSeek(index);
      }
    };
  }

  /** Draws everything that is constant during playback. */
  drawBackground(events, markedIndices) {
    this.#events = events;
    const { context } = resetCanvas(this.canvas);
    context.textAlign = "left";
    for (const lane of LANES) {
      context.fillStyle = getThemeColor("muted");
      context.fillText(lane.name, 12, lane.top + lane.height / 2 + 4);
      this.#drawBar(context, "raised", TIMELINE_MARGIN_LEFT, lane.top, this.#width, lane.height);
    }
    this.#drawWarningLevels(context);
    this.#drawUncertainty(context);
    this.#drawTicks(context);
    for (const event of events) this.#drawEvent(context, event);
    context.fillStyle = getThemeColor("accent");
    context.textAlign = "center";
    for (const index of markedIndices) context.fillText("★", this.#toX(index + 0.5), 10);
    this.#background.width = this.canvas.width;
    this.#background.height = this.canvas.height;
    this.#background.getContext("2d").drawImage(this.canvas, 0, 0);
  }

  drawCursor(index) {
    const { context, width, height } = resetCanvas(this.canvas);
    context.drawImage(this.#background, 0, 0, width, height);
    this.#drawBar(context, "text", this.#toX(index + 0.5) - 1, 9, 2, 85);
    this.canvas.ariaValueNow = index;
    this.canvas.ariaValueText = this.ride.formatFrame(index);
  }

  get #width() {
    return this.canvas.clientWidth - TIMELINE_MARGIN_LEFT - TIMELINE_MARGIN_RIGHT;
  }

  #toX(index) {
    return TIMELINE_MARGIN_LEFT + (index / this.ride.recordCount) * this.#width;
  }

  #toIndex(x) {
    const { recordCount } = this.ride;
    return clamp(Math.floor(((x - TIMELINE_MARGIN_LEFT) / this.#width) * recordCount), 0, recordCount - 1);
  }

  /** On a long ride an event is narrower than a pixel, so a click within SNAP_DISTANCE_PX selects it. */
  #findEventAt({ offsetX, offsetY }) {
    const lane = findFloorIndex(LANES, offsetY, (item) => item.top);
    const getDistance = (event) => Math.abs(this.#toX(event.index + 0.5) - offsetX);
    const isNear = (event) => EVENT_KINDS[event.kind].lane === lane && getDistance(event) <= SNAP_DISTANCE_PX;
    return this.#events.filter(isNear).sort((a, b) => getDistance(a) - getDistance(b))[0];
  }

  #drawBar(context, colorName, ...bounds) {
    context.fillStyle = getThemeColor(colorName);
    context.beginPath();
    context.roundRect(...bounds, 3);
    context.fill();
  }

  #drawEvent(context, event) {
    const { color, lane } = EVENT_KINDS[event.kind];
    const { top, height } = LANES[lane];
    const left = this.#toX(event.startIndex);
    const width = Math.max(this.#toX(event.endIndex + 1) - left, 3);
    if (lane === 2) return this.#drawBar(context, color, left, top, width, 6);
    context.globalAlpha = 0.25;
    if (lane === 0) this.#drawBar(context, color, left, top + 5, width, height - 10);
    context.globalAlpha = 1;
    this.#drawBar(context, color, this.#toX(event.index + 0.5) - 2, top, 4, height);
  }

  /** Yields each pixel column's x, with the maximum of the `values` of its records. */
  *#iterateColumnMaxima(values) {
    for (let x = TIMELINE_MARGIN_LEFT; x < TIMELINE_MARGIN_LEFT + this.#width; x++) {
      const start = this.#toIndex(x);
      const isLast = x + 1 >= TIMELINE_MARGIN_LEFT + this.#width;
      const stop = isLast ? values.length : Math.max(this.#toIndex(x + 1), start + 1);
      yield [x, values.slice(start, stop).reduce((max, value) => Math.max(max, value))];
    }
  }

  #drawWarningLevels(context) {
    const { top, height } = LANES[1];
    const colors = WARNING_LEVEL_COLORS.map((name) => name && getThemeColor(name));
    for (const [x, level] of this.#iterateColumnMaxima(this.ride.warningLevels)) {
      if (!colors[level]) continue;
      context.fillStyle = colors[level];
      context.fillRect(x, top + 3, 1, height - 6);
    }
    // An empty lane would imply that the route was clear.
    context.fillStyle = getThemeColor("muted");
    if (!this.ride.warningLevels.some(Boolean)) context.fillText("not checked", TIMELINE_MARGIN_LEFT + 8, top + 13);
  }

  #drawUncertainty(context) {
    const { top, height } = LANES[2];
    context.fillStyle = getThemeColor("uncertain");
    context.globalAlpha = 0.55;
    for (const [x, percent] of this.#iterateColumnMaxima(this.ride.uncertainties)) {
      const barHeight = (percent / 100) * (height - 7);
      context.fillRect(x, top + height - barHeight, 1, barHeight);
    }
    context.globalAlpha = 1;
  }

  /** A single video gets time ticks. Otherwise each clip gets a tick, with its name or a still's number. */
  #drawTicks(context) {
    const { clips } = this.ride;
    const { times } = clips[0];
    let ticks = clips.map((clip, index) => [clip.firstIndex, clip.times ? clip.name : String(index + 1)]);
    if (clips.length === 1 && times) {
      const minStep = ((times.at(-1) - times[0]) * MIN_TICK_SPACING_PX) / this.#width;
      const step = TICK_STEPS_S.find((seconds) => seconds >= minStep) ?? minStep;
      ticks = [];
      for (let time = Math.ceil(times[0] / step) * step; time <= times.at(-1); time += step) {
        ticks.push([findFloorIndex(times, time + TIME_TOLERANCE_S), formatTime(time)]);
      }
    }
    context.fillStyle = getThemeColor("muted");
    let minX = 0;
    for (const [index, text] of ticks) {
      const x = Math.round(this.#toX(index));
      const right = x + 4 + context.measureText(text).width;
      if (x < minX || right > this.canvas.clientWidth) continue;
      context.fillRect(x, 93, 1, 12);
      context.fillText(text, x + 4, 105);
      minX = right + 16;
    }
  }
}
