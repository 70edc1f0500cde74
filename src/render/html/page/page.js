// Draws the blocks of the report that is embedded in the page.

const FINDING_ROWS = 5;
const INNERMOST_FRAMES = 2;

/**
 * Its first line is the headline.
 * @param {SummaryBlock} block
 */
function renderSummary({ tone, lines: [headline, ...rest] }) {
  const prose = rest.map(({ type, text }) => makeProse(type === "warning" ? type : "", text));
  return make("section", `card verdict ${tone}`, make("h1", "", headline.text), ...prose);
}

/**
 * The innermost frames and those of the application, with the rest a click away.
 * @param {FindingBlock["stack"]} stack
 */
function renderStack(stack) {
  const list = make("div", "stack");
  /** @param {FindingBlock["stack"]} frames */
  const show = (frames) => {
    list.replaceChildren(make("h4", "", "Stack"));
    for (const { method, place, own } of frames)
      list.append(
        make("div", own ? "" : "faint", make("span", "", method), make("span", "", place)),
      );
    if (frames.length < stack.length)
      list.append(makeButton("link", () => show(stack), `Show all ${stack.length} frames`));
  };
  show(stack.filter((frame, i) => frame.own || i < INNERMOST_FRAMES).slice(0, 6));
  return list;
}

/** @param {FindingBlock} block */
function renderFinding({ tone, status, title, facts, tables, stack, charts }) {
  const evidence = make(
    "div",
    "",
    make("p", "", facts.map(({ text }) => text).join(" ")),
    ...tables.map((table) => renderTable(table, FINDING_ROWS).element),
    stack.length > 0 && renderStack(stack),
  );
  const heading = make("h3", "", make("span", "badge", status), title);
  return make("section", `card finding ${tone}`, heading, evidence, ...charts.map(renderChart));
}

/**
 * @param {Block} block
 * @returns {HTMLElement}
 */
function renderBlock(block) {
  switch (block.type) {
    case "summary":
      return renderSummary(block);
    case "finding":
      return renderFinding(block);
    case "heading":
      return make("h2", "", block.text);
    case "note":
    case "warning":
      return makeProse("note", block.text);
    case "tiles": {
      const tiles = block.tiles.map(({ label, value, detail }) =>
        make(
          "div",
          "card",
          make("h4", "", label),
          make("b", "", value),
          make("p", "faint", detail),
        ),
      );
      return make("section", "tiles", ...tiles);
    }
    case "charts":
      return make("section", "card charts", ...block.charts.map(renderChart));
    case "flame":
      return renderFlame(block);
    case "tables":
      return renderTabs(block.tables);
    case "browser":
      return renderBrowser(block);
  }
}

function switchTheme() {
  const { style } = document.documentElement;
  const isDark = style.colorScheme
    ? style.colorScheme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
}

/**
 * @param {HTMLElement} header
 * @param {HTMLElement} main
 */
function renderPage(header, main) {
  /** @type {SavedReport} */
  const report = JSON.parse(document.getElementById("report")?.textContent ?? "");
  document.title = `memattach: ${report.title}`;
  main.append(...report.blocks.map(renderBlock));
  const shortcuts = [...main.querySelectorAll("h2")].map((heading) =>
    makeButton("link", () => heading.scrollIntoView(), heading.textContent ?? ""),
  );
  header.append(
    make("b", "", "memattach", make("small", "", report.version)),
    make("span", "subject", report.title),
    make("nav", "", ...shortcuts, makeButton("", switchTheme, "Light / dark")),
  );
  const text = document.getElementById("text");
  text?.removeAttribute("open");
  if (text) main.after(text);
}

addEventListener("DOMContentLoaded", () => {
  const [header, main] = document.querySelectorAll("header, main");
  if (!(header instanceof HTMLElement && main instanceof HTMLElement)) return;
  try {
    renderPage(header, main);
  } catch (error) {
    main.replaceChildren(make("p", "warning", `This file is cut short or damaged: ${error}`));
  }
});
