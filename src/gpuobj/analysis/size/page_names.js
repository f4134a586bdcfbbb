// A name in a table: marked, shortened on request, and with its details folded away.

const KEPT_CHARACTERS = 24;

// Unmarked text of a name. The style sheet hides the middle if the reader asks for that, and
// draws the "…" itself, so a selection still copies the whole name.
function stretch(text) {
  if (text.length < 3 * KEPT_CHARACTERS) return [text];
  const middle = element("span", text.slice(KEPT_CHARACTERS, -KEPT_CHARACTERS), "middle");
  return [text.slice(0, KEPT_CHARACTERS), middle, text.slice(-KEPT_CHARACTERS)];
}

// The whole name, with its family in bold, and a mark on each word at which it parts from another.
function markedName(name, family, others) {
  const summary = element("summary");
  let done = Math.max(0, name.indexOf(family));
  if (family && name.startsWith(family, done)) {
    summary.append(name.slice(0, done), element("b", family));
    done += family.length;
  }
  for (const [start, end] of partings(name, others, done)) {
    summary.append(...stretch(name.slice(done, start)), element("mark", name.slice(start, end)));
    done = end;
  }
  summary.append(...stretch(name.slice(done)));
  return summary;
}

function nameDetails(summary, { demangled, raw }, facts) {
  const controls = element("p");
  controls.append(copyButton("name", demangled), copyButton("raw name", raw));
  const details = element("details");
  const lines = [`Raw name: ${raw}`, ...facts].map((text) => element("p", text));
  details.append(summary, controls, ...lines);
  return details;
}
