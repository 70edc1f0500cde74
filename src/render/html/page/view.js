// What the reader has chosen. It lives in the URL's fragment, so Back, reload and links work, also
// from a file. Controls only change the view, and each block draws itself from it.
//
// Anyone can write a URL. A value is only ever looked up among what the page has, or searched for.

const LONGEST_CHOICE = 2000;

const view = {
  choices: new URLSearchParams(),
  /** @type {{keys: string[], seen: string | null, draw: () => void}[]} */
  watchers: [],
  /** The key whose field was typed in last. A whole word is one step of Back. */
  typing: "",
  /** @type {Map<string, HTMLElement>} What `at` can name. */
  sections: new Map(),
};

/** @param {string} key */
function chosen(key) {
  return (view.choices.get(key) ?? "").slice(0, LONGEST_CHOICE);
}

/**
 * @param {string} key
 * @param {string[]} names
 * @param {number} otherwise
 */
function chosenIndex(key, names, otherwise) {
  const index = chosen(key) ? names.indexOf(chosen(key)) : -1;
  return index < 0 ? otherwise : index;
}

/**
 * Draws once all blocks are in the page, and again when one of the keys changes.
 * @param {string[]} keys
 * @param {() => void} draw
 */
function watchView(keys, draw) {
  view.watchers.push({ keys, seen: null, draw });
}

function drawView() {
  for (const watcher of view.watchers) {
    const values = JSON.stringify(watcher.keys.map(chosen));
    if (values === watcher.seen) continue;
    watcher.seen = values;
    watcher.draw();
  }
}

/** @param {"pushState" | "replaceState"} method */
function recordView(method) {
  const fragment = String(view.choices).replace(/%2F|%3A/g, decodeURIComponent);
  try {
    history[method]("visited", "", location.href.split("#")[0] + (fragment && `#${fragment}`));
  } catch {
    // A sandboxed frame may have no history. The page still works, but forgets.
  }
}

/**
 * @param {Record<string, string>} changes in which "" is the default
 * @param {string} typing the key, if the change is a keystroke
 */
function changeView(changes, typing = "") {
  const before = String(view.choices);
  for (const [key, value] of Object.entries(changes))
    if (value) view.choices.set(key, value);
    else view.choices.delete(key);
  if (String(view.choices) === before) return;
  recordView(typing && typing === view.typing ? "replaceState" : "pushState");
  view.typing = typing;
  drawView();
}

function scrollToView() {
  const section = view.sections.get(chosen("at"));
  const above = section?.previousElementSibling;
  (above?.tagName === "H2" ? above : section)?.scrollIntoView();
  return section;
}

/**
 * Changes the view, and takes the reader and the keyboard's focus to a section.
 * @param {string} at
 * @param {Record<string, string>} changes
 */
function goTo(at, changes = {}) {
  changeView({ ...changes, at });
  scrollToView()?.focus({ preventScroll: true });
}

/** On Back and reload, the browser restores the scroll position by itself. */
function readView() {
  view.choices = new URLSearchParams(location.hash.slice(1));
  view.typing = "";
  drawView();
  if (history.state) return;
  scrollToView();
  recordView("replaceState");
}

/**
 * A field whose text is a choice.
 * @param {string} label
 * @param {string} key
 * @param {(text: string) => Record<string, string>} besides what else a keystroke changes
 */
function makeSearch(label, key, besides) {
  const input = Object.assign(make("input"), { type: "search", placeholder: label });
  input.setAttribute("aria-label", label);
  input.spellcheck = false;
  input.maxLength = LONGEST_CHOICE;
  input.addEventListener("input", () =>
    changeView({ [key]: input.value, ...besides(input.value) }, key),
  );
  watchView([key], () => {
    if (input.value !== chosen(key)) input.value = chosen(key);
  });
  return input;
}
