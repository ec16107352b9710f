// Keeps the reader's place through updates and reloads, and chooses the messages that a page holds.
import { all, isInView, root } from "./dom.js";

/** When a page of messages is full, this many stay above the first one in view. */
const KEPT_ABOVE = 100;
/** A reader within this many pixels of the end follows what is added. */
const END_MARGIN = 40;

/**
 * @typedef {object} Place
 * @property {boolean} follows The reader is at the end, and stays there.
 * @property {{id: string, top: number}[]} parts What is at or below the top of the window, nearest first.
 * @property {number} scroll
 */

const conversation = () => document.getElementById("conversation");

export function toEnd() {
  scrollTo(0, root.scrollHeight);
}

/** Whether the reader is at the end of a conversation or a log, and reads nothing in particular. */
function isFollowing() {
  const growing = conversation() ?? document.getElementById("log");
  if (!growing || growing.hasAttribute("data-cut") || getSelection()?.isCollapsed === false) return false;
  const isAtEnd = scrollY + innerHeight >= root.scrollHeight - END_MARGIN;
  return isAtEnd && (scrollY > 0 || growing.hasAttribute("data-end"));
}

/** @returns {Place} */
export function currentPlace() {
  const parts = all("main :is(article, section, tr)[id]")
    .filter((element) => !element.closest("aside, .column"))
    .map((element) => ({ id: element.id, top: element.getBoundingClientRect().top }));
  const below = parts.filter(({ top }) => top >= 0);
  // Within the last part, nothing begins below the top of the window.
  return { follows: isFollowing(), parts: below.length > 0 ? below : parts.slice(-1), scroll: scrollY };
}

/** @param {Place} place */
export function returnTo({ follows, parts, scroll }) {
  if (follows) return toEnd();
  if (scroll === 0) return scrollTo(0, 0);
  for (const { id, top } of parts) {
    const element = document.getElementById(id);
    if (element) return scrollBy(0, element.getBoundingClientRect().top - top);
  }
  scrollTo(0, scroll);
}

/** The query for this page's next copy. It keeps the messages that are being read, and adds newer ones. */
export function nextQuery() {
  const shown = conversation();
  const first = shown?.dataset.first;
  if (!shown || !first) return location.search;
  if (isFollowing() && !new URLSearchParams(location.search).has("at")) return "";
  if (!shown.hasAttribute("data-cut")) return `?from=${first}`;

  // A reply in a forum stands under its thread, out of order, so it cannot be a page's start.
  const messages = all("article.message:not(.nested)", shown);
  const reading = messages.findIndex(isInView);
  if (reading < 0) return shown.getBoundingClientRect().top > 0 && !location.search ? "" : `?from=${first}`;
  return `?from=${messages[Math.max(0, reading - KEPT_ABOVE)]?.id.replace("m-", "")}`;
}

/** @typedef {{address: string, query: string, place: Place}} Saved */

const address = () => location.pathname + location.search;

addEventListener("pagehide", () => {
  /** @type {Saved} */
  const saved = { address: address(), query: nextQuery(), place: currentPlace() };
  sessionStorage.setItem("place", JSON.stringify(saved));
});

/**
 * Where the reader was, if this page has just been reloaded.
 * @returns {Saved | undefined}
 */
export function placeBeforeReload() {
  const [navigation] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
  /** @type {Saved | null} */
  const saved = JSON.parse(sessionStorage.getItem("place") ?? "null");
  return navigation?.type === "reload" && saved?.address === address() ? saved : undefined;
}
