// One track's strips, now and before, in a single horizontally scrolling view.
"use strict";

const STRIP_PX_PER_METRE = 12.5;
const STRIP_WIDTH_M = 11.2;
/** The ruler below a strip, at the strip's scale. */
const RULER_HEIGHT_M = 3.4;
const BOX_PADDING_M = 0.6;

const toCssLength = (metres) => `${metres * STRIP_PX_PER_METRE}px`;

class StripView {
  /** `onSelect` takes { finding }. */
  constructor(inspection, container, onSelect) {
    this.inspection = inspection;
    this.container = container;
    this.onSelect = onSelect;
  }

  /** Shows the selected track with its `findings`, scrolled to the selected distance. */
  update(findings, { finding, trackIndex, distance }) {
    const track = this.inspection.tracks[trackIndex];
    const onTrack = findings.filter((item) => item.trackIndex === trackIndex);
    const hasBefore = this.inspection.summary.compared_km !== null;
    const surveys = hasBefore ? { current: "Now", before: "Before" } : { current: "" };
    const rows = Object.entries(surveys).map(([key, title]) => {
      const row = createElement("div", { className: `strip ${key}` }, ...this.#createImages(track, key));
      row.append(...onTrack.map((item) => this.#createBox(item, item === finding)));
      if (title) row.append(createElement("span", {}, title));
      Object.assign(row.style, { width: toCssLength(track.length), height: toCssLength(STRIP_WIDTH_M + RULER_HEIGHT_M) });
      return row;
    });
    this.container.replaceChildren(...rows);
    this.container.scrollLeft = distance * STRIP_PX_PER_METRE - this.container.clientWidth / 2;
  }

  #createImages(track, key) {
    return track.sections.map((section, index) => {
      const message = key === "before" ? "Not compared" : "No imagery";
      const element = section[key]
        ? createElement("img", { loading: "lazy", src: `strips/${section[key]}`, alt: `strips/${section[key]}` })
        : createElement("div", { className: "missing" }, message);
      const { sectionLength } = this.inspection;
      element.style.left = toCssLength(index * sectionLength);
      // Without a width, a lazy image whose left edge is out of view would never load.
      element.style.width = toCssLength(Math.min(sectionLength, track.length - index * sectionLength));
      return element;
    });
  }

  #createBox(finding, isSelected) {
    const { distance, length_m, offset_m, kind } = finding;
    const { halfWidth } = this.inspection;
    const isLong = length_m > 2 * halfWidth;
    const halfHeight = (isLong ? halfWidth : Math.max(length_m / 2, 0.5)) + BOX_PADDING_M;
    const box = createElement("button", { className: "box", title: FINDING_KINDS[kind].name, ariaCurrent: isSelected });
    box.onclick = () => this.onSelect({ finding });
    Object.assign(box.style, {
      left: toCssLength(distance - length_m / 2 - BOX_PADDING_M),
      width: toCssLength(length_m + 2 * BOX_PADDING_M),
      top: toCssLength(STRIP_WIDTH_M / 2 + (isLong ? 0 : offset_m) - halfHeight),
      height: toCssLength(2 * halfHeight),
    });
    return setKindColor(box, FINDING_KINDS[kind].color);
  }
}
