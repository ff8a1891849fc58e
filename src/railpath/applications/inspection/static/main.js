// Connects the parts of the page. inspection.js calls receiveInspection.
"use strict";

/** In descending order of urgency. */
const FINDING_KINDS = {
  obstruction: { name: "Obstruction", color: "stop" },
  changed: { name: "Changed", color: "jumpy" },
  vegetation: { name: "Vegetation", color: "accent" },
  vehicle: { name: "Vehicle", color: "switch" },
  hidden: { name: "Hidden", color: "unknown" },
};

const formatKm = (km) => `km ${km.toFixed(3)}`;
const formatTrack = ({ id, line }) => joinParts(line, `track ${id}`);

function receiveInspection(inspection) {
  showApplication();
  new InspectionPage(inspection);
}

class InspectionPage {
  #hiddenKinds = new Set();
  #rows = new Map();
  #selection = { trackIndex: 0, distance: 0 };

  constructor(inspection) {
    const select = (selection) => this.#select(selection);
    this.inspection = inspection;
    this.overview = new Overview(inspection, getElement("overview"), select);
    this.strips = new StripView(inspection, getElement("strips"), select);
    for (const finding of inspection.findings) this.#rows.set(finding, this.#createRow(finding));
    this.#renderHeader();
    this.#renderList();
    getElement("zoom-in").onclick = () => this.overview.zoomBy(2);
    getElement("zoom-out").onclick = () => this.overview.zoomBy(0.5);
    getElement("zoom-all").onclick = () => this.overview.fitAll();
    bindShortcuts({ ArrowUp: () => this.#stepFindings(-1), ArrowDown: () => this.#stepFindings(1) });
    onhashchange = () => this.#followLink();
    this.#followLink();
    this.overview.fitAll();
  }

  #renderHeader() {
    const { title, summary, warnings } = this.inspection;
    document.title = `${title} · railpath inspect`;
    getElement("title").textContent = title;
    getElement("summary").textContent = joinParts(
      `${summary.inspected_km.toFixed(2)} km of track`,
      `${summary.occluded_km.toFixed(2)} km not visible`,
      summary.before_shift_m !== null && `surveys ${summary.before_shift_m.toFixed(1)} m apart`,
    );
    getElement("warnings").append(...warnings.map((text) => createElement("p", {}, text)));
    for (const [kind, { name, color }] of Object.entries(FINDING_KINDS)) {
      if (kind === "changed" && summary.compared_km === null) continue;
      const onChange = (isChecked) => {
        this.#hiddenKinds[isChecked ? "delete" : "add"](kind);
        this.#renderList();
        this.#renderSelection();
      };
      getElement("kinds").append(createFilterChip(kind, `${name} ${summary[kind]}`, color, onChange));
    }
  }

  #createRow(finding) {
    const { name, color } = FINDING_KINDS[finding.kind];
    const row = createElement(
      "button",
      { className: "row", onclick: () => this.#select({ finding }) },
      createElement("b", {}, name),
      createElement("time", {}, formatKm(finding.km)),
      createElement("small", {}, joinParts(formatTrack(this.inspection.tracks[finding.trackIndex]), `${finding.length_m} m`, finding.detail)),
    );
    return setKindColor(row, color);
  }

  #renderList() {
    this.visibleFindings = this.inspection.findings.filter((finding) => !this.#hiddenKinds.has(finding.kind));
    getElement("findings").replaceChildren();
    for (const finding of this.visibleFindings) getElement("findings").append(this.#rows.get(finding));
  }

  /** #finding=3 selects the finding whose `id` is 3 in the CSV. */
  #followLink() {
    const id = new URLSearchParams(location.hash.slice(1)).get("finding");
    const finding = this.inspection.findings[(id ?? 1) - 1];
    if (finding) return this.#select({ finding });
    this.#select({ trackIndex: 0, distance: 0 });
    if (id !== null) getElement("caption").prepend(createElement("b", {}, `This report has no finding ${id}.`));
  }

  #stepFindings(direction) {
    const index = this.visibleFindings.indexOf(this.#selection.finding);
    const finding = this.visibleFindings[index < 0 ? 0 : index + direction];
    if (finding) this.#select({ finding });
  }

  #select(selection) {
    const { finding } = selection;
    this.#rows.get(this.#selection.finding)?.removeAttribute("aria-current");
    this.#selection = finding ? { finding, trackIndex: finding.trackIndex, distance: finding.distance } : selection;
    if (finding) {
      this.#rows.get(finding).ariaCurrent = "true";
      scrollToRow(getElement("findings"), this.#rows.get(finding));
      history.replaceState(null, "", `#finding=${this.inspection.findings.indexOf(finding) + 1}`);
    }
    this.#renderSelection();
  }

  #renderSelection() {
    const { finding, trackIndex } = this.#selection;
    const track = this.inspection.tracks[trackIndex];
    const [heading, text] = finding
      ? [`${FINDING_KINDS[finding.kind].name} at ${formatKm(finding.km)}`, describeFinding(finding, track)]
      : [formatTrack(track), `${formatKm(track.startKm)} to ${track.endKm.toFixed(3)}`];
    getElement("caption").replaceChildren(createElement("b", {}, heading), createElement("span", { className: "muted" }, text));
    this.strips.update(this.visibleFindings, this.#selection);
    this.overview.update(this.visibleFindings, this.#selection);
  }
}

function describeFinding({ detail, length_m, offset_m, score, radius_m, spacing_m }, track) {
  return joinParts(
    formatTrack(track),
    detail,
    `${length_m} m long`,
    offset_m && `${Math.abs(offset_m)} m ${offset_m > 0 ? "right" : "left"}`,
    `score ${score.toFixed(2)}`,
    radius_m === null ? "straight" : `radius ${Math.abs(radius_m)} m`,
    spacing_m !== null && `next track ${spacing_m.toFixed(1)} m`,
  );
}
