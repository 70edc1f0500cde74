// Tables that sort, filter and grow on demand.

const TABLE_ROWS = 20;
/** A name has at least this many columns, or the table puts names above figures. */
const LEAST_NAME_WIDTH = 30;
const LEAST_FIGURE_PIXELS = 88;
const NAME_ORDER = new Intl.Collator("en", { numeric: true });

/** @param {Column} column */
function isName(column) {
  return column.unit === "text";
}

/**
 * @param {Cell} a
 * @param {Cell} b
 */
function compareCells(a, b) {
  if (typeof a === "string" && typeof b === "string") return NAME_ORDER.compare(a, b);
  return Number(a) - Number(b);
}

/** @param {Table} table */
function shownColumns({ columns }) {
  return [...columns.keys()].filter((index) => columns[index].title);
}

/**
 * A click on a figure shows the row in that measure, and one elsewhere in the table's.
 * @param {Table} table
 * @param {Cell[]} row
 * @param {number} order
 * @param {number} most the greatest amount in the column `order`
 */
function renderRow(table, row, order, most) {
  const link = linkOf(table, row);
  const show = link && rowViewers.get(link.target);
  const measure = isName(table.columns[order]) ? table.order : order;
  const cells = shownColumns(table).map((index) => {
    const [cell, text] = [row[index], formatCell(table, row, index)];
    const isText = typeof cell === "string";
    const name = isText && (show && text ? make("button", "link", makeName(text)) : makeName(text));
    const element = make("td", isText ? "name" : "figure", name || text);
    if (isText)
      element.style.setProperty("--least", `${Math.min(text.length, LEAST_NAME_WIDTH)}ch`);
    else if (index === order && Number(cell) > 0)
      element.style.setProperty("--bar", `${(100 * Number(cell)) / most}%`);
    if (show)
      element.addEventListener("click", ({ detail: clicks }) => {
        const isSelecting = clicks > 0 && getSelection()?.isCollapsed === false;
        if (!isSelecting) show(link, table.columns[isText ? measure : index].title);
      });
    return element;
  });
  const note = hiddenCell(table, row, "note");
  if (typeof note === "string" && note) cells.at(-1)?.append(makeProse("row-note", note));
  const element = make("tr", show ? "linked" : "", ...cells);
  if (link && link === chosenRow(link.target)) element.ariaCurrent = "true";
  return element;
}

/**
 * Puts each row's names above its figures if there is no room for them side by side.
 * @param {HTMLTableElement} grid
 */
function fitTable(grid) {
  const width = grid.parentElement?.clientWidth ?? 0;
  grid.classList.remove("stacked");
  grid.classList.toggle("stacked", grid.offsetWidth > width + 1);
  const figures = grid.querySelectorAll("th.figure").length;
  const lines = Math.ceil(figures / Math.max(Math.floor(width / LEAST_FIGURE_PIXELS), 1));
  grid.style.setProperty("--figures", String(Math.ceil(figures / lines) || 1));
}

/**
 * One of several tables at a time. They share an order wherever they have its column.
 * @param {string} at its name in the URL
 * @param {Table[]} tables
 * @param {number} pageRows how many rows it has at first
 */
function renderTables(at, tables, pageRows) {
  const [TAB, SORT, REVERSE, FILTER, ROWS] = ["tab", "sort", "reverse", "filter", "rows"].map(
    (name) => `${at}.${name}`,
  );
  const tabTitles = tables.map((table) => table.title);
  const first = Math.max(
    tables.findIndex((table) => table.first),
    0,
  );
  const [head, body, count] = [make("tr"), make("tbody"), make("span", "faint")];
  const [grid, note] = [make("table", "", make("thead", "", head), body), make("p", "note")];
  let [table, order, reversed, limit] = [tables[first], 0, false, pageRows];
  /** @param {Record<string, string>} changes */
  const change = (changes) => changeView({ ...changes, at });

  function drawHead() {
    const tab = chosenIndex(TAB, tabTitles, first);
    table = tables[tab];
    pressChoice(tabs, tab);
    const cells = shownColumns(table).map((index) => {
      const column = table.columns[index];
      const sort = () =>
        change({ [SORT]: column.title, [REVERSE]: order === index && !reversed ? "yes" : "" });
      return make("th", isName(column) ? "name" : "figure", makeButton("", sort, column.title));
    });
    head.replaceChildren(...cells);
    note.textContent = table.note;
  }

  function drawBody() {
    const titles = table.columns.map((column) => column.title);
    order = chosenIndex(SORT, titles, table.order);
    reversed = chosen(REVERSE) !== "" && chosen(SORT) === titles[order];
    limit = Math.max(parseInt(chosen(ROWS), 10) || 0, pageRows);
    const direction = isName(table.columns[order]) === reversed ? -1 : 1;
    const test = wordsTest(chosen(FILTER));
    const rows = table.rows
      .filter((row) => test(row.filter((cell) => typeof cell === "string").join("\n")))
      .sort((a, b) => direction * compareCells(a[order], b[order]));
    shownColumns(table).forEach((index, i) => {
      head.cells[i].ariaSort = index !== order ? null : direction < 0 ? "descending" : "ascending";
    });
    const most = rows.reduce((most, row) => Math.max(most, Number(row[order]) || 0), 0);
    body.replaceChildren(...rows.slice(0, limit).map((row) => renderRow(table, row, order, most)));
    more.hidden = rows.length <= limit;
    count.textContent = !rows.length
      ? "No rows"
      : more.hidden
        ? ""
        : `${formatCount(limit)} of ${formatCount(rows.length)} rows`;
    fitTable(grid);
  }

  function showMore() {
    const next = limit;
    change({ [ROWS]: String(limit * 5) });
    body.rows[next]?.querySelector("button")?.focus({ preventScroll: true });
  }

  const more = makeButton("", showMore, "Show more");
  const labels = tables.map(({ title, count }) => [title, make("small", "", formatCount(count))]);
  const tabs = makeChoice(labels, (index) => change({ [TAB]: tabTitles[index], [ROWS]: "" }));
  const search = makeSearch("Filter by name", FILTER, () => ({ at }));
  const element = make("div", "table", grid, make("div", "more", count, more), note);
  const chosenRows = [...linkedRows.keys()].map((target) => `${target}.row`);
  watchView([TAB], drawHead);
  watchView([TAB, SORT, REVERSE, FILTER, ROWS, ...chosenRows], drawBody);
  whenResized(element, () => fitTable(grid));
  return { controls: make("div", "controls", tabs, search), element };
}

/**
 * @param {string} at
 * @param {Table[]} tables
 */
function renderTabs(at, tables) {
  if (!tables.length) return make("p", "note", "No rows");
  const { controls, element } = renderTables(at, tables, TABLE_ROWS);
  if (tables.length === 1 && tables[0].rows.length <= TABLE_ROWS)
    return make("section", "card", element);
  return make("section", "card tables", controls, element);
}
