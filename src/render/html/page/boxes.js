// Draws the boxes of a flame graph with d3-flame-graph, for the mouse and the keyboard.

const BOX_HEIGHT = 20;
const LEAST_BOX_WIDTH = 2;

/**
 * A box has room only for the start of its name. "block in" says little there, and so does the
 * name that Rails gives to a template's method.
 * @param {Box} box
 */
function labelOf({ name }) {
  return name
    .replace(/^block (\(\d+ levels\) )?in /, "")
    .replace(/^(\S+#)?_\w+_-?\d+_\d+ \((.+)\)$/, "$2");
}

/**
 * The boxes that are wide enough to see, below the chain of those above the zoomed one.
 * @param {Box} zoomed
 * @param {number} width
 */
function visibleBoxes(zoomed, width) {
  const least = (zoomed.value * LEAST_BOX_WIDTH) / width;
  /** @type {(box: Box) => VisibleBox} */
  const copy = (box) => ({
    box,
    name: labelOf(box),
    value: box.value,
    hidesMatch: box.children.some((child) => child.hasMatch && child.value < least),
    children: box.children
      .filter((child) => child.value >= least)
      .sort((a, b) => b.value - a.value)
      .map(copy),
  });
  let top = copy(zoomed);
  for (let box = zoomed.parent; box; box = box.parent)
    top = {
      box,
      name: labelOf(box),
      value: top.value,
      fade: true,
      hidesMatch: false,
      children: [top],
    };
  return top;
}

/** @param {DrawnBox} drawn */
function colourOf({ data: { box, hidesMatch } }) {
  if (box.matches) return "var(--match)";
  if (hidesMatch) return "var(--match-below)";
  const shade = 100 - (box.name.length % 4) * 6;
  return `color-mix(in srgb, var(--box-${box.kind}) ${shade}%, var(--card))`;
}

/**
 * The box that an arrow key leads to. Boxes are listed row by row, from the left.
 * @param {DrawnBox[]} all
 * @param {DrawnBox} from
 * @param {string} key
 */
function neighbourOf(all, from, key) {
  const row = all.filter(({ depth }) => depth === from.depth);
  /** @type {Record<string, DrawnBox | null | undefined>} */
  const neighbours = {
    ArrowUp: from.parent,
    ArrowDown: from.children?.[0],
    ArrowLeft: row[row.indexOf(from) - 1],
    ArrowRight: row[row.indexOf(from) + 1],
    Home: row[0],
    End: row.at(-1),
  };
  return key in neighbours ? (neighbours[key] ?? from) : null;
}

/**
 * @param {FlameLibrary} library
 * @param {(box: Box) => string} describe a box's amount
 * @param {(box: Box | null) => void} zoom where null is all the way out
 */
function makeBoxes(library, describe, zoom) {
  const canvas = make("div", "boxes");
  const pointed = make("div", "pointed");
  /** @type {Map<DrawnBox, SVGGElement>} */
  let shapes = new Map();
  /** @type {DrawnBox | undefined} The one that Tab stops at. */
  let current;

  /** @param {Box} [box] */
  function point(box) {
    pointed.replaceChildren(
      box
        ? make("span", "", make("b", "", describe(box)), " ", makeName(box.name))
        : "Click a box to zoom in, and one above it to zoom out. Keys: arrows, Enter and Esc.",
    );
  }

  /** @param {DrawnBox | undefined} drawn */
  function makeCurrent(drawn) {
    if (current) shapes.get(current)?.removeAttribute("tabindex");
    current = drawn;
    const shape = drawn && shapes.get(drawn);
    shape?.setAttribute("tabindex", "0");
    return shape;
  }

  /**
   * Scrolls the graph, but not the page, unless one of the boxes is in view.
   * @param {(visible: VisibleBox) => boolean} test
   */
  function reveal(test) {
    const tops = [...shapes.keys()]
      .filter(({ data }) => test(data))
      .map(({ depth }) => depth * BOX_HEIGHT);
    const [from, to] = [canvas.scrollTop, canvas.scrollTop + canvas.clientHeight - BOX_HEIGHT];
    if (tops.length && !tops.some((top) => top >= from && top <= to))
      canvas.scrollTop = tops[0] - 3 * BOX_HEIGHT;
  }

  /** @param {Box} zoomed */
  function draw(zoomed) {
    const [hadFocus, scrollTop] = [canvas.contains(document.activeElement), canvas.scrollTop];
    const focused = current?.data.box;
    const next = make("div");
    const width = canvas.clientWidth;
    const graph = library
      .default()
      .width(width)
      .cellHeight(BOX_HEIGHT)
      .transitionDuration(0)
      .inverted(true)
      .setLabelHandler(({ data: { box } }) => `${box.name}: ${describe(box)}`)
      .setColorMapper(colourOf);
    if (zoomed.value) graph(d3.select(next).datum(visibleBoxes(zoomed, width)));
    else next.append(make("p", "faint", "There is nothing here in this measure."));
    canvas.replaceChildren(next);
    canvas.scrollTop = scrollTop;
    shapes = new Map([...next.querySelectorAll("g")].map((g) => [d3.select(g).datum(), g]));
    for (const shape of shapes.values()) shape.setAttribute("role", "button");
    point();
    /** @param {Box | undefined} box */
    const find = (box) => [...shapes.keys()].find(({ data }) => data.box === box);
    const shape = makeCurrent(find(focused) ?? find(zoomed));
    if (hadFocus) shape?.focus({ preventScroll: true });
  }

  /** @param {Event} event */
  function targetOf({ target }) {
    const shape = target instanceof Element && target.closest("g");
    return shape ? d3.select(shape).datum() : undefined;
  }

  /** @param {KeyboardEvent} event */
  function press(event) {
    if (!current || event.altKey || event.ctrlKey || event.metaKey) return;
    const next = neighbourOf([...shapes.keys()], current, event.key);
    if (next) makeCurrent(next)?.focus();
    else if (event.key === "Enter" || event.key === " ") zoom(current.data.box);
    else if (event.key === "Escape") zoom(null);
    else return;
    event.preventDefault();
  }

  /** @param {MouseEvent} event */
  function click(event) {
    const drawn = targetOf(event);
    event.stopPropagation(); // The library would zoom by itself, behind the URL's back.
    if (!drawn) return;
    makeCurrent(drawn)?.focus({ preventScroll: true });
    zoom(drawn.data.box);
  }

  canvas.role = "group";
  canvas.ariaLabel = "Flame graph";
  canvas.addEventListener("click", click, { capture: true });
  canvas.addEventListener("keydown", press);
  // The library does not handle focus, and a listener on its shapes would make each a stop of Tab.
  for (const type of ["mouseover", "focusin"])
    canvas.addEventListener(type, (event) => point(targetOf(event)?.data.box));
  canvas.addEventListener("mouseleave", () => point());
  const focus = () => makeCurrent(current)?.focus({ preventScroll: true });
  return { canvas, pointed, draw, reveal, focus };
}
