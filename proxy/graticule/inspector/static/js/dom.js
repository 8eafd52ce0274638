// Builds elements. A string only ever becomes a text node, so nothing in the log can become markup.

const SVG = "http://www.w3.org/2000/svg";

/** `h("a.button", {href}, "Next")`. The attributes are optional, and false or null children are skipped. */
export function h(selector, ...rest) {
  return build((tag) => document.createElement(tag), selector, rest);
}

export function svg(selector, ...rest) {
  return build((tag) => document.createElementNS(SVG, tag), selector, rest);
}

function build(create, selector, rest) {
  const [tag, ...classes] = selector.split(".");
  const element = create(tag);
  element.classList.add(...classes.filter(Boolean));
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (isPresent(value)) element.setAttribute(name, value);
  }
  element.append(...nodes(rest));
  return element;
}

const isPresent = (value) => value !== false && value !== null && value !== undefined;
const nodes = (children) => children.flat(Infinity).filter(isPresent);

/** Replaces the children. Focus and scrolling stay where they were, so a live update does not disturb. */
export function fill(element, ...children) {
  const name = (control) => control.getAttribute("href") ?? control.getAttribute("aria-label");
  const focused = element.contains(document.activeElement) && name(document.activeElement);
  const scrolled = [...element.querySelectorAll(".items")].map((list) => list.scrollTop);
  element.replaceChildren(...nodes(children));
  element.querySelectorAll(".items").forEach((list, i) => scrolled[i] && (list.scrollTop = scrolled[i]));
  if (!focused) return;
  const controls = [...element.querySelectorAll("a, [tabindex]")];
  controls.find((control) => name(control) === focused)?.focus({ preventScroll: true });
}
