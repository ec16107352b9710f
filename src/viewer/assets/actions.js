// Sends a form without leaving the page, and keeps an update from changing what a press means.
import { all, part } from "./dom.js";
import { isStill, refresh } from "./live.js";

/** A button that has just moved or appeared takes no press for this long. The press was meant for another. */
const SETTLE_MS = 600;
const OUTCOME_MS = 6000;

/** What has been typed, by field. A form may be gone for a moment, as while the core restarts. */
const drafts = new Map();
/** @type {Map<HTMLElement, number>} */
let tops = new Map();
/** @type {WeakMap<HTMLElement, number>} */
const settling = new WeakMap();
/** The forms whose first press was refused, because it would have dropped typed text. */
const warned = new WeakSet();
/** @type {(HTMLInputElement | HTMLTextAreaElement)[]} */
let typedBeforeUpdate = [];
let outcomeTimer = 0;

const buttons = () => all("main form.control button");

/**
 * The fields with text that has not been sent.
 * @param {ParentNode} within
 */
function typedFields(within = document) {
  return all("form.control:not([aria-busy]) [name=text]", within).filter(isField).filter(({ value }) => value.trim());
}

addEventListener("beforeunload", (event) => {
  if (typedFields().length > 0) event.preventDefault();
});

addEventListener("before-update", () => {
  typedBeforeUpdate = typedFields();
  tops = new Map(buttons().map((button) => [button, button.getBoundingClientRect().top]));
});

addEventListener("after-update", () => {
  for (const button of buttons()) {
    const before = tops.get(button);
    const hasMoved = before === undefined || Math.abs(button.getBoundingClientRect().top - before) > 2;
    if (hasMoved) {
      button.setAttribute("aria-disabled", "true");
      clearTimeout(settling.get(button));
      settling.set(button, window.setTimeout(() => button.removeAttribute("aria-disabled"), SETTLE_MS));
    }
  }
  for (const [id, text] of drafts) {
    const field = document.getElementById(id);
    if (isField(field) && !field.value) field.value = text;
  }
  const lost = typedBeforeUpdate.find(({ id }) => !document.getElementById(id));
  if (lost) showOutcome(`${part("outcome").dataset.gone} ${lost.value}`, false);
});

/**
 * @param {unknown} element
 * @returns {element is HTMLInputElement | HTMLTextAreaElement}
 */
export function isField(element) {
  return element instanceof HTMLInputElement || element instanceof HTMLTextAreaElement;
}

addEventListener("input", ({ target }) => {
  if (isField(target) && target.closest("form.control")) drafts.set(target.id, target.value);
});

/**
 * A failure stays until it is clicked or the next outcome replaces it.
 * @param {string} text
 * @param {boolean} isDone
 */
function showOutcome(text, isDone) {
  const outcome = part("outcome");
  outcome.textContent = text;
  outcome.className = isDone ? "good" : "bad";
  clearTimeout(outcomeTimer);
  if (isDone) outcomeTimer = window.setTimeout(() => outcome.replaceChildren(), OUTCOME_MS);
}

/**
 * Text in the other forms of the same ask, which this form would not send.
 * @param {HTMLFormElement} form
 */
function typedBeside(form) {
  return typedFields(form.closest(".ask") ?? form).filter((field) => field.form !== form);
}

/** @param {HTMLFormElement} form */
async function send(form) {
  const fields = all("[name]", form).filter(isField);
  const body = new URLSearchParams(fields.map(({ name, value }) => [name, value]));
  const answer = await fetch(form.action, { method: "POST", body, headers: { Accept: "text/plain" } });
  const text = await answer.text();
  const isPage = answer.headers.get("Content-Type")?.startsWith("text/html");
  showOutcome(isPage ? answer.statusText : text, answer.ok);
  if (!answer.ok) return;

  for (const field of [...fields, ...typedBeside(form)]) {
    drafts.delete(field.id);
    field.form?.reset();
  }
  const fold = form.closest("details");
  fold?.removeAttribute("open");
  fold?.querySelector("summary")?.focus({ preventScroll: true });
  if (isStill && form.closest("main")) return location.reload();

  // The focus goes to the next ask itself, and never to its buttons, so a second Enter answers nothing.
  const nextAsk = form.closest(".ask")?.nextElementSibling?.closest(".ask");
  await refresh().catch(() => {});
  if (!form.isConnected) {
    const next = nextAsk?.isConnected ? nextAsk : (document.getElementById("needs") ?? part("main"));
    if (next instanceof HTMLElement) next.focus({ preventScroll: true });
  }
}

// Only a pointer can miss. The keyboard's focus moves with its element, and its clicks have no count.
addEventListener("click", (event) => {
  if (event.detail > 0 && event.target instanceof Element && event.target.closest("[aria-disabled]")) event.preventDefault();
});

addEventListener("submit", async (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || !form.matches(".control")) return;
  event.preventDefault();
  if (form.matches("[aria-busy]")) return;
  if (typedBeside(form).length > 0 && !warned.has(form)) {
    warned.add(form);
    return showOutcome(part("outcome").dataset.unsent ?? "", false);
  }

  form.setAttribute("aria-busy", "true");
  try {
    await send(form);
  } catch {
    showOutcome(part("outcome").dataset.unsure ?? "", false);
  }
  form.removeAttribute("aria-busy");
});

addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && isField(event.target)) {
    event.preventDefault();
    event.target.form?.requestSubmit();
  }
});

// It stays while its text is selected, so that a lost draft can be copied.
part("outcome").addEventListener("click", () => {
  if (getSelection()?.isCollapsed) part("outcome").replaceChildren();
});
