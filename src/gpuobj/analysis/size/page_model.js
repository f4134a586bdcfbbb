// The page's figures, and how they are summed and worded. It changes nothing on the page.

const MEASURES = ["stored", "decoded", "packed"];
const LEVELS = ["target", "file", "family", "label"];
// The map does not divide by kind, but the table of targets zooms in on PTX.
const ZOOM_LEVELS = [...LEVELS, "kind"];
const LEVELS_INSIDE_CODE = ["family", "label"];

const number = (count) => count.toLocaleString("en-US");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

// Controls and direction marks would hide or reorder the text around them.
const visible = (text) =>
  text.replace(/\p{C}/gu, (c) => `\\u${c.codePointAt(0).toString(16).padStart(4, "0")}`);

const fileName = (root, path) => visible(path.startsWith(root) ? path.slice(root.length) : path);
const foldName = (count) => `[${number(count)} more]`;

async function loadData(base64) {
  const bytes = Uint8Array.from(atob(base64), (c) => c.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const data = JSON.parse(await new Response(stream).text());
  const labels = data.labels.map(([raw, demangled, family, isKernel]) => ({
    raw: visible(raw), demangled: visible(demangled ?? raw), family, isKernel,
  }));
  const uses = new Map();
  for (const { demangled } of labels) uses.set(demangled, (uses.get(demangled) ?? 0) + 1);
  for (const label of labels) {
    label.name = label.demangled;
    // Internal kernels of several translation units can differ only in their raw names.
    if (uses.get(label.name) > 1 && label.raw !== label.name) label.name += ` [${label.raw}]`;
    label.searched = `${label.name} ${label.raw}`.toLowerCase();
  }
  const cells = data.cells.map(
    ([file, target, kind, label, stored, decoded, packed, estimated, compressed]) => ({
      file, target, kind, label, stored, decoded, packed, estimated, compressed,
      family: labels[label].family,
    }));
  const names = {
    target: data.targets.map(visible),
    kind: data.kinds.map(visible),
    file: data.files.map((path) => fileName(data.root, path)),
    family: data.families.map(visible),
    label: labels.map((label) => label.name),
  };
  const [paths, ptx] = [data.files.map(visible), data.kinds.indexOf("ptx")];
  return { ...data, labels, cells, names, paths, ptx };
}

// A compressed image's size is exact, and that of any part of it is not.
function total(cells, insideCode) {
  const sum = { cells, stored: 0, decoded: 0, packed: 0, estimated: false, unknown: false };
  for (const cell of cells) {
    sum.stored += cell.stored;
    sum.decoded += cell.decoded ?? 0;
    sum.packed += cell.packed;
    sum.estimated ||= cell.estimated || (insideCode && cell.compressed);
    sum.unknown ||= cell.decoded === null;
  }
  return sum;
}

// One sum for each value that the cells have at a level, the largest first.
function grouped(cells, level, measure, insideCode = LEVELS_INSIDE_CODE.includes(level)) {
  const groups = new Map();
  for (const cell of cells) {
    if (!groups.has(cell[level])) groups.set(cell[level], []);
    groups.get(cell[level]).push(cell);
  }
  return [...groups]
    .map(([key, members]) => ({ key, ...total(members, insideCode) }))
    .sort((a, b) => b[measure] - a[measure] || a.key - b.key);
}

// Rounds as the command does: to the nearest, and an exact tie to the even digit.
function oneDecimal(value) {
  const isTie = (value * 4) % 2 === 1;
  return (isTie ? Math.round(value * 5) / 5 : value).toFixed(1);
}

function sizeText(sum, measure) {
  if (measure === "decoded" && sum.unknown) return "?";
  const mark = measure === "packed" || (measure === "stored" && sum.estimated) ? "~" : "";
  const units = ["B", "kB", "MB", "GB", "TB"];
  let value = sum[measure];
  let power = 0;
  for (; value >= 999.95 && power < units.length - 1; power++) value /= 1000;
  return `${mark}${power ? oneDecimal(value) : value} ${units[power]}`;
}

const allSizes = (sum) => MEASURES.map((each) => `${sizeText(sum, each)} ${each}`).join(", ");
const shareText = (sum, whole, measure) =>
  `${oneDecimal((sum[measure] / (whole[measure] || 1)) * 100)}%`;

// How much of a sum is PTX. Empty if none is.
function ptxShare(data, sum, measure) {
  const ptx = total(sum.cells.filter((cell) => cell.kind === data.ptx));
  if (!ptx.cells.length) return "";
  return measure === "decoded" && sum.unknown ? "?" : shareText(ptx, sum, measure);
}

// A zoom is a list of steps, kept in the address so that Back undoes one. A step either fixes a
// level, as `target.3`, or leaves out its largest values, as `family.20.packed`.
const addressOf = (steps) => `#/${steps.map((step) => step.text).join("/")}`;
const fixing = (level, key) => ({ text: `${level}.${key}`, level, key });
const skipping = (level, count, measure) => ({ text: `${level}.${count}.${measure}`, level });
const isInsideCode = (steps) => steps.some((step) => LEVELS_INSIDE_CODE.includes(step.level));

// The steps of an address that lead somewhere, each with the cells that are left after it.
function stepsOf(address, allCells) {
  const steps = [];
  for (const text of address.split("/").slice(1)) {
    const [level, digits, measure] = text.split(".");
    if (!ZOOM_LEVELS.includes(level) || (measure && !MEASURES.includes(measure))) break;
    const [value, before] = [Number(digits), steps.at(-1)?.cells ?? allCells];
    const step = measure ? skipping(level, value, measure) : fixing(level, value);
    if (measure) {
      const rest = grouped(before, level, measure).slice(value);
      Object.assign(step, { folded: rest.length, cells: rest.flatMap((each) => each.cells) });
    } else {
      step.cells = before.filter((cell) => cell[level] === value);
    }
    if (!step.cells.length) break;
    steps.push(step);
  }
  return steps;
}

// The words from `from` on at which a name parts from each of the others, as ranges in order.
function partings(name, others, from = 0) {
  const commonLength = (other) => {
    let at = 0;
    while (at < name.length && name[at] === other[at]) at++;
    return at;
  };
  const ranges = [];
  for (const at of others.map(commonLength).sort((a, b) => a - b)) {
    if (at < from || at === name.length) continue;
    let start = at;
    while (start > from && /\w/.test(name[start - 1])) start--;
    from = at + name.slice(at).match(/^(?:[\w:]+|.)/su)[0].length;
    ranges.push([start, from]);
  }
  return ranges;
}
