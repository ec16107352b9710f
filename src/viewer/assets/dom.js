// What the other scripts share.

export const root = document.documentElement;

/**
 * An element that every page has.
 * @param {string} id
 * @param {Document} page
 * @returns {HTMLElement}
 */
export function part(id, page = document) {
  const found = page.getElementById(id);
  if (!found) throw new Error(`the page has no #${id}`);
  return found;
}

/**
 * @param {string} selector
 * @param {ParentNode} within
 * @returns {HTMLElement[]}
 */
export function all(selector, within = document) {
  return [.../** @type {NodeListOf<HTMLElement>} */ (within.querySelectorAll(selector))];
}

/** @param {Element} element */
export function isInView(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

/**
 * Puts each time into the reader's own zone.
 * @param {Document} page
 */
export function localiseTimes(page) {
  for (const time of page.querySelectorAll("time")) {
    const then = new Date(time.dateTime);
    const now = new Date();
    /** @type {Intl.DateTimeFormatOptions} */
    let date = { year: "numeric", month: "short", day: "numeric" };
    if (then.getFullYear() === now.getFullYear()) date = { month: "short", day: "numeric" };
    if (then.toDateString() === now.toDateString()) date = { second: "2-digit" };
    time.textContent = then.toLocaleString(root.lang, { ...date, hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
    time.title = then.toLocaleString(root.lang);
  }
}
