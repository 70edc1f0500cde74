// What the C side of src/render/html writes into a page, and the part of the libraries that is used.

type Unit =
  | "text"
  | "note" // shown below the last cell of its row
  | "count"
  | "bytes"
  | "share"
  | "seconds"
  | "count change"
  | "bytes change"
  | "estimated" // not shown: a bit for each cell of the row that is an estimate
  | "group"; // not shown: the row's group in the object browser

type Tone = "bad" | "doubtful" | "good" | "plain";
type Cell = string | number | null;
type Column = { title: string; unit: Unit };
type TextBlock = { type: "heading" | "note" | "warning"; text: string };
type Point = [seconds: number, amount: number];

interface FlameLinks {
  /** That of the flame graph. */
  name: string;
  /**
   * For each row: the parts that it counts, each as the step from the one before, and by measure
   * what it has in boxes that the page leaves out.
   */
  rows: [steps: number[], lost?: number[]][];
}

interface Table {
  type: "table";
  title: string;
  columns: Column[];
  rows: Cell[][];
  count: number;
  order: number;
  /** Whether its tab is the one that is open at first. */
  first: boolean;
  note: string;
  flame: FlameLinks | null;
}

interface LinkedRow {
  /** The name of the block that can show it. */
  target: string;
  /** What the URL calls it. */
  key: string;
  name: string;
  table: Table;
  row: Cell[];
  index: number;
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
  name: string;
  /** `column` is the title of the same measure in tables. */
  measures: (Column & { column: string | null; estimated: boolean })[];
  first: number;
  /** Whether some boxes were left out. */
  partial: boolean;
  legend: (string | null)[];
  titles: [text: string, kind: number][];
  /** For each box: how far back its parent is, and its title. The root is first. */
  boxes: number[];
  /** For each part: its box, and an amount for each measure. */
  parts: number[];
}

/** An object of the page, one that the page leaves out, or null for a root. */
type Holder = number | [address: string, className: number, detail: number] | null;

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
  holder: Holder,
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
  | Table
  | { type: "tiles"; tiles: { label: string; value: string; detail: string }[] }
  | { type: "charts"; charts: Chart[] }
  | { type: "tables"; tables: Table[] };

interface SavedReport {
  title: string;
  version: string;
  blocks: Block[];
}

/** The lists are by box. */
interface Stacks {
  block: FlameBlock;
  parents: Int32Array;
  titles: Int32Array;
  keys: Float64Array;
}

/** One box of the block, or several that leaving frames out has merged. */
interface Box {
  name: string;
  kind: number;
  value: number;
  parent: Box | null;
  children: Box[];
  /** The largest of the block's boxes that it stands for. */
  source: number;
  matches: boolean;
  /** Whether it or a box below it matches. */
  hasMatch: boolean;
}

/** What the library is given to draw. */
interface VisibleBox {
  box: Box;
  name: string;
  value: number;
  children: VisibleBox[];
  /** Whether it is above the zoomed box. */
  fade?: boolean;
  /** Whether a match below it is too narrow to draw. */
  hidesMatch: boolean;
}

interface DrawnBox {
  data: VisibleBox;
  depth: number;
  parent: DrawnBox | null;
  children?: DrawnBox[];
}

interface FlameGraph {
  (selection: unknown): void;
  width(pixels: number): this;
  cellHeight(pixels: number): this;
  transitionDuration(milliseconds: number): this;
  inverted(on: boolean): this;
  setLabelHandler(label: (box: DrawnBox) => string): this;
  setColorMapper(colour: (box: DrawnBox) => string): this;
}

type FlameLibrary = { default(): FlameGraph };

declare const flamegraph: FlameLibrary | undefined;
declare const d3: {
  select(element: Element): { datum(root: VisibleBox): unknown; datum(): DrawnBox };
};
