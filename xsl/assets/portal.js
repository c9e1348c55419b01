// Pages work without this script. It adds live updates, local times, hover and zoom.

const POLL_MS = 2000;
const PATIENCE_MS = 10000;
const TYPING_PAUSE_MS = 300;

/**
 * @param {string} selector
 * @param {ParentNode} root
 * @returns {HTMLElement[]}
 */
const all = (selector, root = document) => Array.from(root.querySelectorAll(selector));

/**
 * @param {Event} event
 * @param {string} selector
 * @returns {HTMLElement | null}
 */
const within = (event, selector) => (event.target instanceof Element ? event.target.closest(selector) : null);

/** @type {(element: Element, name: string) => string} */
const attribute = (element, name) => element.getAttribute(name) || "";

// Times. The server writes UTC, and names it.

/** @type {(options: Intl.DateTimeFormatOptions) => Intl.DateTimeFormat} */
const timeFormat = (options) =>
  new Intl.DateTimeFormat(undefined, { hourCycle: "h23", hour: "2-digit", minute: "2-digit", ...options });
const formats = {
  moment: timeFormat({ month: "short", day: "numeric", second: "2-digit", timeZoneName: "short" }),
  clock: timeFormat({ second: "2-digit", timeZoneName: "short" }),
  seconds: timeFormat({ second: "2-digit" }),
  minutes: timeFormat({}),
  days: timeFormat({ month: "short", day: "numeric" }),
};

/**
 * RFC 3339 with the offset of that moment, which stays exact in the hour that a clock change repeats.
 * @param {Date} date
 * @returns {string}
 */
function withOffset(date) {
  const minutes = -date.getTimezoneOffset();
  const offset = new Date(Math.abs(minutes) * 60000).toISOString().slice(11, 16);
  const local = new Date(date.getTime() + minutes * 60000).toISOString().replace(/(\.000)?Z$/, "");
  return `${local}${minutes < 0 ? "-" : "+"}${offset}`;
}

/** @param {ParentNode} root */
function localise(root) {
  for (const time of all("time", root)) {
    const date = new Date(attribute(time, "datetime"));
    if (time.matches(".age")) time.title = formats.moment.format(date);
    else time.textContent = (time.matches(".clock") ? formats.clock : formats.moment).format(date);
  }
  for (const tick of all(".tick", root)) {
    const step = Number(tick.dataset.step);
    const format = step < 60000 ? formats.seconds : step < 43200000 ? formats.minutes : formats.days;
    tick.textContent = format.format(new Date(attribute(tick, "data-time")));
  }
  for (const input of all("input.instant", root))
    input.setAttribute("value", withOffset(new Date(attribute(input, "value"))));
}

// Live updates: fetch the same page again, and change only what differs.

/**
 * @param {Node} shown
 * @param {Node} fresh
 */
function morph(shown, fresh) {
  if (shown.nodeName !== fresh.nodeName) return void (shown.parentNode && shown.parentNode.replaceChild(fresh, shown));
  if (!(shown instanceof Element && fresh instanceof Element)) {
    if (shown.nodeValue !== fresh.nodeValue) shown.nodeValue = fresh.nodeValue;
    return;
  }
  if (shown.matches("form.editor, form.controls, details[open]") && shown.className === fresh.className) return;
  if (!shown.matches(".zoomed")) {
    for (const name of shown.getAttributeNames()) if (!fresh.hasAttribute(name)) shown.removeAttribute(name);
    for (const { name, value } of Array.from(fresh.attributes))
      if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  const children = Array.from(fresh.childNodes);
  for (const extra of Array.from(shown.childNodes).slice(children.length)) extra.remove();
  children.forEach((child, i) => (shown.childNodes[i] ? morph(shown.childNodes[i], child) : shown.append(child)));
}

const live = {
  timer: 0,
  busy: false,
  again: false,
  /** @type {EventSource | null} */
  events: null,
};

/** @param {string} problem */
function showStale(problem) {
  const [banner] = all("#stale");
  const [clock] = all(".as-of");
  banner.hidden = !problem;
  banner.textContent = problem && `${problem}. This is the network ${clock.textContent}.`;
}

async function fetchAndShow() {
  const address = location.href;
  const abort = new AbortController();
  const patience = setTimeout(() => abort.abort(), PATIENCE_MS);
  const response = await fetch(address, { headers: { Accept: "text/html" }, signal: abort.signal });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  clearTimeout(patience);
  if (response.redirected) return location.reload();
  if (!response.ok) return showStale(`The aggregator answers ${response.status} ${response.statusText}`);
  if (address !== location.href) return;
  localise(page);
  document.title = page.title;
  for (const part of ["header", "main"]) morph(all(part)[0], all(part, page)[0]);
  showStale("");
}

function refresh() {
  live.again = live.busy;
  if (live.busy) return;
  live.busy = true;
  clearTimeout(live.timer);
  const started = performance.now();
  fetchAndShow()
    .catch(() => showStale("The aggregator does not answer"))
    // In a storm of events, leave the server and the browser most of their time.
    .then(() => setTimeout(planNext, Math.min(2 * (performance.now() - started) + 100, POLL_MS)));
}

function planNext() {
  live.busy = false;
  if (live.again) refresh();
  else if (live.events) live.timer = window.setTimeout(refresh, POLL_MS);
}

/** A browser allows one host six connections, so only a visible tab holds a stream. */
function follow() {
  if (live.events) live.events.close();
  live.events = null;
  clearTimeout(live.timer);
  if (document.hidden) return;
  live.events = new EventSource("api/v1/events?actions=true");
  for (const kind of ["alert", "reroute", "action", "reset"]) live.events.addEventListener(kind, refresh);
  live.timer = window.setTimeout(refresh, POLL_MS);
}

// Forms

/**
 * @param {HTMLFormElement} form
 * @returns {URLSearchParams}
 */
function fieldsOf(form) {
  const fields = new URLSearchParams();
  new FormData(form).forEach((value, name) => fields.append(name, String(value)));
  return fields;
}

/**
 * Shows a refusal beside the form, which keeps what was typed.
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} button
 */
async function post(form, button) {
  const fields = fieldsOf(form);
  if (button && button.hasAttribute("name")) fields.set(attribute(button, "name"), attribute(button, "value"));
  fields.set("format", "json");
  for (const old of all(".refusal")) old.remove();
  const problem = document.createElement("p");
  problem.className = "problem refusal";
  problem.setAttribute("role", "alert");
  try {
    const response = await fetch(attribute(form, "action"), { method: "POST", body: fields, redirect: "manual" });
    if (response.type === "opaqueredirect") {
      const target = new URL(fields.get("return") || "./", document.baseURI).href;
      return target === location.href && !form.matches(".editor") ? refresh() : location.assign(target);
    }
    problem.textContent = (await response.json()).message;
  } catch (failure) {
    problem.textContent = "The aggregator does not answer.";
  }
  if (form.matches(".editor")) form.append(problem);
  else alert(problem.textContent);
}

document.addEventListener("submit", (event) => {
  const form = /** @type {HTMLFormElement} */ (event.target);
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) return event.preventDefault();
  if (!form.querySelector("[name=return]") || (event.submitter && event.submitter.hasAttribute("formmethod"))) return;
  event.preventDefault();
  post(form, event.submitter);
});

/** @type {number[]} */
let previews = [];
document.addEventListener("input", (event) => {
  const form = within(event, "form[data-preview]");
  if (!(form instanceof HTMLFormElement)) return;
  /** @param {string} draft "typing" leaves out what is slow to find */
  const preview = (draft) => {
    const fields = fieldsOf(form);
    fields.delete("return");
    if (fields.has("draft")) fields.set("draft", draft);
    history.replaceState(null, "", `${form.dataset.preview}?${fields}`);
    refresh();
  };
  previews.forEach(clearTimeout);
  previews = [setTimeout(preview, TYPING_PAUSE_MS, "typing"), setTimeout(preview, 4 * TYPING_PAUSE_MS, "on")];
});

document.addEventListener("change", (event) => {
  const form = within(event, "select") && within(event, "form.controls");
  if (form instanceof HTMLFormElement) form.requestSubmit();
});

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
if (document.body.hasAttribute("data-live")) {
  follow();
  document.addEventListener("visibilitychange", () => {
    follow();
    if (!document.hidden) refresh();
  });
}
