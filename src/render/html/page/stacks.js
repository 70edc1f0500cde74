// The tree of a flame graph, summed for what the reader has chosen.

/** As `enum box_kind` in flame.h. */
const BOX = { application: 0, cMethod: 3, object: 4, other: 5 };

/**
 * A box's key stands for the names on its path, so it survives writing the report again.
 * @param {FlameBlock} block
 * @returns {Stacks}
 */
function unpackStacks(block) {
  const count = block.boxes.length / 2;
  const hashes = block.titles.map(([name]) => {
    let hash = 0x811c9dc5;
    for (let i = 0; i < name.length; i++) hash = Math.imul(hash ^ name.charCodeAt(i), 0x1000193);
    return hash >>> 0;
  });
  const [parents, titles] = [new Int32Array(count), new Int32Array(count)];
  const keys = new Float64Array(count);
  for (let i = 0; i < count; i++) {
    parents[i] = i - block.boxes[2 * i];
    titles[i] = block.boxes[2 * i + 1];
    keys[i] = (keys[parents[i]] * 61 + hashes[titles[i]]) % (2 ** 47 - 115);
  }
  return { block, parents, titles, keys };
}

/**
 * What each box has of its own, in all parts or in those of a row.
 * @param {Stacks} stacks
 * @param {number} measure
 * @param {LinkedRow} [link]
 */
function ownAmounts({ block: { parts, measures }, parents }, measure, link) {
  const stride = 1 + measures.length;
  const amounts = new Float64Array(parents.length);
  /** @param {number} part */
  const add = (part) => (amounts[parts[part * stride]] += parts[part * stride + 1 + measure]);
  const [steps, lost] = link?.table.flame?.rows[link.index] ?? [];
  let part = 0;
  if (steps) for (const step of steps) add((part += step));
  else for (; part * stride < parts.length; part++) add(part);
  return { amounts, lost: lost?.[measure] ?? 0 };
}

/** @param {Float64Array} amounts */
function sumOf(amounts) {
  return amounts.reduce((sum, amount) => sum + amount, 0);
}

/**
 * Only the amounts that are in or below a matching box.
 * @param {Stacks} stacks
 * @param {Float64Array} amounts
 * @param {boolean[]} matches by title
 */
function matchingAmounts({ parents, titles }, amounts, matches) {
  const isBelow = new Uint8Array(parents.length);
  for (let i = 1; i < parents.length; i++)
    isBelow[i] = isBelow[parents[i]] || Number(matches[titles[i]] ?? false);
  return amounts.map((amount, i) => amount * isBelow[i]);
}

/**
 * @param {Box | null} parent
 * @param {string} name
 * @param {number} kind
 */
function addBox(parent, name, kind) {
  /** @type {Box} */
  const box = {
    name,
    kind,
    parent,
    children: [],
    value: 0,
    source: 0,
    matches: false,
    hasMatch: false,
  };
  parent?.children.push(box);
  return box;
}

/**
 * The box that stands for each of the page's, with the root first. With `ownOnly`, a frame outside
 * the application is left out, unless it matches, or is the line or C method that allocates.
 * @param {Stacks} stacks
 * @param {Float64Array} amounts
 * @param {boolean} ownOnly
 * @param {boolean[]} matches by title
 */
function buildBoxes({ block, parents, titles }, amounts, ownOnly, matches) {
  const sums = amounts.slice();
  for (let i = sums.length; --i;) sums[parents[i]] += sums[i];
  /** @type {Map<Box, Map<number, Box>>} */
  const childrenOf = new Map();
  /** @param {number} i */
  const kindOf = (i) => block.titles[titles[i]][1];
  /** @param {number} i */
  const isShown = (i) => !ownOnly || !i || kindOf(i) === BOX.application || matches[titles[i]];
  /** @type {(parent: Box, i: number, value: number) => Box} */
  const addBelow = (parent, i, value) => {
    let box = childrenOf.get(parent)?.get(titles[i]);
    if (!box) {
      box = addBox(parent, ...block.titles[titles[i]]);
      box.matches = matches[titles[i]] ?? false;
      if (ownOnly)
        childrenOf.set(parent, (childrenOf.get(parent) ?? new Map()).set(titles[i], box));
    }
    if (!box.source || sums[i] > sums[box.source]) box.source = i;
    box.value += value;
    for (let at = box.matches && value ? box : null; at && !at.hasMatch; at = at.parent)
      at.hasMatch = true;
    return box;
  };

  const boxes = [addBox(null, ...block.titles[titles[0]])];
  boxes[0].value = sums[0];
  /** @type {Map<number, Box>} */
  const allocating = new Map();
  for (let i = 1; i < sums.length; i++) {
    let above = boxes[parents[i]];
    if (ownOnly && kindOf(i) === BOX.object) {
      const frames = [];
      for (let at = parents[i]; !isShown(at); at = parents[at]) {
        if (at === parents[i] || kindOf(at) !== BOX.cMethod) frames.unshift(at);
        if (kindOf(at) !== BOX.cMethod) break;
      }
      for (const frame of frames) {
        above = addBelow(above, frame, sums[i]);
        if (!allocating.has(frame)) allocating.set(frame, above);
      }
    }
    boxes.push(isShown(i) || kindOf(i) === BOX.object ? addBelow(above, i, sums[i]) : above);
  }
  for (const [frame, box] of allocating) boxes[frame] = box;
  return boxes;
}
