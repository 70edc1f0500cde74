// What a search finds.

const SEARCH_MOST_MS = 2000;

/** @type {Set<string>} What the reader has typed or confirmed since the page was loaded. */
const ownQueries = new Set();

/**
 * Whether a text has all the words of a query, in any order and case.
 * @param {string} query
 */
function wordsTest(query) {
  const words = query.toLowerCase().split(/\s+/);
  /** @param {string} text */
  return (text) => {
    const lower = text.toLowerCase();
    return words.every((word) => lower.includes(word));
  };
}

/**
 * A regular expression can take years on one name, and nothing can interrupt it.
 * @param {string} source
 */
function mayBeSlow(source) {
  return /\)[*+{]/.test(source) || source.split(/[*+?{(]/).length > 4;
}

/**
 * Words match parts of a name, "quoted" text a whole name or FILE:LINE, and /this/ is a regular
 * expression. Returns whether each name matches, or why that is not known.
 * @param {string} typed
 * @param {string[]} names
 * @returns {boolean[] | string}
 */
function searchNames(typed, names) {
  const query = typed.trim();
  const inner = query.slice(1, -1);
  if (!query) return [];
  if (/^".+"$/.test(query))
    return names.map((name) => name === inner.trim() || name.endsWith(`(${inner.trim()})`));
  if (!/^\/.+\/$/.test(query)) return names.map(wordsTest(query));
  let pattern;
  try {
    pattern = new RegExp(inner);
  } catch {
    return "not a regular expression";
  }
  if (mayBeSlow(inner) && !ownQueries.has(typed))
    return "this may be slow; press Enter in the field to search for it";
  const matches = [];
  const deadline = performance.now() + SEARCH_MOST_MS;
  for (const name of names) {
    if (performance.now() > deadline) return "this regular expression is too slow";
    matches.push(pattern.test(name));
  }
  return matches;
}
