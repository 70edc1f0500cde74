// The rows of tables that a flame graph or the object browser can show. The URL has a row by its
// name, which means the same after the report is written again.

/** The name of the object browser in the URL. A flame graph brings its own. */
const BROWSER = "objects";

/** @type {Map<string, Map<string, LinkedRow>>} By the block that shows them, and by key. */
const linkedRows = new Map();
/** @type {Map<Cell[], LinkedRow>} */
const linkOfRow = new Map();
/** @type {Map<string, LinkedRow>} Those of flame graphs, by `signatureOf`. */
const linkOfSignature = new Map();

/**
 * @param {Table} table
 * @param {Cell[]} row
 * @param {Unit} unit
 */
function hiddenCell(table, row, unit) {
  return row[table.columns.findIndex((column) => column.unit === unit)] ?? null;
}

/**
 * @param {Table} table
 * @param {Cell[]} row
 * @param {number} column
 */
function isEstimate(table, row, column) {
  return Boolean((Number(hiddenCell(table, row, "estimated")) >> column) & 1);
}

/**
 * @param {Table} table
 * @param {Cell[]} row
 * @param {number} column
 */
function formatCell(table, row, column) {
  const cell = row[column];
  if (typeof cell !== "number") return cell ?? "";
  return formatAmount(cell, table.columns[column].unit, isEstimate(table, row, column));
}

/**
 * A row's names with the titles of their columns. Rows with the same one count the same objects.
 * @param {Table} table
 * @param {Cell[]} row
 */
function signatureOf({ columns }, row) {
  return columns
    .flatMap(({ title, unit }, i) => (unit === "text" ? [title, row[i]] : []))
    .join("\n");
}

/** @param {Table} table */
function linkRows(table) {
  const target = table.flame?.name ?? BROWSER;
  const known = linkedRows.get(target) ?? new Map();
  linkedRows.set(target, known);
  table.rows.forEach((row, index) => {
    if (!table.flame && hiddenCell(table, row, "group") === null) return;
    const name = row.filter((_, i) => table.columns[i].unit === "text").join(" at ");
    const plain = `${table.title}: ${name}`;
    const key = known.has(plain) ? `${plain} (row ${index + 1})` : plain;
    const link = { target, key, name, table, row, index };
    known.set(key, link);
    linkOfRow.set(row, link);
    if (table.flame) linkOfSignature.set(signatureOf(table, row), link);
  });
}

/**
 * A table with no links of its own, such as a finding's, uses those of the profile's tables.
 * @param {Table} table
 * @param {Cell[]} row
 */
function linkOf(table, row) {
  return linkOfRow.get(row) ?? linkOfSignature.get(signatureOf(table, row));
}

/** @param {string} target */
function chosenRow(target) {
  return linkedRows.get(target)?.get(chosen(`${target}.row`));
}

/** @type {Map<string, (link: LinkedRow, column: string) => void>} Each target adds its own. */
const rowViewers = new Map();
