// The proposals and the frames that are marked for labelling.
"use strict";

const STORAGE_PREFIX = "railpath marks ";

class MarkList {
  /** The marked frame numbers, by source id. Each source has its own storage key, so other sources do not matter. */
  #frames = new Map();
  #starButtons = new Map();
  #clipsBySourceId;

  /** `onSelect` takes a record index, and `onChange` is called when the marks have changed. */
  constructor(ride, onSelect, onChange) {
    this.ride = ride;
    this.onSelect = onSelect;
    this.#clipsBySourceId = Map.groupBy(ride.clips, (clip) => clip.sourceId);
    getElement("proposals").append(...ride.proposals.map((index) => this.#createCard(index)));
    getElement("command").textContent = `railpath review ${ride.records} --marks marks.json --out to-label`;
    getElement("mark-all").onclick = () => this.#setMarks(ride.proposals, true);
    getElement("unmark-all").onclick = () => confirm("Clear all marks?") && this.#setMarks(this.indices, false);
    getElement("save-marks").onclick = () => this.#downloadMarks();
    this.#loadMarks();
    this.onChange = onChange;
    // The page may be open in another tab.
    addEventListener("storage", () => this.#loadMarks());
  }

  isMarked(index) {
    const { clip, frame } = this.ride.getFrame(index);
    return this.#frames.get(clip.sourceId)?.has(frame) ?? false;
  }

  toggleMark(index) {
    this.#setMarks([index], !this.isMarked(index));
  }

  #loadMarks() {
    try {
      this.#migrateLegacyMarks();
      for (const sourceId of this.#clipsBySourceId.keys()) {
        const frames = JSON.parse(localStorage.getItem(STORAGE_PREFIX + sourceId));
        if (frames) this.#frames.set(sourceId, new Set(frames));
      }
    } catch {
      this.#warnOfStorageFailure();
    }
    this.#renderMarks();
  }

  /** Version 0.5.0 stored JSON of [name, frame] for all sources under one key, which is left unchanged. */
  #migrateLegacyMarks() {
    const entries = JSON.parse(localStorage.getItem(STORAGE_PREFIX + this.ride.legacyKey)) ?? [];
    const marks = entries.map((entry) => JSON.parse(entry));
    const getSourceId = ([name]) => this.ride.clipsByLegacyHash.get(hashLegacyName(name))?.[0].sourceId;
    for (const [sourceId, group] of Map.groupBy(marks, getSourceId)) {
      const key = STORAGE_PREFIX + sourceId;
      if (sourceId && !localStorage.getItem(key)) localStorage.setItem(key, JSON.stringify(group.map(([, frame]) => frame)));
    }
  }

  #setMarks(indices, isMarked) {
    for (const index of indices) {
      const { clip, frame } = this.ride.getFrame(index);
      const frames = this.#frames.get(clip.sourceId) ?? new Set();
      frames[isMarked ? "add" : "delete"](frame);
      this.#frames.set(clip.sourceId, frames);
      try {
        localStorage.setItem(STORAGE_PREFIX + clip.sourceId, JSON.stringify([...frames]));
      } catch {
        this.#warnOfStorageFailure();
      }
    }
    this.#renderMarks();
  }

  #warnOfStorageFailure() {
    getElement("save-marks").textContent = "Save the list: this browser keeps no marks";
    onbeforeunload = (event) => void (this.indices.length && event.preventDefault());
  }

  #renderMarks() {
    const { ride } = this;
    const indices = [...this.#frames].flatMap(([sourceId, frames]) =>
      [...frames].map((frame) => ride.findIndex(this.#clipsBySourceId.get(sourceId), frame)),
    );
    this.indices = [...new Set(indices)].filter((index) => this.isMarked(index)).sort((a, b) => a - b);
    const createButton = (index) =>
      createElement("button", { className: "name", onclick: () => this.onSelect(index) }, ride.formatFrame(index));
    getElement("marks").replaceChildren(...this.indices.map(createButton));
    getElement("mark-count").textContent = this.indices.length || "";
    getElement("save-marks").disabled = getElement("unmark-all").disabled = !this.indices.length;
    for (const [index, button] of this.#starButtons) {
      button.ariaPressed = this.isMarked(index);
      button.textContent = this.isMarked(index) ? "★" : "☆";
    }
    this.onChange?.();
  }

  #createCard(index) {
    const name = this.ride.formatFrame(index);
    const thumbnail = createElement("img", { loading: "lazy", src: `review-files/proposals/${index}.jpg`, alt: "" });
    const caption = createElement(
      "small",
      {},
      createElement("span", { className: "name" }, name),
      createElement("span", { className: "muted" }, `${this.ride.uncertainties[index]}% uncertain`),
    );
    const link = createElement("button", { className: "link", onclick: () => this.onSelect(index) }, thumbnail, caption);
    const star = createElement("button", { className: "star", ariaLabel: `Mark ${name}` });
    star.onclick = () => this.toggleMark(index);
    this.#starButtons.set(index, star);
    return createElement("div", { className: "card" }, link, star);
  }

  #downloadMarks() {
    const marks = this.indices
      .map((index) => this.ride.getFrame(index))
      .map(({ clip, frame, time }) => ({ source: clip.name, source_id: clip.sourceId, frame, time }));
    const blob = new Blob([JSON.stringify({ marks }, null, 1)], { type: "application/json" });
    createElement("a", { href: URL.createObjectURL(blob), download: "marks.json" }).click();
  }
}
