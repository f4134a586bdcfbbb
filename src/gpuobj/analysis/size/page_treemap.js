// The treemap: two levels of links, placed by the squarified method of Bruls, Huizing and van Wijk.

const HUES = [212, 28, 130, 352, 265, 180, 52, 315, 90, 236];
const HEADING_HEIGHT = 21;
const LINE_HEIGHT = 15;
const CHARACTER_WIDTH = 7;
const FEWEST_COLUMNS_TO_WRAP = 7;
// What is smaller, in square pixels, goes into one box that zooms in on the remainder.
const SMALLEST_AREA = { outer: 1100, inner: 2600 };
const MOST_BOXES = 40;

// One rectangle for each weight. A row along the shorter side grows while that keeps it squarer.
function squarified(weights, { x, y, width, height }) {
  const scale = (width * height) / weights.reduce((sum, each) => sum + each, 0);
  const areas = weights.map((each) => each * scale);
  const placed = [];
  while (placed.length < areas.length) {
    const side = Math.min(width, height);
    const thickness = (row) => row.reduce((sum, each) => sum + each, 0) / side;
    const worst = (row) => {
      const square = thickness(row) ** 2;
      return Math.max(...row.map((area) => Math.max(area / square, square / area)));
    };
    let row = [areas[placed.length]];
    for (const area of areas.slice(placed.length + 1)) {
      if (worst([...row, area]) > worst(row)) break;
      row = [...row, area];
    }
    const [thick, upright] = [thickness(row), width >= height];
    let along = 0;
    for (const length of row.map((area) => area / thick)) {
      placed.push(upright
        ? { x, y: y + along, width: thick, height: length }
        : { x: x + along, y, width: length, height: thick });
      along += length;
    }
    if (upright) [x, width] = [x + thick, width - thick];
    else [y, height] = [y + thick, height - thick];
  }
  return placed;
}

// The boxes that divide a zoom, at the first level where its cells differ.
function divided(data, { cells, steps }, measure, area, tier) {
  const level = LEVELS.find((each) => cells.some((cell) => cell[each] !== cells[0][each]));
  if (!level) return [];
  const insideCode = isInsideCode([...steps, { level }]);
  const sums = grouped(cells, level, measure, insideCode);
  const least = (total(cells)[measure] * SMALLEST_AREA[tier]) / area;
  let kept = Math.min(MOST_BOXES, sums.filter((sum) => sum[measure] >= least).length);
  if (!kept && tier === "inner") return [];
  kept ||= MOST_BOXES;
  if (kept === sums.length - 1) kept++;
  const boxes = sums.slice(0, kept).map((sum) => ({
    ...sum, level, name: data.names[level][sum.key], steps: [...steps, fixing(level, sum.key)],
    isLabel: level === "label",
  }));
  captioned(boxes, level);
  if (kept < sums.length) {
    const folded = sums.length - kept;
    const name = foldName(folded);
    const rest = total(sums.slice(kept).flatMap((sum) => sum.cells), insideCode);
    boxes.push({
      ...rest, folded, name, caption: name, steps: [...steps, skipping(level, kept, measure)],
    });
  }
  return boxes.filter((box) => box[measure] > 0);
}

// A box has little room, so its caption is the part of its name that says most.
function captioned(boxes, level) {
  const brief = {
    target: (name) => name,
    file: (name) => name.split(/[\\/!]/).pop() || name,
    family: (name) => name.replace(/^(?:(?:\w+|\(anonymous namespace\))::)+/, ""),
    label: (name) => {
      const words = partings(name, boxes.map((box) => box.name)).map((at) => name.slice(...at));
      return words.join(", ") || name;
    },
  }[level];
  const captions = boxes.map((box) => brief(box.name));
  boxes.forEach((box, position) => {
    const isAmbiguous = captions.filter((each) => each === captions[position]).length > 1;
    box.caption = isAmbiguous && level !== "label" ? box.name : captions[position];
  });
}

function boxElement(data, box, place, hue, measure, className) {
  const link = element("a", "", `box ${className}`);
  const size = sizeText(box, measure);
  link.href = addressOf(box.steps);
  link.ariaLabel = `${box.name}, ${size}`;
  const ptx = ptxShare(data, box, measure);
  link.dataset.name = box.name;
  link.dataset.copied = box.isLabel ? data.labels[box.cells[0].label].demangled : box.name;
  link.dataset.sizes = allSizes(box) + (ptx && `; ${ptx} of the ${measure} bytes are PTX`);
  const lines = Math.floor((place.height - 6) / LINE_HEIGHT);
  const columns = Math.floor((place.width - 10) / CHARACTER_WIDTH);
  if (lines && columns > 2) {
    const isParent = className.includes("parent");
    const wraps = !isParent && columns >= FEWEST_COLUMNS_TO_WRAP;
    const name = link.appendChild(element("span", "", wraps ? "name wrapped" : "name"));
    const caption = box.caption.slice(0, lines * columns * 2);
    const pieces = caption.split(/(?<=[_.,<])/).flatMap((piece) => [piece, element("wbr")]);
    name.append(...(wraps ? pieces : [caption]));
    const fits = isParent
      ? columns > size.length + Math.min(box.caption.length, 8) + 1
      : lines > 1 && columns >= size.length;
    name.style.webkitLineClamp = lines - fits;
    if (fits) link.append(element("span", size, "size"));
    if (ptx && box.level === "target") link.append(element("span", `${ptx} PTX`, "ptx"));
  }
  const { x, y, width, height } = place;
  Object.assign(link.style, {
    left: `${x}px`, top: `${y}px`, width: `${width}px`, height: `${height}px`,
  });
  if (Math.min(width, height) < 12) link.style.padding = 0;
  link.style.setProperty("--hue", hue ?? 220);
  link.style.setProperty("--tint", hue === null ? "8%" : "52%");
  return link;
}

// Returns the boxes that it drew.
function drawTreemap(container, data, zoom, measure) {
  const whole = { x: 0, y: 0, width: container.clientWidth, height: container.clientHeight };
  const placed = (boxes, room) =>
    squarified(boxes.map((box) => box[measure]), room).map((place, at) => [boxes[at], place]);
  let outers = divided(data, zoom, measure, whole.width * whole.height, "outer");
  if (!outers.length && zoom[measure]) {
    const name = data.names.label[zoom.cells[0].label];
    outers = [{ ...zoom, name, caption: name, isLabel: true }];
  }
  const drawn = [...outers];
  const links = placed(outers, whole).flatMap(([outer, place], position) => {
    // A target keeps its colour under any measure.
    const turn = outer.level === "target" ? outer.key : position;
    const hue = outer.name.startsWith("[") ? null : HUES[turn % HUES.length];
    const room = {
      x: place.x + 2, y: place.y + HEADING_HEIGHT,
      width: place.width - 4, height: place.height - HEADING_HEIGHT - 2,
    };
    const hasRoom = outer.level && room.width > 60 && room.height > 36;
    const area = room.width * room.height;
    const inners = hasRoom ? divided(data, outer, measure, area, "inner") : [];
    drawn.push(...inners);
    return [
      boxElement(data, outer, place, hue, measure, inners.length ? "outer parent" : "outer"),
      // The keyboard reaches these by zooming in, which keeps the way to the tables short.
      ...placed(inners, room).map(([inner, at]) =>
        Object.assign(boxElement(data, inner, at, hue, measure, "inner"), { tabIndex: -1 })),
    ];
  });
  container.replaceChildren(...links);
  return drawn;
}
