// A flame graph with its controls.

const FRAME_CHOICES = ["all", "application"];

/**
 * Says which row the graph is narrowed to.
 * @param {LinkedRow | undefined} link
 * @param {string} amount
 * @param {() => void} showAll
 */
function describeRow(link, amount, showAll) {
  const text = link
    ? make("p", "", make("b", "", amount), " ", makeName(link.name))
    : make("p", "", "The link names a row that this page does not have.");
  return [text, makeButton("", showAll, "Show all")];
}

/** @param {FlameBlock} block */
function renderFlame(block) {
  if (typeof flamegraph === "undefined")
    return makeProse("note", "This memattach was built without npm, and so draws no flame graph.");
  const at = block.name;
  const [MEASURE, FRAMES, SEARCH, ONLY, ROW, ZOOM] = [
    "measure",
    "frames",
    "search",
    "only",
    "row",
    "zoom",
  ].map((name) => `${at}.${name}`);
  const stacks = unpackStacks(block);
  const names = block.titles.map(([name]) => name);
  const titles = block.measures.map((measure) => measure.title);
  const totals = titles.map((_, measure) => sumOf(ownAmounts(stacks, measure).amounts));
  // A server's stacks start with dozens of frames that are the same in every application.
  const isOwn = block.titles.map(([, kind]) => kind === BOX.application);
  const hasOwn = isOwn.includes(true);
  const firstAmounts = ownAmounts(stacks, block.first).amounts;
  const isMostlyOwn = sumOf(matchingAmounts(stacks, firstAmounts, isOwn)) > totals[block.first] / 2;

  let measure = block.first;
  /** @type {Box[]} */
  let boxes = [];
  /** @type {Box} */
  let zoomed;
  /** Whether the root's amount is an estimate. That of a row may be exact while its stacks are not. */
  let isRootEstimate = false;

  /** @param {number} amount */
  const describe = (amount, estimated = block.measures[measure].estimated) =>
    `${formatAmount(amount, block.measures[measure].unit, estimated)}, ` +
    formatShare(totals[measure] && amount / totals[measure]);
  /** @param {Record<string, string>} changes */
  const change = (changes) => changeView({ ...changes, at });
  /** @param {Box | null} box */
  const zoom = (box) => change({ [ZOOM]: box?.source ? stacks.keys[box.source].toString(36) : "" });
  const graph = makeBoxes(
    flamegraph,
    (box) => (box.parent ? describe(box.value) : describe(box.value, isRootEstimate)),
    zoom,
  );

  /**
   * @param {LinkedRow | undefined} link
   * @param {number} amount
   */
  function showRow(link, amount) {
    const { column, estimated } = block.measures[measure];
    const index = link?.table.columns.findIndex(({ title }) => title === column) ?? -1;
    isRootEstimate = link && index >= 0 ? isEstimate(link.table, link.row, index) : estimated;
    const showAll = () => (change({ [ROW]: "", [ZOOM]: "" }), graph.focus());
    const figure = `${titles[measure]}: ${describe(amount, isRootEstimate)}`;
    rowBar.replaceChildren(...(chosen(ROW) ? describeRow(link, figure, showAll) : []));
  }

  function build() {
    measure = chosenIndex(MEASURE, titles, block.first);
    const ownOnly = hasOwn && chosenIndex(FRAMES, FRAME_CHOICES, Number(isMostlyOwn)) === 1;
    const link = chosenRow(at);
    const { amounts, lost } = ownAmounts(stacks, measure, link);
    const result = searchNames(chosen(SEARCH), names);
    const matches = typeof result === "string" ? [] : result;
    const matching = matchingAmounts(stacks, amounts, matches);
    const onlyMatches = matches.length > 0 && chosen(ONLY) !== "";
    boxes = buildBoxes(stacks, onlyMatches ? matching : amounts, ownOnly, matches);
    showRow(link, sumOf(amounts) + lost);

    const [root] = boxes;
    if (link) Object.assign(root, { name: link.name, matches: !matches.length });
    if (onlyMatches) {
      root.name = "all that matches";
      isRootEstimate = block.measures[measure].estimated;
    } else if (lost) {
      addBox(root, "(narrow stacks, left out of this page)", BOX.other).value = lost;
      root.value += lost;
    }
    found.textContent = typeof result === "string" ? result : "";
    if (matches.length)
      found.textContent = `matches ${block.partial ? "at least " : ""}${describe(sumOf(matching))}`;
    matchLegend.hidden = !matches.length;
    only.hidden = !matches.length;
    only.ariaPressed = String(onlyMatches);
    pressChoice(measures, measure);
    if (frames) pressChoice(frames, Number(ownOnly));
  }

  /** A box with nothing in this measure or row gives way to the nearest above it. */
  function draw() {
    zoomed = boxes[stacks.keys.indexOf(parseInt(chosen(ZOOM), 36))] ?? boxes[0];
    while (!zoomed.value && zoomed.parent) zoomed = zoomed.parent;
    reset.disabled = !zoomed.parent;
    graph.draw(zoomed);
  }

  const search = makeSearch('Search: words, "whole name" or /regex/', SEARCH, (text) => {
    ownQueries.add(text);
    return { at };
  });
  search.addEventListener("keydown", ({ key }) => {
    if (key !== "Enter") return;
    ownQueries.add(search.value);
    build();
    draw();
  });
  const found = make("span", "found");
  found.role = "status";
  const only = makeButton(
    "",
    () => change({ [ONLY]: chosen(ONLY) ? "" : "matches", [ZOOM]: "" }),
    "Only matches",
  );
  const reset = makeButton("", () => (zoom(null), graph.focus()), "Zoom out");
  const measures = makeChoice(
    titles.map((title) => [title]),
    (i) => change({ [MEASURE]: titles[i] }),
  );
  const frames =
    hasOwn &&
    makeChoice([["All frames"], ["Application only"]], (i) =>
      change({ [FRAMES]: FRAME_CHOICES[i] }),
    );
  const legend = block.legend.map(
    (name, kind) => name !== null && make("span", "", make("i", `box-${kind}`), name),
  );
  const matchLegend = make(
    "div",
    "legend",
    make("span", "", make("i", "box-match"), "matches"),
    make("span", "", make("i", "box-match-below"), "has a match below that is too narrow to draw"),
  );
  const rowBar = make("div", "chosen-row");

  watchView([MEASURE, FRAMES, SEARCH, ONLY, ROW], build);
  watchView([MEASURE, FRAMES, SEARCH, ONLY, ROW, ZOOM], draw);
  watchView([FRAMES, ROW, ZOOM], () => graph.reveal(({ box }) => box === zoomed));
  // All frames start with a screenful of boxes that every stack has.
  watchView([FRAMES], () => {
    if (chosen(FRAMES) && !zoomed.parent)
      graph.reveal(({ value }) => value < zoomed.value * 0.9 && value > zoomed.value * 0.1);
  });
  watchView([FRAMES, SEARCH, ONLY], () =>
    graph.reveal(({ box, hidesMatch }) => hidesMatch || (box.matches && box.parent !== null)),
  );
  whenResized(graph.canvas, () => graph.draw(zoomed));

  // A column that is no measure, such as a finding's rate, leaves the choice to the graph.
  rowViewers.set(at, (link, column) => {
    const asked = block.measures.findIndex((each) => each.column === column);
    /** @param {number} each */
    const hasAny = (each) => sumOf(ownAmounts(stacks, each, link).amounts) > 0;
    const best = asked >= 0 ? asked : ([measure, ...titles.keys()].find(hasAny) ?? measure);
    goTo(at, { [ROW]: link.key, [MEASURE]: titles[best], [ZOOM]: "", [SEARCH]: "", [ONLY]: "" });
  });
  return make(
    "section",
    "card flame",
    make("div", "controls", measures, frames, reset),
    make("div", "controls", search, only, found, matchLegend, make("div", "legend", ...legend)),
    rowBar,
    graph.canvas,
    graph.pointed,
  );
}
