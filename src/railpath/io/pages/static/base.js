// DOM, canvas and keyboard functions that the pages share. User text enters a page only as a text node.
"use strict";

const getElement = (id) => document.getElementById(id);
const clamp = (value, min, max) => Math.min(Math.max(value, min), max);
const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const joinParts = (...parts) => parts.filter(Boolean).join(" · ");
const getThemeColor = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** Sets the CSS variable --kind of `element` to the theme color `colorName`, and returns `element`. */
function setKindColor(element, colorName) {
  element.style.setProperty("--kind", `var(--${colorName})`);
  return element;
}

/** Returns a checked filter chip. `onChange` takes whether it is checked. */
function createFilterChip(name, text, colorName, onChange) {
  const checkbox = createElement("input", { type: "checkbox", name, checked: true });
  checkbox.onchange = () => onChange(checkbox.checked);
  return setKindColor(createElement("label", { className: "chip" }, checkbox, text), colorName);
}

/** Scrolls only `list`. On a small screen, scrollIntoView would scroll the whole page. */
function scrollToRow(list, row) {
  const rowBounds = row.getBoundingClientRect();
  const { top, bottom } = list.getBoundingClientRect();
  list.scrollTop += Math.min(rowBounds.top - top, 0) + Math.max(rowBounds.bottom - bottom, 0);
}

/** Clears a canvas, and returns a context at the device's resolution whose units are CSS pixels. */
function resetCanvas(canvas) {
  const width = canvas.clientWidth;
  const height = canvas.clientHeight;
  const deviceWidth = Math.round(width * devicePixelRatio);
  const deviceHeight = Math.round(height * devicePixelRatio);
  if (canvas.width !== deviceWidth) canvas.width = deviceWidth;
  if (canvas.height !== deviceHeight) canvas.height = deviceHeight;
  const context = canvas.getContext("2d");
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width, height);
  context.font = `12px ${getComputedStyle(canvas).fontFamily}`;
  context.lineJoin = "round";
  return { context, width, height };
}

function tracePolyline(context, points) {
  context.beginPath();
  for (const point of points) context.lineTo(...point);
}

function strokePolyline(context, points, color, width, isDashed = false) {
  tracePolyline(context, points);
  context.strokeStyle = color;
  context.lineWidth = width;
  context.setLineDash(isDashed ? [4 + width, 4 + width] : []);
  context.stroke();
  context.setLineDash([]);
}

/** Binds `actions`, by the value of KeyboardEvent.key. A control keeps its own keys only if Tab focused it. */
function bindShortcuts(actions) {
  let isTabbing = false;
  let tabbedControl = null;
  addEventListener("focusin", ({ target }) => (tabbedControl = isTabbing ? target : null));
  addEventListener("keyup", () => (isTabbing = false));
  addEventListener("pointerdown", () => {
    isTabbing = false;
    tabbedControl = null;
  });
  addEventListener("click", ({ detail, target }) => {
    if (detail && !target.closest("select")) setTimeout(() => document.activeElement.blur());
  });
  addEventListener("keydown", (event) => {
    isTabbing = event.key === "Tab";
    const action = actions[event.key] ?? actions[event.key.toLowerCase()];
    const selector = event.key === " " ? "button, input, select" : "select";
    const isConsumed = event.target === tabbedControl && event.target.matches(selector);
    if (!action || isConsumed || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action(event);
  });
}

function showApplication() {
  getElement("incomplete").hidden = true;
  getElement("app").hidden = false;
}
