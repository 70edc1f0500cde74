// Names come from the target, so they enter the page only as text nodes, never as markup.

/** @typedef {Node | string | false} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {Child[]} children
 */
function make(tag, className = "", ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter((child) => child !== false));
  return element;
}

/**
 * @param {string} className
 * @param {() => void} action
 * @param {Child[]} children
 */
function makeButton(className, action, ...children) {
  const button = make("button", className, ...children);
  button.addEventListener("click", action);
  return button;
}

/**
 * @param {string} label
 * @param {() => void} changed
 */
function makeSearch(label, changed) {
  const input = Object.assign(make("input"), { type: "search", placeholder: label });
  input.setAttribute("aria-label", label);
  input.spellcheck = false;
  input.addEventListener("input", changed);
  return input;
}

/**
 * Buttons of which one is pressed.
 * @param {Child[][]} labels
 * @param {number} first
 * @param {(index: number) => void} chosen
 */
function makeChoice(labels, first, chosen) {
  /** @param {number} index */
  const press = (index) =>
    buttons.forEach((button, i) => button.setAttribute("aria-pressed", String(i === index)));
  /** @type {HTMLButtonElement[]} */
  const buttons = labels.map((label, index) =>
    makeButton("", () => (press(index), chosen(index)), ...label),
  );
  press(first);
  return make("div", "choice", ...buttons);
}

/**
 * A sentence in which `commands` stand out.
 * @param {string} className
 * @param {string} text
 */
function makeProse(className, text) {
  const parts = text.split(/`(memattach[^`]*)`/);
  return make("p", className, ...parts.map((part, i) => (i % 2 ? make("code", "", part) : part)));
}

/**
 * Draws once the element has a width, and again when that changes.
 * @param {HTMLElement} element
 * @param {(width: number) => void} draw
 */
function whenSized(element, draw) {
  let drawn = 0;
  const check = () => {
    if (element.clientWidth && element.clientWidth !== drawn) draw((drawn = element.clientWidth));
  };
  queueMicrotask(check);
  addEventListener("resize", check);
}

/** What one block offers to the others, if the page has it. */
const links = {
  /** @type {((name: string) => void) | null} */
  findFrame: null,
  /** @type {((group: number, title: string) => void) | null} */
  openGroup: null,
};
