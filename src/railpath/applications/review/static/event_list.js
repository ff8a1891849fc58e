// The list of events, with a filter for each kind.
"use strict";

const EVENT_KINDS = {
  "switch": { name: "Facing switch", color: "switch", lane: 0 },
  "trailing switch": { name: "Trailing switch", color: "trailing", lane: 0 },
  "crossing": { name: "Crossing", color: "crossing", lane: 0 },
  "stop": { name: "Stop", color: "stop", lane: 1 },
  "caution": { name: "Caution", color: "caution", lane: 1 },
  "lost route": { name: "Lost", color: "unknown", lane: 2 },
  "doubtful": { name: "Doubtful", color: "uncertain", lane: 2 },
  "jumpy": { name: "Jumpy", color: "jumpy", lane: 2 },
};

function formatEventName(event, ride) {
  if (event.kind !== "switch") return EVENT_KINDS[event.kind].name;
  if (ride.view === "overhead") return "Switch";
  return event.set ? `Switch, set ${event.set}` : "Switch, setting not read";
}

class EventList {
  #rows = new Map();
  #hiddenKinds = new Set();
  #currentEvents = [];

  /** `onSelect` takes a record index, and `onFilter` is called when a kind is hidden or shown. */
  constructor(ride, onSelect, onFilter) {
    this.ride = ride;
    getElement("event-count").textContent = ride.events.length;
    for (const event of ride.events) this.#rows.set(event, this.#createRow(event, onSelect));
    this.#renderRows();
    for (const [kind, { name, color }] of Object.entries(EVENT_KINDS)) {
      const count = ride.events.filter((event) => event.kind === kind).length;
      const text = `${kind === "switch" && ride.view === "overhead" ? "Switch" : name} ${count}`;
      const onChange = (isChecked) => {
        this.#hiddenKinds[isChecked ? "delete" : "add"](kind);
        this.#renderRows();
        onFilter();
      };
      if (count) getElement("kinds").append(createFilterChip(kind, text, color, onChange));
    }
  }

  /** Highlights the events that contain the record `index`. */
  highlightEvents(index) {
    const current = this.visibleEvents.filter((event) => event.startIndex <= index && index <= event.endIndex);
    const entered = current.find((event) => !this.#currentEvents.includes(event));
    for (const event of this.#currentEvents) this.#rows.get(event).ariaCurrent = "false";
    for (const event of current) this.#rows.get(event).ariaCurrent = "true";
    this.#currentEvents = current;
    if (entered) scrollToRow(getElement("events"), this.#rows.get(entered));
  }

  #renderRows() {
    this.visibleEvents = this.ride.events.filter((event) => !this.#hiddenKinds.has(event.kind));
    getElement("events").replaceChildren();
    for (const event of this.visibleEvents) getElement("events").append(this.#rows.get(event));
  }

  #createRow(event, onSelect) {
    const { ride } = this;
    const { color, lane } = EVENT_KINDS[event.kind];
    const { time } = ride.getFrame(event.index);
    const seconds = ride.getFrame(event.endIndex).time - ride.getFrame(event.startIndex).time;
    const duration = seconds < 60 ? `${seconds.toFixed(1)} s` : formatTime(seconds);
    const durationText = seconds >= 0.05 && (lane ? `for ${duration}` : `in view for ${duration}`);
    const row = createElement(
      "button",
      { className: "row", onclick: () => onSelect(event.index) },
      createElement("b", {}, formatEventName(event, ride)),
      createElement("time", {}, time === null ? "" : formatTime(time, 1)),
      createElement("small", {}, joinParts(event.detail, durationText)),
      createElement("small", { className: "name" }, ride.formatSource(event.index)),
    );
    return setKindColor(row, color);
  }
}
