// The tables, the trail and the controls.

const KERNEL_ROWS = 25;
const FILE_ROWS = 10;
const KEPT_CHARACTERS = 24;
const HINT = "Choose a box to zoom in. Point at one for its whole name and sizes.";

const byId = (id) => document.getElementById(id);
const naturalOrder = new Intl.Collator("en", { numeric: true }).compare;
const measure = () => byId("measure").value;

function link(text, steps) {
  return Object.assign(element("a", text), { href: addressOf(steps) });
}

function tableRow(first, ...figures) {
  const row = element("tr");
  row.appendChild(element("td")).append(first);
  row.append(...figures);
  return row;
}

function sizeCells(sum) {
  return MEASURES.map((each) => {
    const cell = element("td", sizeText(sum, each));
    if (cell.textContent !== "?") cell.title = counted(sum[each], "byte");
    return cell;
  });
}

// Shows `items` a page at a time in a section that has a table, a count and two buttons.
function paged(section, items, pageRows, nothing, rowsOf) {
  const [count, previous, next, body] =
    [".count", ".previous", ".next", "tbody"].map((each) => section.querySelector(each));
  function show(first) {
    const last = Math.min(first + pageRows, items.length);
    body.replaceChildren(...rowsOf(items.slice(first, last)));
    count.textContent = items.length
      ? `${number(first + 1)} to ${number(last)} of ${number(items.length)}`
      : nothing;
    const focused = document.activeElement;
    previous.disabled = first === 0;
    next.disabled = last === items.length;
    if (focused.disabled) (focused === next ? previous : next).focus();
    previous.onclick = () => show(first - pageRows);
    next.onclick = () => show(last);
  }
  show(0);
}

// Unmarked text of a name, without its middle if the reader asks for that.
function stretch(text) {
  if (!byId("brief").checked || text.length < 3 * KEPT_CHARACTERS) return text;
  return `${text.slice(0, KEPT_CHARACTERS)}…${text.slice(-KEPT_CHARACTERS)}`;
}

// The whole name, with its family in bold, and a mark on each word at which it parts from another.
function markedName(name, family, others) {
  const summary = element("summary");
  let done = Math.max(0, name.indexOf(family));
  if (name.startsWith(family, done)) {
    summary.append(name.slice(0, done), element("b", family));
    done += family.length;
  }
  for (const [start, end] of partings(name, others, done)) {
    summary.append(stretch(name.slice(done, start)), element("mark", name.slice(start, end)));
    done = end;
  }
  summary.append(stretch(name.slice(done)));
  return summary;
}

function kernelRow(data, row, page) {
  const label = data.labels[row.key];
  const relatives = page.filter((each) => data.labels[each.key].family === label.family);
  const others = relatives.map((each) => each.name);
  const targets = grouped(row.cells, "target", "stored").map((sum) => {
    const kinds = new Set(sum.cells.map((cell) => data.kinds[cell.kind]));
    return `${data.names.target[sum.key]} (${[...kinds].sort().join(", ")})`;
  });
  const files = grouped(row.cells, "file", "stored").map((sum) => data.names.file[sum.key]);
  const details = element("details");
  details.append(
    markedName(label.name, data.names.family[label.family], others),
    element("p", `Raw name: ${label.raw}`),
    element("p", `Targets: ${targets.sort(naturalOrder).join(", ")}`),
    element("p", `Files: ${files.join(", ")}`));
  return tableRow(details, element("td", row.targets), ...sizeCells(row));
}

function drawKernels(data, zoom, order) {
  const words = byId("search").value.toLowerCase().split(/[\s…]+/);
  const found = data.labels.map(
    (label) => label.isKernel && words.every((word) => label.searched.includes(word)));
  const rows = grouped(zoom.cells.filter((cell) => found[cell.label]), "label", measure());
  for (const row of rows) {
    row.name = data.labels[row.key].name;
    row.targets = new Set(row.cells.map((cell) => cell.target)).size;
  }
  const { field, descending } = order;
  rows.sort((a, b) => (descending ? -1 : 1) * ((a[field] > b[field]) - (a[field] < b[field])));
  for (const button of document.querySelectorAll("[data-sort]")) {
    const direction = descending ? "descending" : "ascending";
    button.parentElement.ariaSort = button.dataset.sort === field ? direction : null;
  }
  paged(byId("kernels-section"), rows, KERNEL_ROWS, "No kernels", (page) =>
    page.map((row) => kernelRow(data, row, page)));
}

function summaryRow(name, sum, whole) {
  return tableRow(name, ...sizeCells(sum), element("td", shareText(sum, whole, measure())));
}

function drawTargets(data, whole) {
  const table = byId("targets");
  table.tBodies[0].replaceChildren(...grouped(data.cells, "target", measure()).map((sum) => {
    const name = link(data.names.target[sum.key], [fixing("target", sum.key)]);
    return summaryRow(name, sum, whole);
  }));
  table.tFoot.replaceChildren(summaryRow("total", whole, whole));
}

function drawFiles(data, zoom) {
  const files = grouped(zoom.cells, "file", measure(), isInsideCode(zoom.steps));
  paged(byId("files-section"), files, FILE_ROWS, "No files", (page) => page.map((sum) => {
    const steps = files.length > 1 ? [...zoom.steps, fixing("file", sum.key)] : zoom.steps;
    return summaryRow(link(data.names.file[sum.key], steps), sum, zoom);
  }));
}

function drawTrail(data, zoom, whole) {
  const names = zoom.steps.map((step) =>
    step.folded ? `[${number(step.folded)} more]` : data.names[step.level][step.key]);
  const links = ["All", ...names].map((name, depth) => link(name, zoom.steps.slice(0, depth)));
  const here = Object.assign(element("strong", links.pop().textContent), { ariaCurrent: "location" });
  byId("trail").replaceChildren(...links, here);
  const share = names.length ? `; ${shareText(zoom, whole, measure())} of all ${measure()} bytes` : "";
  byId("zoom-size").textContent = allSizes(zoom) + share;
  for (const scope of document.querySelectorAll(".scope")) {
    scope.textContent = names.length ? "in the current zoom" : "";
  }
}

function drawNotices(data) {
  document.title = `${visible(data.title)} - gpuobj size`;
  byId("title").textContent = visible(data.title);
  byId("warnings").append(...data.warnings.map((text) => element("li", visible(text))));
}

function drawDrop(drop) {
  const saved = {
    stored: drop.stored_bytes, packed: drop.packed_bytes, estimated: drop.stored_is_estimate,
  };
  const sentences = [
    `Dropping ${drop.targets.join(", ")} saves ${sizeText(saved, "stored")} stored`
      + ` and ${sizeText(saved, "packed")} packed.`,
    `GPUs that would lose support: ${drop.gpus_lost.join(", ") || "none in the catalogue"}.`,
    `GPUs that would compile at load: ${drop.gpus_jit.join(", ") || "none in the catalogue"}.`,
  ];
  if (drop.unjudged_objects) {
    sentences.push(`Not judged: ${counted(drop.unjudged_objects, "object")} of relocatable code or IR.`);
  }
  byId("drop").hidden = false;
  byId("drop").append(
    ...sentences.map((text) => element("p", visible(text))),
    ...drop.prune_commands.map((text) => element("code", text)));
}

async function main() {
  const data = await loadData(byId("data").textContent);
  const whole = { ...total(data.cells), estimated: false, steps: [] };
  const order = { field: data.measure, descending: true };
  let zoom = whole;

  const drawMap = () => drawTreemap(byId("treemap"), data, zoom, measure());
  function drawZoom() {
    const steps = stepsOf(location.hash, data.cells);
    zoom = steps.length ? { ...total(steps.at(-1).cells, isInsideCode(steps)), steps } : whole;
    byId("pointed").textContent = HINT;
    drawMap();
    drawFiles(data, zoom);
    drawKernels(data, zoom, order);
    drawTrail(data, zoom, whole);
  }

  addEventListener("hashchange", () => {
    drawZoom();
    // The link that had the focus is gone. From here, Tab goes on to the new boxes.
    byId("zoom").focus();
  });
  addEventListener("keydown", (event) => {
    if (event.target.matches("input, select") || event.ctrlKey || event.metaKey) return;
    if (event.key === "Escape" && zoom.steps.length) {
      location.hash = addressOf(zoom.steps.slice(0, -1));
    } else if (event.key === "/") {
      event.preventDefault();
      byId("search").focus();
    }
  });
  byId("treemap").onmouseover = (event) => {
    byId("pointed").textContent = event.target.closest(".box")?.dataset.description ?? HINT;
  };
  byId("treemap").addEventListener("focusin", byId("treemap").onmouseover);
  byId("search").oninput = byId("brief").onchange = () => drawKernels(data, zoom, order);
  byId("measure").onchange = () => {
    if (MEASURES.includes(order.field)) order.field = measure();
    drawTargets(data, whole);
    drawZoom();
  };
  for (const button of document.querySelectorAll("[data-sort]")) {
    button.onclick = () => {
      const field = button.dataset.sort;
      order.descending = field === order.field ? !order.descending : field !== "name";
      order.field = field;
      drawKernels(data, zoom, order);
    };
  }

  drawNotices(data);
  if (data.drop) drawDrop(data.drop);
  byId("totals").textContent = allSizes(whole);
  byId("measure").value = data.measure;
  drawTargets(data, whole);
  drawZoom();
  new ResizeObserver(drawMap).observe(byId("treemap"));
}

main();
