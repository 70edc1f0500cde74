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
 * Buttons of which one is pressed.
 * @param {Child[][]} labels
 * @param {(index: number) => void} choose
 */
function makeChoice(labels, choose) {
  return make(
    "div",
    "choice",
    ...labels.map((label, i) => makeButton("", () => choose(i), ...label)),
  );
}

/**
 * @param {HTMLElement} choice
 * @param {number} index
 */
function pressChoice(choice, index) {
  [...choice.children].forEach((button, i) => (button.ariaPressed = String(i === index)));
}

/**
 * A name that wraps between its parts, so that "events.rb:18" stays on one line.
 * @param {string} name
 */
function makeName(name) {
  const parts = name.split(/(?<=\/|::|!)|(?=#)/);
  return make("span", "", ...parts.flatMap((part, i) => (i ? [make("wbr"), part] : [part])));
}

/**
 * A sentence in which `code` stands out.
 * @param {string} className
 * @param {string} text
 */
function makeProse(className, text) {
  const parts = text.split(/(?<![^\s(])`([^`]+)`(?!\w)/);
  return make(
    "p",
    className,
    ...parts.map((part, i) => (i % 2 ? make("code", "", part) : makeName(part))),
  );
}

/**
 * @param {HTMLElement} element
 * @param {() => void} draw
 */
function whenResized(element, draw) {
  let width = 0;
  watchView([], () => (width = element.clientWidth));
  addEventListener("resize", () => {
    if (!element.clientWidth || element.clientWidth === width) return;
    width = element.clientWidth;
    draw();
  });
}
