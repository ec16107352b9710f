// Keeps a page up to date in place, also across a restart of the viewer.
import { all, isInView, localiseTimes, part, root } from "./dom.js";
import { morph } from "./morph.js";
import { currentPlace, nextQuery, returnTo } from "./place.js";

const POLL_MS = 1000;
/** A hidden tab still counts the asks in its title. */
const HIDDEN_POLL_MS = 10_000;
/** A viewer that takes longer is hung. It may itself wait 2.5 s for another station. */
const ANSWER_LIMIT_MS = 5000;

/** The page is not updated. Only its count and its banners are. */
export const isStill = part("main").hasAttribute("data-still");

/** @type {{query: string, tag: string} | undefined} */
let version;
/** The number of the newest request. An older one that is answered later is dropped. */
let newest = 0;

/**
 * @param {string} address
 * @param {RequestInit} options
 */
function request(address, options = {}) {
  return fetch(address, { ...options, signal: AbortSignal.timeout(ANSWER_LIMIT_MS) });
}

/** Gets a new run's cookie, by proving that this page has its secret. Each run has its own path too. */
async function resume() {
  const challenge = await (await request("/api/resume")).text();
  const proved = new TextEncoder().encode(`${location.port || 80} ${challenge} ${root.dataset.secret}`);
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", proved));
  const proof = Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
  const base = await (await request("/api/resume", { method: "POST", body: proof })).text();
  if (!/^\/[0-9a-f]+$/.test(base)) throw new Error("another viewer has this port");

  const old = root.dataset.base ?? "";
  root.dataset.base = base;
  history.replaceState(null, "", location.href.replace(old, base));
  for (const name of ["href", "action"]) {
    for (const element of all(`body [${name}^="${old}"]`)) {
      element.setAttribute(name, (element.getAttribute(name) ?? "").replace(old, base));
    }
  }
}

/** @param {Document} page */
function showState(page) {
  for (const id of ["core", "count"]) morph(part(id), part(id, page));
  const count = part("count").textContent;
  const title = isStill ? document.title : page.title;
  document.title = (count ? `(${count}) ` : "") + title.replace(/^\(\d+\) /, "");
}

/**
 * The id of the collab's newest message, whether or not the page has it.
 * @param {Document} page
 */
function lastOf(page) {
  return page.getElementById("conversation")?.dataset.last;
}

/** @param {Document} page */
function showContent(page) {
  const place = currentPlace();
  const last = lastOf(page);
  const isNew = last !== undefined && last !== lastOf(document);
  const arrived = all("#conversation article.message", page).find(({ id }) => !document.getElementById(id));
  const focused = document.activeElement?.closest(".column article")?.id;

  localiseTimes(page);
  dispatchEvent(new Event("before-update"));
  morph(part("main"), part("main", page));
  returnTo(place);
  dispatchEvent(new Event("after-update"));

  // A task's card is made anew when it moves to another column.
  if (focused && document.activeElement === document.body) {
    document.getElementById(focused)?.querySelector("a")?.focus({ preventScroll: true });
  }
  const button = part("arrived");
  if (isNew && button.hidden) {
    const id = document.getElementById(`m-${last}`) && arrived ? arrived.id : `m-${last}`;
    const message = document.getElementById(id);
    button.dataset.message = id;
    button.hidden = message !== null && isInView(message);
  }
}

/** @param {string} [wanted] The query to ask for, in place of the one that follows from the reader's place. */
export async function refresh(wanted) {
  const query = wanted ?? nextQuery();
  const number = ++newest;
  const ask = () => {
    const headers = version?.query === query ? { "If-None-Match": version.tag } : undefined;
    return request(isStill ? `${root.dataset.base}/state` : location.pathname + query, { headers });
  };
  let answer = await ask();
  if (answer.status === 401) {
    await resume();
    version = undefined;
    answer = await ask();
  }
  if (answer.status === 304) return;

  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  // Another program may have taken the port. A stylesheet of its own could read this page's secret.
  if (page.documentElement.dataset.mark !== root.dataset.mark) throw new Error("this is no page of the viewer's");
  // The reader may have left the end meanwhile, and the newest messages would replace theirs.
  const hasMoved = wanted === undefined && query === "" && nextQuery() !== "";
  if (number !== newest || hasMoved) return;
  const tag = answer.headers.get("ETag");
  version = tag ? { query, tag } : undefined;
  showState(page);
  if (!isStill) showContent(page);
}

let polledAt = 0;

/** The pause counts from the start of each poll, so a slow answer does not delay the next as well. */
export async function poll() {
  const began = Date.now();
  if (!document.hidden || began - polledAt >= HIDDEN_POLL_MS) {
    polledAt = began;
    try {
      await refresh();
      part("lost").hidden = true;
    } catch {
      part("lost").hidden = false;
    }
  }
  setTimeout(poll, Math.max(POLL_MS / 2, POLL_MS - (Date.now() - began)));
}
