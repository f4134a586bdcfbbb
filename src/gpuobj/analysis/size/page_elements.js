// What the parts of the page are built from.

const byId = (id) => document.getElementById(id);
const measure = () => byId("measure").value;

function element(tag, text = "", className = "") {
  const made = document.createElement(tag);
  made.textContent = text;
  if (className) made.className = className;
  return made;
}

function link(text, steps) {
  return Object.assign(element("a", text), { href: addressOf(steps) });
}

function tableRow(first, ...figures) {
  const row = element("tr");
  row.appendChild(element("td")).append(first);
  row.append(...figures);
  return row;
}

function sizeCells(sum, measures = MEASURES) {
  return measures.map((each) => {
    const cell = element("td", sizeText(sum, each));
    if (cell.textContent !== "?") cell.title = counted(sum[each], "byte");
    return cell;
  });
}

// Shows `items` a page at a time in one of the lists below the search, and counts them on its tab.
function paged(list, items, pageRows, rowsOf) {
  const [count, previous, next, body] = [".count", ".previous", ".next", "tbody"].map(
    (each) => byId(`${list}-section`).querySelector(each));
  function show(first) {
    const last = Math.min(first + pageRows, items.length);
    body.replaceChildren(...rowsOf(items.slice(first, last)));
    count.textContent = items.length
      ? `${number(first + 1)} to ${number(last)} of ${number(items.length)}`
      : `No ${list}`;
    const focused = document.activeElement;
    previous.disabled = first === 0;
    next.disabled = last === items.length;
    if (focused.disabled) (focused === next ? previous : next).focus();
    previous.onclick = () => show(first - pageRows);
    next.onclick = () => show(last);
  }
  byId(`${list}-tab`).querySelector("small").textContent = number(items.length);
  show(0);
}

function showList(list) {
  for (const tab of document.querySelectorAll("[data-list]")) {
    tab.ariaPressed = tab.dataset.list === list;
    byId(`${tab.dataset.list}-section`).hidden = tab.dataset.list !== list;
  }
}
