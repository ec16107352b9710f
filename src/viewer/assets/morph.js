// Changes a page into a newer copy of itself.

/** The reader or a script sets these, so a newer copy says nothing about them. */
const OWN_ATTRIBUTES = new Set(["open", "data-copied", "aria-disabled", "aria-busy"]);

/** @param {Node} node */
function idOf(node) {
  return node instanceof Element ? node.getAttribute("id") : null;
}

/**
 * Touches only the nodes that differ, so that selection, focus, typed text and open details stay.
 * @param {Node} old
 * @param {Node} fresh
 */
export function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old instanceof Element && fresh instanceof Element) {
    morphAttributes(old, fresh);
    morphChildren(old, fresh);
  } else {
    old.nodeValue = fresh.nodeValue;
  }
}

/**
 * @param {Element} old
 * @param {Element} fresh
 */
function morphAttributes(old, fresh) {
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !OWN_ATTRIBUTES.has(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
}

/**
 * A child with an id is matched by that. Any other is matched by its place and its kind.
 * @param {Element} old
 * @param {Element} fresh
 */
function morphChildren(old, fresh) {
  const wanted = new Set(Array.from(fresh.children, idOf));
  /** @type {Map<string | null, Element>} */
  const named = new Map();
  for (const child of Array.from(old.children).filter(idOf)) {
    if (wanted.has(idOf(child))) named.set(idOf(child), child);
    else child.remove();
  }

  /** @type {ChildNode | null} */
  let next = old.firstChild;
  const dropNext = () => {
    const spent = next;
    next = next?.nextSibling ?? null;
    spent?.remove();
  };
  for (const child of Array.from(fresh.childNodes)) {
    const id = idOf(child);
    /** @type {ChildNode | null | undefined} */
    let match = named.get(id);
    named.delete(id);
    if (match) {
      // Moving the match instead would take the focus from it.
      for (let passed = next; passed && !idOf(passed); passed = next) dropNext();
    } else if (!id && next && !idOf(next) && next.nodeName === child.nodeName) {
      match = next;
    }

    if (match && match === next) next = match.nextSibling;
    else old.insertBefore(match ?? child, next);
    if (match) morph(match, child);
  }
  for (let rest = next; rest; rest = next) dropNext();
}
