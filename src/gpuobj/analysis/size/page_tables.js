// The tables of targets, kernels and files, and the line that sums up a search.

const KERNEL_ROWS = 25;
const FILE_ROWS = 25;

const naturalOrder = new Intl.Collator("en", { numeric: true }).compare;

function kernelRow(data, row, page) {
  const label = data.labels[row.key];
  const relatives = page.filter((each) => data.labels[each.key].family === label.family);
  const others = relatives.map((each) => each.name);
  const targets = grouped(row.cells, "target", "stored").map((sum) => {
    const kinds = new Set(sum.cells.map((cell) => data.names.kind[cell.kind]));
    return `${data.names.target[sum.key]} (${[...kinds].sort().join(", ")})`;
  });
  const files = grouped(row.cells, "file", "stored").map((sum) => data.names.file[sum.key]);
  const summary = markedName(label.name, data.names.family[label.family], others);
  const details = nameDetails(summary, label, [
    `Targets: ${targets.sort(naturalOrder).join(", ")}`,
    `Files: ${files.join(", ")}`,
  ]);
  return tableRow(details, element("td", row.targets), ...sizeCells(row));
}

function drawKernels(data, search, cells, order, leading) {
  const rows = grouped(cells, "label", measure()).filter((row) => isListed(data, search, row.key));
  for (const row of rows) {
    row.name = data.labels[row.key].name;
    row.targets = new Set(row.cells.map((cell) => cell.target)).size;
  }
  const { field, descending } = order;
  rows.sort((a, b) => (descending ? -1 : 1) * ((a[field] > b[field]) - (a[field] < b[field])));
  if (!order.isChosen) rows.sort((a, b) => leading.has(b.key) - leading.has(a.key));
  for (const button of document.querySelectorAll("[data-sort]")) {
    const direction = descending ? "descending" : "ascending";
    button.parentElement.ariaSort = button.dataset.sort === field ? direction : null;
  }
  paged("kernels", rows, KERNEL_ROWS, (page) => page.map((row) => kernelRow(data, row, page)));
}

function summaryRow(name, sum, whole) {
  return tableRow(name, ...sizeCells(sum), element("td", shareText(sum, whole, measure())));
}

function targetRow(data, name, sum, whole, steps) {
  const row = summaryRow(name, sum, whole);
  if (data.ptx < 0) return row;
  const cell = row.appendChild(element("td"));
  const share = ptxShare(data, sum, measure());
  if (share) {
    const zoom = cell.appendChild(link(share, [...steps, fixing("kind", data.ptx)]));
    zoom.ariaLabel = `${share} PTX`;
  }
  return row;
}

function drawTargets(data, whole) {
  const table = byId("targets");
  byId("ptx-heading").hidden = data.ptx < 0;
  table.tBodies[0].replaceChildren(...grouped(data.cells, "target", measure()).map((sum) => {
    const steps = [fixing("target", sum.key)];
    const row = targetRow(data, link(data.names.target[sum.key], steps), sum, whole, steps);
    row.dataset.target = sum.key;
    return row;
  }));
  table.tFoot.replaceChildren(targetRow(data, "total", whole, whole, []));
}

function drawFiles(data, search, cells, zoom) {
  const insideCode = isInsideCode(zoom.steps) || cells.some((cell) => search.isByName(cell.label));
  const files = grouped(cells, "file", measure(), insideCode);
  const hasSeveral = zoom.cells.some((cell) => cell.file !== zoom.cells[0].file);
  paged("files", files, FILE_ROWS, (page) => page.map((sum) => {
    const steps = hasSeveral ? [...zoom.steps, fixing("file", sum.key)] : zoom.steps;
    const name = Object.assign(link(data.names.file[sum.key], steps), { title: data.paths[sum.key] });
    return summaryRow(name, sum, zoom);
  }));
}

// Such as "2 more names, 1 more file". Empty if there is nothing to count.
function findingsText(found, adjective = "") {
  return Object.entries(found)
    .filter(([, keys]) => keys.length)
    .map(([noun, keys]) => counted(keys.length, adjective + noun))
    .join(", ");
}

// `search` is null while nothing is searched for.
function drawFindings(data, search, cells, zoom) {
  const everywhere = findings(data, search, search ? data.cells.filter(search.has) : []);
  for (const row of byId("targets").tBodies[0].rows) {
    row.classList.toggle("found", everywhere.target.includes(Number(row.dataset.target)));
  }
  byId("findings").replaceChildren();
  if (!search) return;
  const here = findings(data, search, cells);
  const where = zoom.steps.length ? " in this zoom" : "";
  byId("findings").append(`Found${where}: ${findingsText(here) || "nothing"}.`);
  const outside = Object.fromEntries(Object.entries(everywhere).map(([noun, keys]) => {
    const inside = new Set(here[noun]);
    return [noun, keys.filter((key) => !inside.has(key))];
  }));
  const more = findingsText(outside, cells.length ? "more " : "");
  if (more) byId("findings").append(` Outside it: ${more}. `, link("Zoom out to see all", []));
}
