// The objects of a snapshot: a group's members on one side, and one object on the other.

const BROWSER_MOST_ROWS = 200;

/** @typedef {{label: string, index: number}} Reference */

/**
 * @param {BrowserBlock} block
 * @param {number} index
 */
function unpackObject({ objects, texts }, index) {
  const [address, kind, detail, site, path, bytes, retained, retainedObjects, ...links] =
    objects[index];
  const [referrerCount, holder, referenceCount, pairs] = links;
  /** @type {Reference[]} */
  const references = [];
  for (let i = 0; i < pairs.length; i += 2)
    references.push({ label: texts[pairs[i]], index: pairs[i + 1] });
  return {
    ...{ address, bytes, retained, retainedObjects, holder, referrerCount, referenceCount },
    ...{ className: texts[kind], detail: texts[detail], site: texts[site], path: texts[path] },
    references,
  };
}

/**
 * @param {BrowserBlock} block
 * @param {number} target
 */
function findReferrers({ objects, texts }, target) {
  /** @type {Reference[]} */
  const referrers = [];
  objects.forEach((object, index) => {
    const pairs = object[11];
    for (let i = 0; i < pairs.length; i += 2)
      if (pairs[i + 1] === target) referrers.push({ label: texts[pairs[i]], index });
  });
  return referrers;
}

/**
 * @param {BrowserBlock} block
 * @param {Reference[]} references
 * @param {number} count of all, whether the page has them or not
 * @param {(index: number) => void} visit
 */
function renderObjectList(block, references, count, visit) {
  /** @type {Map<string, Reference & {times: number}>} */
  const distinct = new Map();
  for (const reference of references) {
    const key = `${reference.index} ${reference.label}`;
    distinct.set(key, { ...reference, times: (distinct.get(key)?.times ?? 0) + 1 });
  }
  const shown = [...distinct.values()]
    .map((reference) => ({ ...reference, object: unpackObject(block, reference.index) }))
    .sort((a, b) => b.object.retained - a.object.retained)
    .slice(0, BROWSER_MOST_ROWS);
  const rows = shown.map(({ label, index, object, times }) => {
    const button = makeButton(
      "object",
      () => visit(index),
      make(
        "span",
        "",
        label !== "" && make("span", "label", label),
        make("b", "", makeName(object.className)),
        make("span", "faint", makeName(object.detail || object.address)),
        times > 1 && ` (${times} times)`,
      ),
      make("span", "figure", formatBytes(object.retained)),
    );
    button.value = String(index);
    return button;
  });
  const missing = shown.reduce((left, { times }) => left - times, count);
  const note = missing > 0 && make("p", "note", `${formatCount(missing)} left out of this page`);
  return make("div", "objects", make("div", "", ...rows), note);
}

/**
 * The object before this one on its path from the roots, or why there is none to go to.
 * @param {BrowserBlock} block
 * @param {number} index
 * @param {(index: number) => void} visit
 */
function renderHolder(block, index, visit) {
  const { holder } = unpackObject(block, index);
  if (holder === null) return "Nothing above it: this is a root, where paths start.";
  if (typeof holder !== "number") {
    const [address, className, detail] = holder;
    const name = [block.texts[className], block.texts[detail], address].filter(Boolean).join(" ");
    const reason = " (not a root: the path goes on, but past this page's limit)";
    return make("span", "", makeName(name), make("span", "faint", reason));
  }
  const { className, detail, address, references } = unpackObject(block, holder);
  const label = references.find((reference) => reference.index === index)?.label;
  const name = makeName(`${className} ${detail || address}`);
  return make(
    "span",
    "",
    makeButton("link", () => visit(holder), name),
    label ? `, as ${label}` : "",
  );
}

/**
 * @param {BrowserBlock} block
 * @param {number} index
 * @param {(index: number) => void} visit
 */
function renderObject(block, index, visit) {
  const object = unpackObject(block, index);
  const { retained, retainedObjects, referenceCount, referrerCount } = object;
  const plural = retainedObjects === 1 ? "" : "s";
  /** @type {[string, Child][]} */
  const facts = [
    ["Address", object.address],
    ["Own size", formatBytes(object.bytes)],
    ["Retains", `${formatBytes(retained)} in ${formatCount(retainedObjects)} object${plural}`],
    ["Allocated at", object.site],
    ["Path", object.path],
    ["Held by", renderHolder(block, index, visit)],
  ];
  const list = facts.flatMap(([term, value]) =>
    value
      ? [make("dt", "", term), make("dd", "", typeof value === "string" ? makeName(value) : value)]
      : [],
  );
  return [
    make("h3", "", makeName(object.className), make("span", "faint", makeName(object.detail))),
    make("dl", "", ...list),
    make("h4", "", `References from it (${formatCount(referenceCount)})`),
    renderObjectList(block, object.references, referenceCount, visit),
    make("h4", "", `References to it (${formatCount(referrerCount)})`),
    renderObjectList(block, findReferrers(block, index), referrerCount, visit),
  ];
}

/**
 * The row's own figures, since a holder has more than its objects retain by themselves.
 * @param {LinkedRow} link
 */
function describeFigures({ table, row }) {
  return shownColumns(table)
    .filter((column) => typeof row[column] === "number")
    .map((column) => `${table.columns[column].title}: ${formatCell(table, row, column)}`)
    .join("; ");
}

/** @param {BrowserBlock} block */
function renderBrowser(block) {
  const [ROW, OBJECT] = [`${BROWSER}.row`, `${BROWSER}.object`];
  const members = make("div", "members");
  const details = make("div", "details");
  /** A group of roots has no address. */
  const keys = block.objects.map(([address], index) => address || `roots-${index}`);
  /** @type {number[]} */
  let indexes = [];

  /** @param {number} index */
  function visit(index) {
    const isInList = members.contains(document.activeElement);
    changeView({ [OBJECT]: keys[index], at: BROWSER });
    if (!isInList) details.focus({ preventScroll: true });
    details.querySelector("dl")?.scrollIntoView({ block: "nearest" });
    details.querySelector("h3")?.scrollIntoView({ block: "nearest" });
  }

  function drawMembers() {
    const link = chosenRow(BROWSER) ?? [...(linkedRows.get(BROWSER)?.values() ?? [])][0];
    const group = link && block.groups[Number(hiddenCell(link.table, link.row, "group"))];
    indexes = group?.members ?? [];
    members.replaceChildren();
    if (chosen(ROW) && !chosenRow(BROWSER))
      members.append(make("p", "warning", "The link names a row that this page does not have."));
    if (group)
      members.append(
        make("h3", "", makeName(link.name)),
        make("p", "faint", describeFigures(link)),
        make("h4", "", `Objects (${formatCount(group.count)}), by what each alone retains`),
        renderObjectList(
          block,
          indexes.map((index) => ({ label: "", index })),
          group.count,
          visit,
        ),
      );
    if (!chosenRow(BROWSER))
      members.append(make("p", "note", "Choose a holder, class or site in the tables above."));
  }

  function drawObject() {
    const index = chosen(OBJECT) ? keys.indexOf(chosen(OBJECT)) : indexes[0];
    for (const button of members.querySelectorAll("button"))
      button.ariaCurrent = button.value === String(index) ? "true" : null;
    details.replaceChildren();
    if (index >= 0) details.append(...renderObject(block, index, visit));
    else if (chosen(OBJECT))
      details.append(
        make("p", "warning", "The link names an object that this page does not have."),
      );
  }

  details.tabIndex = -1;
  watchView([ROW], drawMembers);
  watchView([ROW, OBJECT], drawObject);
  rowViewers.set(BROWSER, (link) => goTo(BROWSER, { [ROW]: link.key, [OBJECT]: "" }));
  return make("section", "card browser", members, details);
}
