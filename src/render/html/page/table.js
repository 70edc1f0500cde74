// Tables that sort, filter and grow on demand.

const TABLE_ROWS = 20;
const SHORT_NAME = 28;

/** @param {Column} column */
function isName(column) {
  return column.unit === "text" || column.unit === "frame";
}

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
 * @param {number} index
 */
function renderCell(table, row, index) {
  const { unit } = table.columns[index];
  const cell = row[index];
  if (typeof cell !== "string") {
    const estimated = Boolean(hiddenCell(table, row, "estimated"));
    return make("td", "figure", cell === null ? "" : formatAmount(cell, unit, estimated));
  }
  const { findFrame, openGroup } = links;
  const group = hiddenCell(table, row, "group");
  const title = row
    .filter((other, i) => typeof other === "string" && isName(table.columns[i]))
    .join(" at ");
  const action =
    typeof group === "number" && openGroup
      ? () => openGroup(group, title)
      : unit === "frame" && findFrame && (() => findFrame(cell));
  return make(
    "td",
    cell.length > SHORT_NAME ? "name" : "name short",
    action && cell ? makeButton("link", action, cell) : cell,
  );
}

/**
 * @param {Cell} a
 * @param {Cell} b
 */
function compareCells(a, b) {
  if (typeof a === "string" && typeof b === "string") return NAME_ORDER.compare(a, b);
  return Number(a) - Number(b);
}

const NAME_ORDER = new Intl.Collator("en", { numeric: true });

/** @param {Table} table */
function renderTable(table, pageRows = TABLE_ROWS) {
  const shown = [...table.columns.keys()].filter((index) => table.columns[index].title);
  const view = { order: table.order, reversed: false, limit: pageRows, filter: "" };
  const body = make("tbody");
  const footer = make("div", "more");

  const heads = shown.map((index) => {
    const sort = () => {
      view.reversed = view.order === index && !view.reversed;
      view.order = index;
      update();
    };
    const column = table.columns[index];
    return make("th", isName(column) ? "name" : "figure", makeButton("", sort, column.title));
  });

  function update() {
    const column = table.columns[view.order];
    const direction = isName(column) === view.reversed ? -1 : 1;
    const rows = table.rows
      .filter((row) =>
        row.some((cell) => typeof cell === "string" && cell.toLowerCase().includes(view.filter)),
      )
      .sort((a, b) => direction * compareCells(a[view.order], b[view.order]));
    heads.forEach((head, i) => {
      head.ariaSort = shown[i] !== view.order ? null : direction < 0 ? "descending" : "ascending";
    });
    const most = rows.reduce((sum, row) => Math.max(sum, Number(row[view.order]) || 0), 0);
    body.replaceChildren(...rows.slice(0, view.limit).map((row) => renderRow(row, most)));
    const showMore = () => ((view.limit *= 5), update());
    footer.replaceChildren();
    if (rows.length > view.limit)
      footer.append(
        make("span", "faint", `${formatCount(view.limit)} of ${formatCount(rows.length)} rows`),
        makeButton("", showMore, "Show more"),
      );
    if (!rows.length) footer.append(make("span", "faint", "No rows"));
  }

  /**
   * @param {Cell[]} row
   * @param {number} most
   */
  function renderRow(row, most) {
    const cells = shown.map((index) => renderCell(table, row, index));
    const note = hiddenCell(table, row, "note");
    if (typeof note === "string" && note)
      cells[cells.length - 1].append(make("div", "row-note", note));
    const amount = row[view.order];
    if (typeof amount === "number" && amount > 0)
      cells[shown.indexOf(view.order)].style.setProperty("--bar", `${(100 * amount) / most}%`);
    return make("tr", "", ...cells);
  }

  // The blocks that a cell may link to are not all there yet.
  queueMicrotask(update);
  const grid = make("table", "", make("thead", "", make("tr", "", ...heads)), body);
  return {
    element: make(
      "div",
      "table",
      make("div", "scroll", grid),
      footer,
      table.note !== "" && makeProse("note", table.note),
    ),
    /** @param {string} text */
    filter(text) {
      view.filter = text.toLowerCase();
      update();
    },
  };
}

/** @param {Table[]} tables */
function renderTabs(tables) {
  if (!tables.length) return make("p", "note", "No rows");
  const wanted = tables.findIndex((table) => table.first);
  const first = Math.max(wanted, 0);
  let current = renderTable(tables[first]);
  if (tables.length === 1 && tables[0].rows.length <= TABLE_ROWS)
    return make("section", "card", current.element);
  const search = makeSearch("Filter by name", () => current.filter(search.value));
  const labels = tables.map((table) => [table.title, make("small", "", formatCount(table.count))]);
  const tabs = makeChoice(labels, first, (index) => {
    const next = renderTable(tables[index]);
    next.filter(search.value);
    current.element.replaceWith(next.element);
    current = next;
  });
  return make("section", "card tables", make("div", "controls", tabs, search), current.element);
}
