// Shows times in the browser's zone. The server writes UTC, and names it.

import { all, attribute } from "./dom.js";

/** @type {(options: Intl.DateTimeFormatOptions) => Intl.DateTimeFormat} */
const timeFormat = (options) =>
  new Intl.DateTimeFormat(undefined, { hourCycle: "h23", hour: "2-digit", minute: "2-digit", ...options });
export const formats = {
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
export function localise(root) {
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
