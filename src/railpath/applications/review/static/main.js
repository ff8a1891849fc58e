// Connects the parts of the page. ride.js calls receiveRide.
"use strict";

const LONG_STEP_RECORDS = 25;
const HASH_UPDATE_INTERVAL_MS = 350;
const WARNING_NAMES = { stop: "Stop", caution: "Caution", unknown: "Not known to be clear" };

function receiveRide(summary) {
  if (!("requestVideoFrameCallback" in HTMLVideoElement.prototype && Map.groupBy)) {
    getElement("incomplete").textContent = "This browser is too old to keep results in sync with video. Please update it.";
    return;
  }
  showApplication();
  new ReviewPage(new Ride(summary));
}

class ReviewPage {
  #hashTimer = 0;
  #renderedIndex = null;
  /** The inputs of the last rendering of the stage; empty to force the next one. */
  #stageInputs = [];
  /** The record index shown for a link that could not be resolved, and the message about it. */
  #linkError = null;
  #layerCheckboxes = [...getElement("layers").querySelectorAll("input:not([name=setRouteOnly])")];

  constructor(ride) {
    const pauseAt = (index) => this.player.pauseAt(index);
    this.ride = ride;
    this.records = new RecordCache(ride, () => this.#renderFrame());
    this.player = new Player(ride, getElement("footage"), () => this.#renderFrame());
    this.timeline = new Timeline(ride, getElement("timeline"), (index) => this.player.seekTo(index));
    this.events = new EventList(ride, pauseAt, () => this.#renderAll());
    this.marks = new MarkList(ride, pauseAt, () => this.#renderAll());
    this.#renderHeader();
    this.#bindButtons();
    this.#bindKeys();
    new ResizeObserver(() => this.#renderAll()).observe(getElement("stage"));
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.#renderAll();
    onhashchange = () => this.#followLink();
    this.#followLink();
  }

  #renderHeader() {
    const { title, clips, recordCount, view, layers } = this.ride;
    document.title = `${title} · railpath review`;
    getElement("title").textContent = title;
    const seconds = clips.reduce((sum, { times }) => sum + (times ? times.at(-1) - times[0] : 0), 0);
    getElement("summary").textContent = joinParts(
      view === "cab" ? "From the cab" : "From the air",
      formatCount(recordCount, seconds ? "frame" : "image"),
      seconds && formatTime(Math.round(seconds)),
    );
    getElement("plan-view").hidden = !layers.includes("ground");
    getElement("set-route-only").hidden = !layers.includes("paths");
    for (const checkbox of this.#layerCheckboxes) checkbox.parentElement.hidden = !layers.includes(checkbox.name);
  }

  #bindButtons() {
    const actions = {
      "play": () => this.#togglePlayback(),
      "overlay": () => this.#togglePlayback(),
      "previous": () => this.#stepRecords(-1),
      "next": () => this.#stepRecords(1),
      "previous-event": () => this.#stepEvents(-1),
      "next-event": () => this.#stepEvents(1),
      "mark": () => this.marks.toggleMark(this.player.index),
      "copy-link": () => this.#copyLink(),
    };
    for (const [id, action] of Object.entries(actions)) getElement(id).onclick = action;
    getElement("speed").onchange = ({ target }) => (this.player.speed = Number(target.value));
    getElement("layers").onchange = () => this.#renderAll();
    const tabs = document.querySelectorAll("[role=tab]");
    for (const tab of tabs) {
      tab.onclick = () => {
        for (const other of tabs) {
          other.ariaSelected = other === tab;
          getElement(other.getAttribute("aria-controls")).hidden = other !== tab;
        }
      };
    }
  }

  #bindKeys() {
    bindShortcuts({
      " ": () => this.#togglePlayback(),
      "ArrowLeft": (event) => this.#stepRecords(event.shiftKey ? -LONG_STEP_RECORDS : -1),
      "ArrowRight": (event) => this.#stepRecords(event.shiftKey ? LONG_STEP_RECORDS : 1),
      "ArrowUp": () => this.#stepEvents(-1),
      "ArrowDown": () => this.#stepEvents(1),
      "Home": () => this.player.pauseAt(0),
      "End": () => this.player.pauseAt(this.ride.recordCount),
      "m": () => this.marks.toggleMark(this.player.index),
      "o": () => this.#toggleLayers(),
      "s": () => this.ride.layers.includes("paths") && getElement("set-route-only").control.click(),
    });
  }

  #togglePlayback() {
    if (this.player.isPlaying) this.player.pauseAt();
    else this.player.play();
  }

  #stepRecords(count) {
    this.#linkError = null;
    this.player.pauseAt(this.player.index + count);
  }

  #stepEvents(direction) {
    const remaining = this.events.visibleEvents.filter((event) => (event.index - this.player.index) * direction > 0);
    if (remaining.length) this.player.pauseAt(remaining.at(direction > 0 ? 0 : -1).index);
  }

  #toggleLayers() {
    const isAnyChecked = this.#layerCheckboxes.some((checkbox) => checkbox.checked && !checkbox.parentElement.hidden);
    for (const checkbox of this.#layerCheckboxes) checkbox.checked = !isAnyChecked;
    this.#renderAll();
  }

  #followLink() {
    const { index, message } = parseLink(this.ride, location.hash);
    this.#linkError = message ? { index, message } : null;
    this.player.pauseAt(index);
  }

  #writeHash() {
    const { clip, frame } = this.ride.getFrame(this.player.index);
    const parameters = new URLSearchParams(this.ride.hasMultipleSources ? { source: clip.name, frame } : { frame });
    if (location.hash !== `#${parameters}`) history.replaceState(null, "", `#${parameters}`);
  }

  /** Throttled, since Safari refuses more than 100 changes in 30 s. */
  #updateHash() {
    if (this.#hashTimer || this.#linkError) return;
    this.#writeHash();
    const { index } = this.player;
    this.#hashTimer = setTimeout(() => {
      this.#hashTimer = 0;
      if (this.player.index !== index) this.#updateHash();
    }, HASH_UPDATE_INTERVAL_MS);
  }

  async #copyLink() {
    this.#writeHash();
    const button = getElement("copy-link");
    try {
      await navigator.clipboard.writeText(location.href);
      button.textContent = "Copied";
      setTimeout(() => (button.textContent = "Copy link"), 1500);
    } catch {
      prompt("The link to this frame", location.href);
    }
  }

  #renderAll() {
    this.timeline.drawBackground(this.events.visibleEvents, this.marks.indices);
    this.#stageInputs = [];
    this.#renderFrame();
  }

  #renderFrame() {
    const { index, isPlaying } = this.player;
    const { clip, frame, time } = this.ride.getFrame(index);
    if (this.#linkError?.index !== index) this.#linkError = null;
    // The requested record loads while the video seeks.
    this.records.getRecord(index);
    this.#renderStage();
    getElement("clock").textContent = time === null ? `${index + 1} of ${this.ride.recordCount}` : formatTime(time, 2);
    getElement("frame").textContent = joinParts(time !== null && `frame ${frame}`, this.ride.hasMultipleSources && clip.name);
    getElement("play").ariaPressed = isPlaying;
    getElement("mark").ariaPressed = this.marks.isMarked(index);
    this.timeline.drawCursor(index);
    this.events.highlightEvents(index);
    if (index !== this.#renderedIndex) this.#updateHash();
    this.#renderedIndex = index;
  }

  #renderStage() {
    const { displayedIndex, isHeld, errorMessage } = this.player;
    const record = displayedIndex === null ? undefined : this.records.getRecord(displayedIndex);
    const inputs = [displayedIndex, record, isHeld, errorMessage, this.#linkError];
    if (inputs.every((input, index) => input === this.#stageInputs[index])) return;
    this.#stageInputs = inputs;
    const layers = new Set([...getElement("layers").querySelectorAll(":checked")].map((checkbox) => checkbox.name));
    const overlay = getElement("overlay");
    const status = getElement("facts");
    const [left, top] = record ? computeImageBounds(overlay, record.size) : [0, 0];
    status.style.inset = `${top}px ${left}px auto`;
    status.replaceChildren(...(record ? createStatusBadges(record, layers) : []));
    const getBounds = (badge) => [left + badge.offsetLeft, top + badge.offsetTop, badge.offsetWidth, badge.offsetHeight];
    drawOverlay(overlay, record, layers, [...status.children].map(getBounds));
    overlay.classList.toggle("held", isHeld);
    if (!getElement("plan-view").hidden) drawPlanView(getElement("plan"), record, layers, this.ride.medianSight);
    const recordError = record === null && "Some of review-files/records is missing. Copy the whole directory.";
    const message = this.#linkError?.message || errorMessage || recordError || "";
    if (getElement("notice").textContent !== message) getElement("notice").textContent = message;
    getElement("notice").hidden = !message;
    getElement("stage").dataset.shown = record && !isHeld ? displayedIndex : "";
  }
}

/** Returns the record index of #frame=120, #t=4.8 or #source=b.mp4&frame=120, with a message if there is none. */
function parseLink(ride, hash) {
  const parameters = new URLSearchParams(hash.slice(1));
  const name = parameters.get("source") ?? ride.clips[0].name;
  const clips = ride.findClips(name);
  if (!clips) return { index: 0, message: `The link names ${name}, which is not in this page. This is ${ride.clips[0].name}.` };
  if (parameters.has("t")) {
    const time = Number(parameters.get("t"));
    const { firstIndex, times } = clips.findLast((clip) => clip.times?.[0] <= time) ?? clips[0];
    const offset = times ? findFloorIndex(times, time + TIME_TOLERANCE_S) : 0;
    const isNear = Math.abs(times?.[offset] - time) <= MAX_HOLD_S;
    const message = `The link names ${parameters.get("t")} s of ${name}, which has no record.`;
    return { index: firstIndex + offset, message: isNear ? "" : message };
  }
  const frame = parameters.has("frame") ? Number(parameters.get("frame")) : clips[0].frames[0];
  const index = ride.findIndex(clips, frame);
  const actual = ride.getFrame(index).frame;
  const message = `The link names frame ${parameters.get("frame")} of ${name}, which has no record. This is frame ${actual}.`;
  return { index, message: actual === frame ? "" : message };
}

function createStatusBadges(record, layers) {
  const [lines, noun] = record.view === "cab" ? [record.paths, "route"] : [record.tracks, "track"];
  const setIndex = record.paths.findIndex((path) => path.set);
  const { score, sight_m, radius_m } = lines[Math.max(setIndex, 0)] ?? {};
  const texts = [
    lines.length ? `${formatCount(lines.length, noun)} · score ${score.toFixed(2)}` : `No ${noun}`,
    record.paths.length > (layers.has("setRouteOnly") ? 0 : 1) && setIndex < 0 && "No route is known to be set",
    "clear_m" in record && `Clear for ${formatMetres(record.clear_m)}`,
    "speed_m_s" in record && `${Math.round(record.speed_m_s * 3.6)} km/h`,
    "stopping_m" in record && `Stops in ${formatMetres(record.stopping_m)}`,
    sight_m && `Sight ${formatMetres(sight_m)}`,
    radius_m && `Curve ${formatMetres(Math.abs(radius_m))} ${radius_m > 0 ? "left" : "right"}`,
  ];
  const badges = texts.filter(Boolean).map((text) => createElement("span", {}, text));
  if (setIndex >= 0 && lines.length > 1) {
    const swatch = createElement("i", { className: "swatch", style: `background: ${getRouteColor(setIndex)}` });
    badges.splice(1, 0, createElement("span", {}, swatch, "Set route"));
  }
  if (record.warning in WARNING_NAMES) {
    const cause = record.cause || (record.warning !== "unknown" && "held from an earlier frame");
    const text = [WARNING_NAMES[record.warning], cause].filter(Boolean).join(": ");
    badges.unshift(createElement("span", { className: record.warning }, text));
  }
  return badges;
}
