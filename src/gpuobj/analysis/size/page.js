// The page's state, the trail, and what the controls and keys do.

const HINT = "Choose a box to zoom in. Point at one for its name and sizes.";

function drawTrail(data, zoom, whole) {
  const names = zoom.steps.map((step) =>
    step.folded ? foldName(step.folded) : data.names[step.level][step.key]);
  const links = ["All", ...names].map((name, depth) => link(name, zoom.steps.slice(0, depth)));
  const here = Object.assign(element("strong", links.pop().textContent), { ariaCurrent: "location" });
  byId("trail").replaceChildren(...links, here);
  for (const step of byId("trail").children) step.title = step.textContent;
  const share = names.length ? `; ${shareText(zoom, whole, measure())} of all ${measure()} bytes` : "";
  byId("zoom-size").textContent = allSizes(zoom) + share;
  for (const scope of document.querySelectorAll(".scope")) {
    scope.textContent = names.length ? "in the current zoom" : "";
  }
}

function drawNotices(data) {
  document.title = `${visible(data.title)} - gpuobj size`;
  byId("title").textContent = visible(data.title);
  byId("root").textContent = data.root && `within ${visible(data.root.replace(/!$/, ""))}`;
  byId("warnings").append(...data.warnings.map((text) => element("li", visible(text))));
  if (data.budget) drawBudget(data.budget);
  if (data.drop) drawDrop(data.drop);
  if (data.waste) drawWaste(data.waste);
}

function describe(box) {
  byId("pointed-name").textContent = box?.dataset.name ?? HINT;
  byId("pointed-sizes").textContent = box?.dataset.sizes ?? "";
}

function handleKey(event, zoom) {
  if (event.target.matches("input, select") || event.ctrlKey || event.metaKey) return;
  if (event.key === "Escape" && zoom.steps.length) {
    location.hash = addressOf(zoom.steps.slice(0, -1));
  } else if (event.key === "/") {
    event.preventDefault();
    byId("search").focus();
  } else if (event.key === "c" && event.target.matches(".box")) {
    copy("name", event.target.dataset.copied);
  }
}

async function main() {
  const data = await loadData(byId("data").textContent);
  const whole = { ...total(data.cells), estimated: false, steps: [] };
  const order = { field: data.measure, descending: true, isChosen: false };
  let zoom = whole;
  let boxes = [];

  function drawMap() {
    boxes = drawTreemap(byId("treemap"), data, zoom, measure());
  }
  function drawLists() {
    const query = byId("search").value;
    const search = searched(data, query, [...boxes, ...zoom.steps]);
    const cells = zoom.cells.filter(search.has);
    drawKernels(data, search, cells, order, captionedAs(query, boxes));
    drawFiles(data, search, cells, zoom);
    if (data.waste) drawDuplicates(data, query);
    drawFindings(data, query.trim() ? search : null, cells, zoom);
  }
  function drawZoom() {
    const steps = stepsOf(location.hash, data.cells);
    zoom = steps.length ? { ...total(steps.at(-1).cells, isInsideCode(steps)), steps } : whole;
    describe(null);
    drawMap();
    drawLists();
    drawTrail(data, zoom, whole);
  }

  addEventListener("hashchange", () => {
    drawZoom();
    // The link that had the focus is gone. From here, Tab goes on to the new boxes.
    byId("zoom").focus();
  });
  addEventListener("keydown", (event) => handleKey(event, zoom));
  for (const type of ["mouseover", "focusin"]) {
    byId("treemap").addEventListener(type, (event) => describe(event.target.closest(".box")));
  }
  byId("search").oninput = drawLists;
  byId("measure").onchange = () => {
    if (MEASURES.includes(order.field)) order.field = measure();
    drawTargets(data, whole);
    drawZoom();
  };
  for (const tab of document.querySelectorAll("[data-list]")) {
    tab.onclick = () => showList(tab.dataset.list);
  }
  for (const button of document.querySelectorAll("[data-sort]")) {
    button.onclick = () => {
      const field = button.dataset.sort;
      order.descending = field === order.field ? !order.descending : field !== "name";
      Object.assign(order, { field, isChosen: true });
      drawLists();
    };
  }

  drawNotices(data);
  byId("totals").textContent = allSizes(whole);
  byId("measure").value = data.measure;
  showList(data.labels.some((label) => label.isKernel) ? "kernels" : "files");
  drawTargets(data, whole);
  drawZoom();
  new ResizeObserver(drawMap).observe(byId("treemap"));
}

main();
