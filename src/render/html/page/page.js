// Draws the blocks of the report that is embedded in the page.

const FINDING_ROWS = 5;
const INNERMOST_FRAMES = 2;

/**
 * Its first line is the headline.
 * @param {SummaryBlock} block
 */
function renderSummary({ tone, lines: [headline, ...rest] }) {
  const prose = rest.map(({ type, text }) => makeProse(type === "warning" ? type : "", text));
  return make("section", `card verdict ${tone}`, make("h1", "", makeName(headline.text)), ...prose);
}

/**
 * The innermost frames and those of the application, with the rest a click away.
 * @param {string} at
 * @param {FindingBlock["stack"]} stack
 */
function renderStack(at, stack) {
  const STACK = `${at}.stack`;
  const few = stack.filter((frame, i) => frame.own || i < INNERMOST_FRAMES).slice(0, 6);
  const list = make("div");
  const toggle = makeButton("link", () => changeView({ [STACK]: chosen(STACK) ? "" : "all", at }));
  watchView([STACK], () => {
    const frames = (chosen(STACK) ? stack : few).map(({ method, place, own }) =>
      make("div", own ? "frame" : "frame faint", makeName(method), makeName(place)),
    );
    list.replaceChildren(...frames);
    toggle.textContent = chosen(STACK) ? "Show fewer" : `Show all ${stack.length} frames`;
  });
  return make("div", "stack", make("h4", "", "Stack"), list, few.length < stack.length && toggle);
}

/**
 * @param {string} at
 * @param {FindingBlock} block
 */
function renderFinding(at, { tone, status, title, facts, tables, stack, charts }) {
  const sentences = facts.map(({ text }) =>
    makeProse(text.startsWith("Cause: ") ? "cause" : "", text),
  );
  return make(
    "section",
    `card finding ${tone}`,
    make("h3", "", make("span", "badge", status), makeName(title)),
    make("div", "facts", ...sentences),
    ...charts.map(renderChart),
    ...tables.map(
      (table, i) => renderTables(i ? `${at}-${i + 1}` : at, [table], FINDING_ROWS).element,
    ),
    stack.length > 0 && renderStack(at, stack),
  );
}

/**
 * @param {string} at its name in the URL
 * @param {Block} block
 * @returns {HTMLElement}
 */
function renderBlock(at, block) {
  switch (block.type) {
    case "summary":
      return renderSummary(block);
    case "finding":
      return renderFinding(at, block);
    case "heading":
      return make("h2", "", block.text);
    case "note":
    case "warning":
      return makeProse(block.type, block.text);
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
      return renderTabs(at, block.tables);
    case "table":
      return renderTabs(at, [block]);
    case "browser":
      return renderBrowser(block);
  }
}

/**
 * @param {Block} block
 * @param {Block | undefined} above
 */
function sectionName(block, above) {
  if (block.type === "flame") return block.name;
  if (block.type === "browser") return BROWSER;
  const title = above?.type === "heading" ? above.text : block.type;
  const plain = title.toLowerCase().replace(/[^a-z]+/g, "-");
  let name = plain;
  for (let i = 2; view.sections.has(name); i++) name = `${plain}-${i}`;
  return name;
}

function makeThemeSwitch() {
  const { style } = document.documentElement;
  watchView(["theme"], () => {
    style.colorScheme = ["light", "dark"].find((theme) => theme === chosen("theme")) ?? "";
  });
  const isDark = () =>
    style.colorScheme
      ? style.colorScheme === "dark"
      : matchMedia("(prefers-color-scheme: dark)").matches;
  return makeButton("", () => changeView({ theme: isDark() ? "light" : "dark" }), "Light / dark");
}

/**
 * Folds the text report, which is open for browsers without scripts, and moves it below the rest.
 * @param {HTMLElement} main
 */
function placeText(main) {
  const text = document.getElementById("text");
  if (!(text instanceof HTMLDetailsElement)) return;
  main.after(text);
  view.sections.set("text", text);
  watchView(["text"], () => (text.open = chosen("text") !== ""));
  text.addEventListener("toggle", () => {
    if (text.open !== (chosen("text") !== ""))
      changeView({ text: text.open ? "open" : "", at: "text" });
  });
}

/**
 * @param {HTMLElement} header
 * @param {HTMLElement} main
 */
function renderPage(header, main) {
  /** @type {SavedReport} */
  const { title, version, blocks } = JSON.parse(
    document.getElementById("report")?.textContent ?? "",
  );
  document.title = `memattach: ${title}`;
  for (const block of blocks)
    if (block.type === "tables") block.tables.forEach(linkRows);
    else if (block.type === "table") linkRows(block);
  const nav = make("nav");
  blocks.forEach((block, i) => {
    const above = blocks[i - 1];
    const at = sectionName(block, above);
    const section = renderBlock(at, block);
    main.append(section);
    if (block.type === "heading") return;
    section.tabIndex = -1;
    view.sections.set(at, section);
    if (above?.type === "heading") nav.append(makeButton("link", () => goTo(at), above.text));
  });
  nav.append(makeThemeSwitch());
  const subject = Object.assign(make("span", "subject", title), { title });
  header.append(make("b", "", "memattach", make("small", "", version)), subject, nav);
  placeText(main);
  readView();
  addEventListener("popstate", readView);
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
