// Live updates: fetches the same page again, and changes only what differs. A row is known by its data-key, so
// the focus, the selection, typed text and the scroll position stay with it wherever it moves.

import { all, attribute } from "./dom.js";
import { Idiomorph } from "./idiomorph.js";
import { localise } from "./times.js";

const POLL_MS = 2000;
const PATIENCE_MS = 10000;

/**
 * Gives ids to the rows, and to the links that look like buttons, since Idiomorph matches by id.
 * @param {Document} page
 */
function identify(page) {
  const taken = new Set();
  for (const element of all("[data-key], .actions > a.button", page)) {
    const panel = element.closest(".panel");
    let id = `${panel && panel.id}-${element.dataset.key || attribute(element, "href")}`;
    while (taken.has(id)) id += "+";
    taken.add(id);
    element.id = id;
  }
}

/**
 * @param {Node} node
 * @returns {boolean} whether someone is working in it, so that a refresh must leave it alone
 */
function isInUse(node) {
  if (node instanceof HTMLInputElement)
    return node.type !== "hidden" && (node === document.activeElement || node.value !== node.defaultValue);
  if (node instanceof HTMLSelectElement) return true;
  // An editor's Delete button keeps the version of the text that the editor shows.
  return node instanceof Element && node.matches("form.editor, .is-rule-editor form, .range details[open]");
}

/**
 * @param {string} name
 * @param {Element} element
 * @returns {boolean} whether the attribute is the reader's or this script's, and not the server's
 */
const isOurs = (name, element) =>
  name === "open" || name === "data-sideways" || element.matches(".zoomed") ||
  (name === "tabindex" && element.matches("[data-sideways], tr, li"));

/** What is wider than its panel says so, and can be scrolled with the keyboard. */
function markSideways() {
  for (const box of all(".scroll, pre")) {
    const overflows = box.scrollWidth > box.clientWidth + 1;
    box.toggleAttribute("data-sideways", overflows);
    if (overflows) box.tabIndex = 0;
    else box.removeAttribute("tabindex");
  }
}

/**
 * If the focused control goes, its row or the nearest one gets the focus. Another row's control never does,
 * because Enter would then act on that row.
 * @returns {() => void}
 */
function holdFocus() {
  const focused = /** @type {HTMLElement} */ (document.activeElement || document.body);
  const row = /** @type {HTMLElement | null} */ (focused.closest("tr[data-key], li[data-key]"));
  const heirs = row ? [row, row.nextElementSibling, row.previousElementSibling] : [];
  return () => {
    const isUsable = focused.isConnected && !focused.matches(":disabled");
    const heir = isUsable ? focused : heirs.find((each) => each && each.isConnected);
    if (!(heir instanceof HTMLElement || heir instanceof SVGElement) || heir === document.activeElement) return;
    if (!isUsable) heir.tabIndex = -1;
    heir.focus({ preventScroll: true });
  };
}

/** @returns {() => void} puts back the selection, which a row loses when it is moved */
function holdSelection() {
  const selection = getSelection();
  const { anchorNode, anchorOffset, focusNode, focusOffset, isCollapsed } = selection || {};
  /** @type {(node: Node, offset?: number) => number} */
  const within = (node, offset = 0) => Math.min(offset, node instanceof Text ? node.length : node.childNodes.length);
  return () => {
    if (!selection || isCollapsed || !anchorNode || !focusNode) return;
    if (anchorNode.isConnected && focusNode.isConnected)
      selection.setBaseAndExtent(anchorNode, within(anchorNode, anchorOffset),
        focusNode, within(focusNode, focusOffset));
  };
}

/** @returns {() => void} scrolls so that the row in use stays where it was, or else most rows in view */
function holdScroll() {
  /** @type {(row: Element) => number} */
  const top = (row) => row.getBoundingClientRect().top;
  const inView = scrollY > 0 ? all("tr[id]").filter((row) => top(row) >= 0 && top(row) < innerHeight) : [];
  const selection = getSelection();
  const used = selection && !selection.isCollapsed ? selection.anchorNode : document.activeElement;
  const before = inView.map((row) => ({ row, top: top(row), isUsed: row.contains(used) }));
  return () => {
    const left = before.filter(({ row }) => row.isConnected);
    const anchors = left.some(({ isUsed }) => isUsed) ? left.filter(({ isUsed }) => isUsed) : left;
    const moves = anchors.map((anchor) => top(anchor.row) - anchor.top).sort((a, b) => a - b);
    const median = moves[moves.length >> 1];
    if (median) scrollBy(0, median);
  };
}

/** @param {Document} page */
function show(page) {
  const restorers = [holdFocus(), holdSelection(), holdScroll()];
  localise(page);
  identify(page);
  document.title = page.title;
  for (const part of ["header", "main"]) {
    Idiomorph.morph(all(part)[0], all(part, page)[0], {
      callbacks: {
        beforeNodeMorphed: (node) => !isInUse(node),
        beforeNodeRemoved: (node) => !(node instanceof Element && node.matches(".refusal")),
        beforeAttributeUpdated: (name, element) => !isOurs(name, element),
      },
    });
  }
  markSideways();
  for (const restore of restorers) restore();
}

/** @param {string} problem */
function showStale(problem) {
  const [banner] = all("#stale");
  const [clock] = all(".as-of");
  banner.hidden = !problem;
  const stop = problem.endsWith("?") ? "" : ".";
  banner.textContent = problem && `${problem}${stop} This is the network ${clock.textContent}.`;
}

/** A page that is loaded without a session leads to the sign-in, and from there back here. */
export function signInAgain() {
  document.dispatchEvent(new Event("sessionend"));
  location.reload();
}

const live = {
  timer: 0,
  busy: false,
  again: false,
  /** The numbers of the last fetch that was started, and of the last that was shown. */
  started: 0,
  shown: 0,
  /** The address of what is shown, without its fragment. */
  address: "",
  /** @type {EventSource | null} */
  events: null,
};

const here = () => location.pathname + location.search;

/**
 * Of fetches that overlap, an earlier one must never replace a later one.
 * @param {number} number
 * @returns {boolean} whether that fetch may be shown
 */
function claimTurn(number) {
  live.shown = Math.max(live.shown, number);
  return live.shown === number;
}

/** Shows the page as it is now. */
export async function refreshNow() {
  const [address, number] = [here(), ++live.started];
  const abort = new AbortController();
  const patience = setTimeout(() => abort.abort(), PATIENCE_MS);
  try {
    const response = await fetch(address, {
      headers: { Accept: "text/html" }, redirect: "manual", signal: abort.signal });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (address !== here() || !claimTurn(number)) return;
    if (response.type === "opaqueredirect") return signInAgain();
    if (response.ok) show(page);
    const [refusal] = all(".narrow .problem", page);
    const answer = refusal ? refusal.textContent : `${response.status} ${response.statusText}`;
    showStale(response.ok ? "" : `The aggregator answers: ${answer}`);
  } catch (failure) {
    showStale("The aggregator does not answer");
  } finally {
    clearTimeout(patience);
  }
}

async function refresh() {
  live.again = live.busy;
  if (live.busy) return;
  live.busy = true;
  clearTimeout(live.timer);
  const started = performance.now();
  await refreshNow();
  // In a storm of events, leave the server and the browser most of their time.
  setTimeout(planNext, Math.min(2 * (performance.now() - started) + 100, POLL_MS));
}

function planNext() {
  live.busy = false;
  if (live.again) refresh();
  else if (live.events) live.timer = window.setTimeout(refresh, POLL_MS);
}

/**
 * Shows another view of this page, without loading it anew.
 * @param {string} address
 * @param {boolean} isStep whether Back returns to the present view
 */
export function showAddress(address, isStep) {
  if (isStep) history.pushState(null, "", address);
  else history.replaceState(null, "", address);
  live.address = here();
  refresh();
}

/** A browser allows one host six connections, so only a visible tab holds a stream. */
function follow() {
  if (live.events) live.events.close();
  live.events = null;
  clearTimeout(live.timer);
  if (document.hidden) return;
  live.events = new EventSource("api/v1/events?actions=true");
  for (const kind of ["alert", "reroute", "action", "path", "reset"]) live.events.addEventListener(kind, refresh);
  live.timer = window.setTimeout(refresh, POLL_MS);
}

export function startLiveUpdates() {
  live.address = here();
  identify(document);
  markSideways();
  addEventListener("resize", markSideways);
  addEventListener("popstate", () => live.address === here() || location.reload());
  // A page that the browser kept for Back has old rows, and controls as they were last changed.
  addEventListener("pageshow", (event) => event.persisted && !all("form.editor[method=post]").length &&
    location.reload());
  if (!document.body.hasAttribute("data-live")) return;
  follow();
  document.addEventListener("visibilitychange", () => {
    follow();
    if (!document.hidden) refresh();
  });
}
