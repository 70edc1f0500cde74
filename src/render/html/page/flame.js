// The flame graph. d3-flame-graph lays it out, draws it and zooms it.

/** As `enum box_kind` in flame.h. */
const BOX = { application: 0, object: 3 };

/**
 * The tree for one measure. With `ownOnly`, a frame outside the application is left out unless it
 * is the one that allocates.
 * @param {FlameBlock} block
 * @param {number} measure
 * @param {boolean} ownOnly
 */
function buildBoxes(block, measure, ownOnly) {
  const stride = 2 + block.measures.length;
  /** @type {Map<Box, Map<number, Box>>} */
  const childrenOf = new Map();
  /** @type {(title: number) => Box} */
  const newBox = (title) => ({ name: block.titles[title][0], title, value: 0, children: [] });
  /** @type {(parent: Box, title: number, value: number) => Box} */
  const addBelow = (parent, title, value) => {
    const known = childrenOf.get(parent) ?? new Map();
    if (!known.has(title)) {
      childrenOf.set(parent, known.set(title, newBox(title)));
      parent.children.push(known.get(title));
    }
    const box = known.get(title);
    box.value += value;
    return box;
  };
  /** @param {number} index */
  const titleOf = (index) => block.boxes[index * stride + 1];
  /** @param {number} index */
  const kindOf = (index) => block.titles[titleOf(index)][1];

  const drawnAs = [{ ...newBox(titleOf(0)), value: block.boxes[2 + measure] }];
  for (let index = 1; index * stride < block.boxes.length; index++) {
    const parent = block.boxes[index * stride];
    const value = block.boxes[index * stride + 2 + measure];
    let above = drawnAs[parent];
    const isObject = kindOf(index) === BOX.object;
    if (value && ownOnly && isObject && kindOf(parent) !== BOX.application)
      above = addBelow(above, titleOf(parent), value);
    const isShown = value && (!ownOnly || isObject || kindOf(index) === BOX.application);
    drawnAs.push(isShown ? addBelow(above, titleOf(index), value) : above);
  }
  for (const box of childrenOf.keys()) box.children.sort((a, b) => b.value - a.value);
  return drawnAs[0];
}

/**
 * Plain text matches a part of a name, "quoted" text a whole name or FILE:LINE, and /this/ is a
 * regular expression. Null if that is not valid.
 * @param {string} query
 * @returns {((name: string) => boolean) | null}
 */
function parseQuery(query) {
  const inner = query.slice(1, -1);
  if (/^".+"$/.test(query)) return (name) => name === inner || name.endsWith(`(${inner})`);
  const lower = query.toLowerCase();
  if (!/^\/.+\/$/.test(query)) return (name) => lower !== "" && name.toLowerCase().includes(lower);
  try {
    const pattern = new RegExp(inner);
    return (name) => pattern.test(name);
  } catch {
    return null;
  }
}

/**
 * What is in or below a matching box, counted once.
 * @param {Box} box
 * @param {boolean[]} matches by title
 * @returns {number}
 */
function matchingAmount(box, matches) {
  if (matches[box.title]) return box.value;
  return box.children.reduce((sum, child) => sum + matchingAmount(child, matches), 0);
}

/** @param {FlameBlock} block */
function renderFlame(block) {
  if (typeof flamegraph === "undefined")
    return makeProse("note", "This memattach was built without npm, and so draws no flame graph.");
  const library = flamegraph;
  // A server's stacks start with dozens of frames that are the same in every application.
  const isOwn = block.titles.map(([, kind]) => kind === BOX.application);
  let root = buildBoxes(block, block.first, isOwn.includes(true));
  const view = { measure: block.first, ownOnly: matchingAmount(root, isOwn) > root.value / 2 };
  if (isOwn.includes(true) && !view.ownOnly) root = buildBoxes(block, view.measure, false);
  const canvas = make("div", "boxes");
  const pointed = make("div", "pointed");
  const found = make("span", "found");
  let graph = library.default();
  /** @type {boolean[]} */
  let matches = [];

  /** @param {number} amount */
  const describe = (amount) =>
    `${formatAmount(amount, block.measures[view.measure].unit, block.estimated)}, ` +
    formatShare(root.value && amount / root.value);
  /** @param {DrawnBox} box */
  const colourOf = ({ data, highlight }) => {
    if (highlight) return "var(--match)";
    const shade = 100 - ((data.title * 7) % 4) * 6;
    return `color-mix(in srgb, var(--box-${block.titles[data.title][1]}) ${shade}%, var(--card))`;
  };
  /** @param {string | null} label */
  const point = (label) => {
    pointed.textContent = label ?? "Click a box to zoom in, and one above it to zoom out.";
  };

  function find() {
    const test = parseQuery(search.value);
    matches = block.titles.map(([name]) => test?.(name) ?? false);
    const scope = view.ownOnly ? ", in the frames shown" : "";
    found.textContent = !test
      ? "not a regular expression"
      : search.value &&
        `matches ${block.partial ? "at least " : ""}${describe(matchingAmount(root, matches))}${scope}`;
    if (root.value) graph.search(search.value);
  }

  function draw() {
    canvas.replaceChildren();
    reset.disabled = true;
    graph = library
      .default()
      .width(canvas.clientWidth)
      .cellHeight(20)
      .minFrameSize(2)
      .transitionDuration(0)
      .inverted(true)
      .resetHeightOnZoom(true)
      .setLabelHandler(({ data }) => `${data.name}: ${describe(data.value)}`)
      .setColorMapper(colourOf)
      .setSearchMatch(({ data }) => matches[data.title] ?? false)
      .setDetailsHandler(point)
      .onClick(({ data }) => (reset.disabled = data === root));
    if (root.value) graph(d3.select(canvas).datum(root));
    else canvas.append(make("p", "faint", "There is nothing in this measure."));
    if (search.value) find();
  }

  /** @param {Partial<typeof view>} change */
  function rebuild(change) {
    Object.assign(view, change);
    root = buildBoxes(block, view.measure, view.ownOnly);
    draw();
  }

  const search = makeSearch('Search: text, "whole name" or /regex/', find);
  const reset = makeButton("", () => graph.resetZoom(), "Zoom out");
  const titles = block.measures.map((measure) => [measure.title]);
  const measures = makeChoice(titles, view.measure, (measure) => rebuild({ measure }));
  const depth =
    isOwn.includes(true) &&
    makeChoice([["All frames"], ["Application only"]], Number(view.ownOnly), (i) =>
      rebuild({ ownOnly: i === 1 }),
    );
  const legend = block.legend.map(
    (name, kind) => name !== null && make("span", "", make("i", `box-${kind}`), name),
  );
  const section = make(
    "section",
    "card flame",
    make("div", "controls", measures, depth, reset),
    make("div", "controls", search, found, make("div", "legend", ...legend)),
    canvas,
    pointed,
  );
  point(null);
  whenSized(canvas, draw);
  // The tables that link are those of objects, whose flame graph comes before that of malloc.
  links.findFrame ??= (name) => {
    search.value = `"${name}"`;
    find();
    const isHidden = block.titles.some(
      ([, kind], i) => matches[i] && kind !== BOX.application && kind !== BOX.object,
    );
    if (depth && view.ownOnly && isHidden) depth.querySelector("button")?.click();
    section.scrollIntoView();
  };
  return section;
}
