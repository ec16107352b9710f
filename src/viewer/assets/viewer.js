// Keeps a page up to date in place. Every page also works without this.
const POLL_MS = 1000;
// A hidden tab still counts what waits in its title.
const HIDDEN_POLL_MS = 10000;
const root = document.documentElement;
const byId = (id) => document.getElementById(id);

function localiseTimes(page) {
  for (const time of page.querySelectorAll("time")) {
    const then = new Date(time.dateTime);
    const isToday = then.toDateString() === new Date().toDateString();
    const date = isToday ? { second: "2-digit" } : { year: "numeric", month: "short", day: "numeric" };
    time.textContent = then.toLocaleString(root.lang, { ...date, hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
    time.title = then.toLocaleString(root.lang);
  }
}

// Touches only the nodes that differ, so that selection, focus and open details stay.
function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = fresh.nodeValue);
  for (const { name } of [...old.attributes]) {
    if (!fresh.hasAttribute(name) && !["open", "data-copied"].includes(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const wanted = new Set([...fresh.children].map((child) => child.id));
  const named = new Map();
  for (const child of [...old.children].filter((child) => child.id)) {
    if (wanted.has(child.id)) named.set(child.id, child);
    else child.remove();
  }
  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    while (child.id && named.has(child.id) && next && !next.id) {
      const spent = next;
      next = next.nextSibling;
      spent.remove();
    }
    const isLike = next && !next.id && next.nodeName === child.nodeName;
    const match = child.id ? named.get(child.id) : isLike && next;
    named.delete(child.id);
    if (match && match === next) next = next.nextSibling;
    else old.insertBefore(match || child, next);
    if (match) morph(match, child);
  }
  while (next) {
    const spent = next;
    next = next.nextSibling;
    spent.remove();
  }
}

const toEnd = () => scrollTo(0, root.scrollHeight);

// At the end of a conversation, and reading nothing in particular.
function isFollowing() {
  const isAtEnd = scrollY + innerHeight >= root.scrollHeight - 40;
  return byId("conversation")?.dataset.newest && isAtEnd && getSelection().isCollapsed && (scrollY > 0 || byId("conversation").hasAttribute("data-end"));
}

function show(page) {
  const follows = isFollowing();
  const inView = [...document.querySelectorAll("main :is(article, section, tr)[id]")]
    .filter((part) => !part.closest("aside, .column"))
    .map((part) => ({ part, top: part.getBoundingClientRect().top }))
    .filter(({ top }) => top >= 0);
  const arrived = [...page.querySelectorAll("article.message")].filter(({ id }) => !byId(id)).map(({ id }) => id);
  const focused = document.activeElement.closest(".column article")?.id;
  localiseTimes(page);
  document.title = page.title;
  morph(byId("main"), page.getElementById("main"));
  const held = inView.find(({ part }) => part.isConnected);
  if (follows) toEnd();
  else if (held && scrollY > 0) scrollBy(0, held.part.getBoundingClientRect().top - held.top);
  if (focused && document.activeElement === document.body) byId(focused)?.querySelector("a").focus({ preventScroll: true });
  const unseen = arrived.map(byId).find((message) => !isInView(message));
  if (unseen && byId("arrived").hidden) Object.assign(byId("arrived"), { hidden: false, value: unseen.id });
}

function isInView(part) {
  const { top, bottom } = part.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

addEventListener("scroll", () => {
  const unseen = byId(byId("arrived").value);
  if (!unseen || isInView(unseen)) byId("arrived").hidden = true;
});

let version;
async function refresh() {
  // A reader who follows gets the newest page, and any other keeps the messages that they have.
  const { newest, pinned } = byId("conversation")?.dataset ?? {};
  const follows = isFollowing() && !new URLSearchParams(location.search).has("at");
  const answer = await fetch((follows ? newest : pinned) ?? location.href, { headers: version ? { "If-None-Match": version } : {} });
  if (answer.status === 401) throw new Error("another viewer has this port");
  if (answer.status === 304) return;
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  if (follows && !isFollowing()) return;
  version = answer.headers.get("ETag");
  show(page);
}

let polledAt = 0;
async function poll() {
  if (!document.hidden || Date.now() - polledAt >= HIDDEN_POLL_MS) {
    polledAt = Date.now();
    byId("lost").hidden = await refresh().then(() => true, () => false);
  }
  setTimeout(poll, POLL_MS);
}

function remember(name, value) {
  document.cookie = `waystation-${name}=${value}; Path=/; Max-Age=31536000; SameSite=Strict`;
}

addEventListener("click", async ({ target }) => {
  const button = target.closest("button");
  if (button?.id === "language") {
    remember("language", button.value);
    location.reload();
  } else if (button?.id === "theme") {
    const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    remember("theme", (root.dataset.theme = isDark ? "light" : "dark"));
  } else if (button?.id === "arrived") {
    button.hidden = true;
    byId(button.value)?.scrollIntoView({ block: "center" });
  } else if (button?.classList.contains("copy")) {
    await navigator.clipboard.writeText(button.value);
    button.toggleAttribute("data-copied", true);
    setTimeout(() => button.removeAttribute("data-copied"), 1500);
  }
});

addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.matches("input") && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    byId("query").select();
  }
});

localiseTimes(document);
const isFresh = performance.getEntriesByType("navigation")[0]?.type === "navigate";
if (byId("conversation")?.hasAttribute("data-end") && isFresh && !location.hash) toEnd();
if (!byId("main").hasAttribute("data-still")) setTimeout(poll, POLL_MS);
