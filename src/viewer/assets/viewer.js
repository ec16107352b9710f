// The viewer's script. Every page and every action also works without it.
import { isField } from "./actions.js";
import { isInView, localiseTimes, part, root } from "./dom.js";
import { poll, refresh } from "./live.js";
import { placeBeforeReload, returnTo, toEnd } from "./place.js";

const COPIED_MS = 1500;

/**
 * @param {string} name
 * @param {string} value
 */
function remember(name, value) {
  document.cookie = `waystation-${name}=${value}; Path=/; Max-Age=31536000; SameSite=Strict`;
}

const arrivedMessage = () => document.getElementById(part("arrived").dataset.message ?? "");

async function showArrived() {
  part("arrived").hidden = true;
  // The page was full, so the message is only on the newest one.
  if (!arrivedMessage()) await refresh("");
  arrivedMessage()?.scrollIntoView({ block: "center" });
}

addEventListener("scroll", () => {
  const message = arrivedMessage();
  if (message && isInView(message)) part("arrived").hidden = true;
});

addEventListener("click", async ({ target }) => {
  const button = target instanceof Element ? target.closest("button") : null;
  if (button?.id === "language") {
    remember("language", button.value);
    location.reload();
  } else if (button?.id === "theme") {
    const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    root.dataset.theme = isDark ? "light" : "dark";
    remember("theme", root.dataset.theme);
  } else if (button?.id === "arrived") {
    await showArrived();
  } else if (button?.classList.contains("copy")) {
    await navigator.clipboard.writeText(button.value);
    button.toggleAttribute("data-copied", true);
    setTimeout(() => button.removeAttribute("data-copied"), COPIED_MS);
  }
});

addEventListener("keydown", (event) => {
  const query = part("query");
  if (event.key === "/" && !isField(event.target) && !event.ctrlKey && !event.metaKey && isField(query)) {
    event.preventDefault();
    query.select();
  }
});

localiseTimes(document);
const saved = placeBeforeReload();
const [navigation] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
if (saved) {
  // The browser would restore the distance from the top, which is another place among other messages.
  history.scrollRestoration = "manual";
  if (saved.query !== location.search) await refresh(saved.query).catch(() => {});
  returnTo(saved.place);
  history.scrollRestoration = "auto";
} else if (navigation?.type === "navigate" && !location.hash && document.querySelector("[data-end]")) {
  toEnd();
}
await poll();
