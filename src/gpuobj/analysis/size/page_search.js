// What a search finds. It changes nothing on the page.

// A caption joins the words that set a name apart with commas, which the name may not have there.
const wordsOf = (query) =>
  [...new Set(query.toLowerCase().split(/[\s,…]|\.{3}/))].filter(Boolean);

// Whether a cell's target, kind or file has the word. Null if the word is left to the names.
function placeTest(data, word) {
  const having = (names) => names.map((name) => name.toLowerCase().includes(word));
  const [targets, kinds] = [having(data.names.target), having(data.names.kind)];
  let files = having(data.paths);
  // In libsort.so, "sort" asks for the kernels of that name and not for all of them.
  const isInEveryPath = files.slice(0, -1).every(Boolean);
  if (isInEveryPath && data.labels.some((label) => label.searched.includes(word))) files = [];
  if (![targets, kinds, files].some((each) => each.includes(true))) return null;
  return (cell) => targets[cell.target] || kinds[cell.kind] || files[cell.file];
}

// The cells that have each word in their name, target, kind or file.
function foundByWords(data, words) {
  const tests = words.map((word) => ({ word, isInPlace: placeTest(data, word) }));
  const nameWords = tests.filter((test) => !test.isInPlace).map((test) => test.word);
  const placeTests = tests.filter((test) => test.isInPlace);
  // For each name, the tests that a cell's place must still pass, or null if no place can help.
  const remaining = data.labels.map(({ searched }) =>
    nameWords.every((word) => searched.includes(word))
      ? placeTests.filter((test) => !searched.includes(test.word))
      : null);
  return {
    has: (cell) => remaining[cell.label]?.every((test) => test.isInPlace(cell)),
    isByName: (key) => remaining[key] !== null && remaining[key].length < words.length,
  };
}

// `has` tells if a cell is found, and `isByName` if a label's own name had a part in that.
// `inView` has the boxes and the steps of the zoom: a caption such as "[12 more]" is in no name.
function searched(data, query, inView) {
  const text = query.trim();
  const named = inView.filter((each) => each.folded && foldName(each.folded) === text);
  if (named.length) {
    const cells = new Set(named.flatMap((fold) => fold.cells));
    return { has: (cell) => cells.has(cell), isByName: () => true };
  }
  // The words of a whole signature would also find its many relatives.
  const isWhole = data.labels.map((label) => text.includes("(") && label.demangled === text);
  if (isWhole.includes(true)) {
    return { has: (cell) => isWhole[cell.label], isByName: (key) => isWhole[key] };
  }
  return foundByWords(data, wordsOf(text));
}

// The kernels whose box has just this caption. One such as "int" also finds pages of others.
function captionedAs(query, boxes) {
  const having = boxes.filter((box) => box.isLabel && box.caption === query.trim());
  return new Set(having.map((box) => box.cells[0].label));
}

// Leftovers such as [shared] are no kernels, so they are listed only when they are asked for.
const isListed = (data, search, key) => data.labels[key].isKernel || search.isByName(key);

// The names, files and targets among some cells that a search found.
function findings(data, search, cells) {
  const keys = (level) => [...new Set(cells.map((cell) => cell[level]))];
  return {
    name: keys("label").filter((key) => isListed(data, search, key)),
    file: keys("file"),
    target: keys("target"),
  };
}
