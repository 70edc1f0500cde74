// What the C side of src/render/html writes into a page, and the part of the libraries that is used.

type Unit =
  | "text"
  | "frame" // a text that the flame graph can be searched for
  | "note" // shown below the last cell of its row
  | "count"
  | "bytes"
  | "share"
  | "seconds"
  | "count change"
  | "bytes change"
  | "estimated" // not shown: whether the row's figures are estimates
  | "group"; // not shown: the row's group in the object browser

type Tone = "bad" | "doubtful" | "good" | "plain";
type Cell = string | number | null;
type Column = { title: string; unit: Unit };
type TextBlock = { type: "heading" | "note" | "warning"; text: string };
type Point = [seconds: number, amount: number];

interface Table {
  title: string;
  columns: Column[];
  rows: Cell[][];
  count: number;
  order: number;
  /** Whether its tab is the one that is open at first. */
  first: boolean;
  note: string;
}

interface Chart {
  title: string;
  unit: Unit;
  estimated: boolean;
  lines: { name: string; points: Point[] }[];
}

interface SummaryBlock {
  type: "summary";
  tone: Tone;
  lines: TextBlock[];
}

interface FindingBlock {
  type: "finding";
  tone: Tone;
  status: string;
  title: string;
  facts: TextBlock[];
  tables: Table[];
  stack: { method: string; place: string; own: boolean }[];
  charts: Chart[];
}

interface FlameBlock {
  type: "flame";
  measures: Column[];
  first: number;
  estimated: boolean;
  /** Whether some boxes were left out. */
  partial: boolean;
  legend: (string | null)[];
  titles: [text: string, kind: number][];
  /** For each box: its parent, its title, and an amount for each measure. The root is first. */
  boxes: number[];
}

/** A number that stands for a text is an index in `texts`. */
type PackedObject = [
  address: string,
  className: number,
  detail: number,
  site: number,
  path: number,
  bytes: number,
  retainedBytes: number,
  retainedObjects: number,
  referrerCount: number,
  holder: number,
  referenceCount: number,
  labelsAndTargets: number[],
];

interface BrowserBlock {
  type: "browser";
  groups: { count: number; members: number[] }[];
  texts: string[];
  objects: PackedObject[];
}

type Block =
  | SummaryBlock
  | FindingBlock
  | FlameBlock
  | BrowserBlock
  | TextBlock
  | { type: "tiles"; tiles: { label: string; value: string; detail: string }[] }
  | { type: "charts"; charts: Chart[] }
  | { type: "tables"; tables: Table[] };

interface SavedReport {
  title: string;
  version: string;
  blocks: Block[];
}

interface Box {
  name: string;
  title: number;
  value: number;
  children: Box[];
}

interface DrawnBox {
  data: Box;
  highlight?: boolean;
}

interface FlameGraph {
  (selection: unknown): void;
  width(pixels: number): this;
  cellHeight(pixels: number): this;
  minFrameSize(pixels: number): this;
  transitionDuration(milliseconds: number): this;
  inverted(on: boolean): this;
  resetHeightOnZoom(on: boolean): this;
  setLabelHandler(label: (box: DrawnBox) => string): this;
  setColorMapper(colour: (box: DrawnBox) => string): this;
  setSearchMatch(matches: (box: DrawnBox) => boolean): this;
  setDetailsHandler(show: (label: string | null) => void): this;
  onClick(zoomed: (box: DrawnBox) => void): this;
  search(term: string): void;
  resetZoom(): void;
}

declare const flamegraph: { default(): FlameGraph } | undefined;
declare const d3: { select(element: Element): { datum(root: Box): unknown } };
