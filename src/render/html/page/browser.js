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
  const rows = shown.map(({ label, index, object, times }) =>
    makeButton(
      "object",
      () => visit(index),
      make(
        "span",
        "",
        label !== "" && make("span", "label", label),
        make("b", "", object.className),
        make("span", "faint", object.detail || object.address),
        times > 1 && ` (${times} times)`,
      ),
      make("span", "figure", formatBytes(object.retained)),
    ),
  );
  const missing = shown.reduce((left, { times }) => left - times, count);
  const note = missing > 0 && make("p", "note", `${formatCount(missing)} left out of this page`);
  return make("div", "objects", make("div", "", ...rows), note);
}

/**
 * @param {BrowserBlock} block
 * @param {number} index
 * @param {(index: number) => void} visit
 */
function renderObject(block, index, visit) {
  const object = unpackObject(block, index);
  const { retained, retainedObjects, holder, referenceCount, referrerCount } = object;
  const plural = retainedObjects === 1 ? "" : "s";
  /** @type {[string, Child][]} */
  const facts = [
    ["Address", object.address],
    ["Own size", formatBytes(object.bytes)],
    ["Retains", `${formatBytes(retained)} in ${formatCount(retainedObjects)} object${plural}`],
    ["Allocated at", object.site],
    ["Path", object.path],
    [
      "Held by",
      holder >= 0 && makeButton("link", () => visit(holder), unpackObject(block, holder).className),
    ],
  ];
  const list = facts.flatMap(([term, value]) =>
    value ? [make("dt", "", term), make("dd", "", value)] : [],
  );
  return [
    make("h3", "", object.className, make("span", "faint", object.detail)),
    make("dl", "", ...list),
    make("h4", "", `References from it (${formatCount(referenceCount)})`),
    renderObjectList(block, object.references, referenceCount, visit),
    make("h4", "", `References to it (${formatCount(referrerCount)})`),
    renderObjectList(block, findReferrers(block, index), referrerCount, visit),
  ];
}

/** @param {BrowserBlock} block */
function renderBrowser(block) {
  const members = make("div", "members");
  const details = make("div", "details");
  const section = make("section", "card browser", members, details);
  /** @type {number[]} */
  let trail = [];

  /** @param {number[]} visited */
  function show(visited) {
    trail = visited;
    const back = trail.length > 1 && makeButton("back", () => show(trail.slice(0, -1)), "Back");
    const latest = trail.at(-1);
    details.replaceChildren();
    if (back) details.append(back);
    if (latest !== undefined)
      details.append(...renderObject(block, latest, (index) => show([...trail, index])));
  }

  /**
   * @param {number} group
   * @param {string} title
   */
  function openGroup(group, title) {
    const { count, members: indexes } = block.groups[group];
    const references = indexes.map((index) => ({ label: "", index }));
    members.replaceChildren(
      make("h3", "", title),
      make("h4", "", `Objects (${formatCount(count)}), by what they retain`),
      renderObjectList(block, references, count, (index) => show([index])),
    );
    show(indexes.slice(0, 1));
  }

  const [first] = block.groups[0]?.members ?? [];
  if (first !== undefined) openGroup(0, unpackObject(block, first).path);
  members.append(make("p", "note", "Choose a holder, class or site in the tables above."));
  links.openGroup = (group, title) => {
    openGroup(group, title);
    section.scrollIntoView();
  };
  return section;
}
