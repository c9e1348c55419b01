// Sends forms without leaving the page, so that a refusal loses nothing. A form's attributes say how:
//   data-done     says this afterwards; {name} stands for the field of that name
//   data-then     goes there afterwards, in place of the field "return"
//   data-stay     refreshes this page afterwards
//   data-outcome  shows the element that follows the form in its place
//   data-preview  keeps the fields in the address of that page, which shows what they would do
// A field "ask" holds a question that comes first.

import { all, attribute, within } from "./dom.js";
import { refreshNow, showAddress, signInAgain } from "./live.js";

const TYPING_PAUSE_MS = 300;
const SAID_MS = 8000;
const DRAFTS = ":is(form.editor[method=post], .catalogue form)";

/** @typedef {{message: string, version?: string}} Refusal */

/**
 * @param {HTMLFormElement} form
 * @returns {URLSearchParams}
 */
function fieldsOf(form) {
  const fields = new URLSearchParams();
  new FormData(form).forEach((value, name) => fields.append(name, String(value)));
  return fields;
}

/** @type {(text: string) => string} */
const asSentence = (text) => text.charAt(0).toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");

let saidTimer = 0;

/**
 * Shows a line at the foot of the window. A problem stays until the next click.
 * @param {string} text
 * @param {boolean} isProblem
 */
function say(text, isProblem = false) {
  const [line] = all("#said");
  line.textContent = text;
  line.classList.toggle("refused", isProblem);
  clearTimeout(saidTimer);
  if (text && !isProblem) saidTimer = window.setTimeout(say, SAID_MS, "");
}

function clearRefusals() {
  for (const old of all(".refusal")) old.remove();
  for (const field of all("[aria-invalid]")) field.removeAttribute("aria-invalid");
}

/**
 * Shows a refusal beside the field that its message starts with, or else at the end of the form.
 * @param {HTMLFormElement} form
 * @param {string} message
 * @returns {HTMLElement}
 */
function showRefusal(form, message) {
  const [, name, rest] = /^(\w+): (.*)$/s.exec(message) || [];
  const [field] = name ? all(`[name=${name}]:not([type=hidden])`, form) : [];
  const problem = Object.assign(document.createElement("span"), { id: "refusal", className: "problem refusal" });
  problem.setAttribute("role", "alert");
  problem.textContent = asSentence(field ? rest : message);
  ((field && field.closest("label")) || form).append(problem);
  if (field) {
    field.setAttribute("aria-invalid", "true");
    field.focus();
  }
  problem.scrollIntoView({ block: "nearest" });
  return problem;
}

/**
 * @param {HTMLFormElement} form
 * @param {URLSearchParams} fields
 * @param {Refusal} refusal
 */
async function refuse(form, fields, { message, version }) {
  if (!form.matches(".editor") && (version || !all("input:not([type=hidden])", form).length)) {
    if (form.hasAttribute("data-stay")) await refreshNow();
    return say(asSentence(message), true);
  }
  const problem = showRefusal(form, message);
  if (!version) return;
  const overrule = Object.assign(document.createElement("button"), { type: "button", className: "danger" });
  overrule.textContent = version === "none" ? "Save it anyway" : "Replace it with mine";
  overrule.addEventListener("click", (event) => {
    if (event.detail > 1) return;
    fields.set("version", version);
    post(form, fields);
  });
  problem.append(overrule);
}

/**
 * @param {HTMLFormElement} form
 * @param {URLSearchParams} fields
 * @param {Response} response
 * @returns {Promise<boolean>} whether the page is being left
 */
async function finish(form, fields, response) {
  /** @type {(text: string, encode: (value: string) => string) => string} */
  const fill = (text, encode) => text.replace("{name}", () => encode((fields.get("name") || "").trim()));
  const done = fill(form.dataset.done || "", String);
  const outcome = form.nextElementSibling;
  if (form.hasAttribute("data-outcome") && outcome instanceof HTMLElement) {
    const { secret } = await response.json();
    for (const place of all(".secret", outcome)) place.textContent = secret;
    [form.hidden, outcome.hidden] = [true, false];
    outcome.focus();
    return false;
  }
  if (form.hasAttribute("data-stay")) {
    form.reset();
    await refreshNow();
    say(done);
    return false;
  }
  sessionStorage.setItem("said", done);
  const target = form.dataset.then ? fill(form.dataset.then, encodeURIComponent) : fields.get("return");
  location.assign(new URL(target || "./", document.baseURI).href);
  return true;
}

// One change is under way at a time, so nothing is sent twice, or from rows that the last change has outdated.
let sending = false;

/** @param {boolean} on */
function setSending(on) {
  sending = on;
  document.body.classList.toggle("sending", on);
}

/**
 * @param {HTMLFormElement} form
 * @param {URLSearchParams} fields
 */
async function post(form, fields) {
  if (sending) return;
  setSending(true);
  clearRefusals();
  // Without "return", only an ended session is answered with a redirect.
  const body = new URLSearchParams(fields);
  body.delete("return");
  const address = new URL(attribute(form, "action"), document.baseURI);
  address.searchParams.set("format", "json");
  let leaving = false;
  try {
    const response = await fetch(address.href, { method: "POST", body, redirect: "manual" });
    if (response.status === 401 || response.type === "opaqueredirect") signInAgain();
    else if (response.ok) leaving = await finish(form, fields, response);
    else await refuse(form, fields, await response.json());
  } catch (failure) {
    const message = "the aggregator does not answer, so this may or may not have been done";
    await refuse(form, fields, { message });
  }
  setSending(leaving);
}

/**
 * Goes to the view that a form names, unless a name or a time in it is refused.
 * @param {HTMLFormElement} form
 */
async function goIfKnown(form) {
  const address = new URL(`${attribute(form, "action")}?${fieldsOf(form)}`, document.baseURI).href;
  clearRefusals();
  const response = await fetch(`${address}&format=json`).catch(() => null);
  if (response && [400, 404].includes(response.status)) showRefusal(form, (await response.json()).message);
  else location.assign(address);
}

/** @type {number[]} */
let previews = [];

/** @param {SubmitEvent} event */
function onSubmit(event) {
  const form = /** @type {HTMLFormElement} */ (event.target);
  const button = event.submitter;
  if (button && button.hasAttribute("formmethod")) previews.forEach(clearTimeout);
  if (form.matches(".controls, .range form") && all("[list], .instant", form).length) {
    event.preventDefault();
    return void goIfKnown(form);
  }
  const isOurs = form.hasAttribute("data-outcome") || all("[name=return]", form).length;
  if (!isOurs || (button && button.hasAttribute("formmethod"))) return;
  event.preventDefault();
  const fields = fieldsOf(form);
  if (button && button.hasAttribute("name")) fields.set(attribute(button, "name"), attribute(button, "value"));
  const question = fields.get("ask");
  if (!sending && (!question || confirm(question))) post(form, fields);
}

/**
 * By the second click of a double click, another row's button may be under the pointer.
 * @param {MouseEvent} event
 */
function onClick(event) {
  if (event.detail > 1 && within(event, "form[method=post] button")) event.preventDefault();
  else if (all("#said.refused").length) say("");
}

let hasDraft = false;

/** @param {Event} event */
function onInput(event) {
  const form = within(event, "form");
  if (!(form instanceof HTMLFormElement)) return;
  if (form.matches(DRAFTS)) hasDraft = true;
  // An offer to overrule a conflict was for the fields as they were sent.
  clearRefusals();
  if (!form.dataset.preview) return;
  /** @param {string} draft "typing" leaves out what is slow to find */
  const preview = (draft) => {
    const fields = fieldsOf(form);
    fields.delete("return");
    if (fields.has("draft")) fields.set("draft", draft);
    if (!sending) showAddress(`${form.dataset.preview}?${fields}`, false);
  };
  previews.forEach(clearTimeout);
  previews = [setTimeout(preview, TYPING_PAUSE_MS, "typing"), setTimeout(preview, 4 * TYPING_PAUSE_MS, "on")];
}

/**
 * Enter in the number of a threshold presses the button beside it, and not the form's first.
 * @param {KeyboardEvent} event
 */
function onKey(event) {
  if (event.key !== "Enter" || !within(event, ".threshold input")) return;
  event.preventDefault();
  all(".threshold button")[0].click();
}

/** @type {EventTarget | null} */
let lastMenu = null;

/**
 * Arrow keys change a menu at each press. The page follows without a load, and all presses are one step for Back.
 * @param {Event} event
 */
function onChange(event) {
  const menu = within(event, "form.controls select");
  if (!(menu instanceof HTMLSelectElement)) return;
  const address = new URL(location.href);
  address.searchParams.set(menu.name, menu.value);
  showAddress(address.href, menu !== lastMenu);
  lastMenu = menu;
}

// Drafts outlast a sign-in, in the storage of this tab. Passwords are never kept.

const draftFields = () => /** @type {HTMLInputElement[]} */ (
  all(`${DRAFTS} [name]:not([type=password], button)`));
const draftOwner = () => `${location.pathname} ${all(".who").map((who) => who.textContent)}`;

function keepDraft() {
  const values = draftFields().map(({ name, value, checked }) => ({ name, value, checked }));
  if (hasDraft) sessionStorage.setItem("draft", JSON.stringify({ owner: draftOwner(), values }));
}

function restoreDraft() {
  const kept = sessionStorage.getItem("draft");
  if (!kept) return;
  if (all(".sign-in").length) return say("Your session has ended. Sign in, and your draft comes back.", true);
  sessionStorage.removeItem("draft");
  const { owner, values } = JSON.parse(kept);
  const fields = draftFields();
  if (owner !== draftOwner() || fields.length !== values.length) return;
  if (fields.some((field, i) => field.name !== values[i].name)) return;
  fields.forEach((field, i) => Object.assign(field, values[i]));
  hasDraft = true;
  say("This is your draft. It has not been sent.");
}

export function startForms() {
  document.addEventListener("submit", onSubmit);
  document.addEventListener("click", onClick);
  document.addEventListener("input", onInput);
  document.addEventListener("keydown", onKey);
  document.addEventListener("change", onChange);
  document.addEventListener("focusout", () => (lastMenu = null));
  document.addEventListener("sessionend", keepDraft);
  addEventListener("pageshow", (event) => event.persisted && setSending(false));
  say(sessionStorage.getItem("said") || "");
  sessionStorage.removeItem("said");
  restoreDraft();
}
