// The results of --budget, --drop and --duplicates, in the words of the command.

const DUPLICATE_ROWS = 25;

const amountOf = (result) => ({
  stored: result.stored_bytes, packed: result.packed_bytes, estimated: result.stored_is_estimate,
});

function drawResult(id, sentences, ...controls) {
  byId(id).hidden = false;
  byId(id).append(...sentences.map((text) => element("p", visible(text))), ...controls);
}

function budgetSentence({ limit_bytes: limitBytes, used_bytes: usedBytes, passed }) {
  const [limit, used, margin] = [limitBytes, usedBytes, Math.abs(usedBytes - limitBytes)].map(
    (stored) => sizeText({ stored }, "stored"));
  if (passed === null) {
    return `Cannot tell if the budget of ${limit} holds: ${used}, and not all could be read.`;
  }
  return passed
    ? `Within the budget of ${limit}: ${used} on disk, with ${margin} to spare.`
    : `Over the budget of ${limit} by ${margin}: ${used} on disk.`;
}

function drawBudget(budget) {
  drawResult("budget", [budgetSentence(budget)]);
  byId("budget").classList.toggle("failed", !budget.passed);
}

function drawDrop(drop) {
  const saved = amountOf(drop);
  const sentences = [
    `Dropping ${drop.targets.join(", ")} saves ${sizeText(saved, "stored")} stored`
      + ` and ${sizeText(saved, "packed")} packed.`,
    `GPUs that would lose support: ${drop.gpus_lost.join(", ") || "none in the catalogue"}.`,
    `GPUs that would compile at load: ${drop.gpus_jit.join(", ") || "none in the catalogue"}.`,
  ];
  if (drop.unjudged_objects) {
    sentences.push(`Not judged: ${counted(drop.unjudged_objects, "object")} of relocatable code or IR.`);
  }
  drawResult("drop", sentences, ...drop.prune_commands.map((command) => {
    const line = element("p", "", "command");
    line.append(element("code", command), copyButton("command", command));
    return line;
  }));
}

function drawWaste(waste) {
  if (!waste.count) {
    drawResult("waste", ["In what was read, no kernel or data is held twice for one target."]);
    return;
  }
  const copies = waste.copies === 1 ? "1 wasted copy" : `${number(waste.copies)} wasted copies`;
  const [stored, packed] = ["stored", "packed"].map((each) => sizeText(waste.amount, each));
  const sentences = [`${copies}: ${stored} stored, ${packed} packed.`];
  if (waste.clashes) {
    sentences.push(`Several libraries export ${counted(waste.clashes, "kernel")}. In one process,`
      + " the dynamic linker can send one library's launches to another's copy.");
  }
  if (waste.count > waste.largest.length) {
    sentences.push(`The largest ${number(waste.largest.length)} of ${number(waste.count)}`
      + " duplicates are listed; --format csv lists all.");
  }
  const button = element("button", "List the duplicates");
  button.onclick = () => {
    showList("duplicates");
    byId("duplicates-tab").focus();
    byId("search").scrollIntoView();
  };
  drawResult("waste", sentences);
  byId("waste").firstChild.append(button);
  byId("duplicates-tab").hidden = false;
}

function duplicateRow(data, duplicate) {
  const files = (paths) => paths.map((path) => fileName(data.root, path ?? "-")).join(", ");
  const facts = [`Repeated ${duplicate.what} in: ${files(duplicate.paths)}`];
  if (duplicate.exported_by.length) facts.push(`Exported by: ${files(duplicate.exported_by)}`);
  const raw = visible(duplicate.name);
  const demangled = visible(duplicate.demangled_name ?? duplicate.name);
  const target = duplicate.target ?? (duplicate.wasted_copies ? "unknown" : "various");
  return tableRow(
    nameDetails(markedName(demangled, "", []), { demangled, raw }, facts),
    element("td", visible(`${target} ${duplicate.kind}`)),
    element("td", number(duplicate.copies)),
    ...sizeCells(amountOf(duplicate), ["stored", "packed"]));
}

function drawDuplicates(data, query) {
  const words = wordsOf(query);
  const found = data.waste.largest.filter((each) => {
    const files = each.paths.map((path) => fileName(data.root, path ?? "-"));
    const fields = [each.name, each.demangled_name, each.target, each.kind, ...files];
    const text = visible(fields.join(" ")).toLowerCase();
    return words.every((word) => text.includes(word));
  });
  found.sort((a, b) => b[`${measure()}_bytes`] - a[`${measure()}_bytes`]);
  paged("duplicates", found, DUPLICATE_ROWS, (page) => page.map((each) => duplicateRow(data, each)));
}
