// Pages work without this script. It adds live updates, local times, forms that answer in place, hover and zoom.

import { all, attribute, within } from "./dom.js";
import { startForms } from "./forms.js";
import { startLiveUpdates } from "./live.js";
import { formats, localise } from "./times.js";

// Charts: a readout under the pointer, and dragging to zoom.

const [pointer, readout] = ["pointer", "readout"].map((id) =>
  document.body.appendChild(Object.assign(document.createElement("div"), { id, hidden: true }))
);

/** @type {number | null} */
let dragStart = null;

/**
 * @param {HTMLElement} plot
 * @param {number} clientX
 * @returns {{share: number, date: Date}}
 */
function momentAt(plot, clientX) {
  const box = plot.getBoundingClientRect();
  const figure = plot.parentElement || plot;
  const [start, end] = ["data-start", "data-end"].map((name) => Date.parse(attribute(figure, name)));
  const share = Math.min(1, Math.max(0, (clientX - box.left) / box.width));
  return { share, date: new Date(start + share * (end - start)) };
}

/**
 * @param {HTMLElement} series
 * @param {number} x from 0 to 1000
 * @returns {string}
 */
function readingAt(series, x) {
  const points = attribute(series, "data-points").split(" ").map((point) => point.split(":"));
  const [at, value] = points.reduce((a, b) => (Math.abs(Number(b[0]) - x) < Math.abs(Number(a[0]) - x) ? b : a));
  const unit = attribute(series.closest("figure") || series, "data-unit");
  return `${series.dataset.title}: ${value && Math.abs(Number(at) - x) < 20 ? `${value} ${unit}` : "no data"}`;
}

document.addEventListener("pointermove", (event) => {
  const plot = within(event, ".plot");
  pointer.hidden = readout.hidden = !plot;
  if (!plot) return;
  const box = plot.getBoundingClientRect();
  const { share, date } = momentAt(plot, event.clientX);
  const from = dragStart === null ? event.clientX : dragStart;
  const [left, width] = [Math.min(from, event.clientX), Math.abs(from - event.clientX)];
  const area = { left, width, top: box.top, height: box.height };
  for (const [name, pixels] of Object.entries(area)) pointer.style.setProperty(name, `${pixels}px`);
  const readings = all("[data-points]", plot).map((series) => readingAt(series, share * 1000));
  readout.textContent = [formats.moment.format(date), ...readings].join("\n");
  readout.style.top = `${box.top + 4}px`;
  readout.style.left = `${event.clientX + (share > 0.6 ? -readout.offsetWidth - 12 : 12)}px`;
});

document.addEventListener("pointerdown", (event) => {
  const plot = within(event, ".page-link .plot");
  dragStart = plot && event.button === 0 ? event.clientX : null;
  if (plot) plot.setPointerCapture(event.pointerId);
});

document.addEventListener("pointerup", (event) => {
  const plot = within(event, ".plot");
  const from = dragStart;
  dragStart = null;
  if (!plot || from === null || Math.abs(event.clientX - from) < 8) return;
  const [start, end] = [from, event.clientX].map((x) => momentAt(plot, x).date.getTime()).sort((a, b) => a - b);
  const address = new URL(location.href);
  address.searchParams.delete("range");
  address.searchParams.set("start", new Date(Math.floor(start / 1000) * 1000).toISOString());
  address.searchParams.set("end", new Date(Math.ceil(end / 1000) * 1000).toISOString());
  location.assign(address.href);
});

// The map: a double click zooms in and out, and a zoomed map can be dragged.

document.addEventListener("dblclick", (event) => {
  const map = within(event, ".map");
  if (!(map instanceof SVGSVGElement)) return;
  const view = map.viewBox.baseVal;
  const toScreen = map.getScreenCTM() || new DOMMatrix();
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(toScreen.inverse());
  const box = map.classList.toggle("zoomed")
    ? [x - view.width / 6, y - view.height / 6, view.width / 3, view.height / 3]
    : [0, 0, view.width * 3, view.height * 3];
  map.setAttribute("viewBox", box.join(" "));
});

document.addEventListener("pointermove", (event) => {
  const map = within(event, ".map.zoomed");
  if (!(map instanceof SVGSVGElement) || event.buttons !== 1) return;
  const scale = (map.getScreenCTM() || new DOMMatrix()).a;
  map.viewBox.baseVal.x -= event.movementX / scale;
  map.viewBox.baseVal.y -= event.movementY / scale;
});

document.documentElement.classList.add("scripted");
localise(document);
startLiveUpdates();
startForms();
