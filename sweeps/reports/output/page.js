const firstOrders = new WeakMap();
const dialog = document.querySelector("dialog");
let lookup;  // Parsed on the first click, since a large one takes a moment

// Clicks cycle through both directions and back to the first order. The best comes first, or the largest gap.
function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  if (!firstOrders.has(body)) firstOrders.set(body, [...body.rows]);
  const rows = [...firstOrders.get(body)];
  const numeric = !heading.classList.contains("text");
  const lowerIsBetter = rows.some(row => "lower" in row.cells[heading.cellIndex].dataset);
  const cycle = numeric && !lowerIsBetter ? ["descending", "ascending"] : ["ascending", "descending"];
  const order = cycle[cycle.indexOf(heading.getAttribute("aria-sort")) + 1];
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  if (order) {
    heading.setAttribute("aria-sort", order);
    const sign = order === "descending" ? -1 : 1;
    rows.sort((first, second) => {
      const [a, b] = [first, second].map(row => row.cells[heading.cellIndex]);
      if (!numeric) return sign * a.textContent.localeCompare(b.textContent, "en", { numeric: true });
      const [x, y] = [a, b].map(cell => parseFloat(cell.dataset.number));
      if (isNaN(x) && isNaN(y)) return 0;
      if (isNaN(x)) return 1;  // Empty cells go last.
      if (isNaN(y)) return -1;
      return sign * (x - y);
    });
  }
  body.append(...rows);
}

async function copyLatex(button) {
  const source = button.nextElementSibling;
  try {
    await navigator.clipboard.writeText(source.value);
    button.textContent = "Copied";
    setTimeout(() => { button.textContent = "Copy LaTeX"; }, 1500);
  } catch {  // Browsers withhold the clipboard from pages served over plain HTTP.
    source.hidden = false;
    source.select();
  }
}

// kinds/pop_ups.py writes this. A text that many cells share is stored once, and they hold its number.
function readLookup() {
  const { studies, cells, texts, datasets, methods } = JSON.parse(document.getElementById("pop_ups").textContent);
  const named = (names, numbers) => Object.fromEntries(names.map((name, at) => [name, texts[numbers[at]]]));
  return {
    datasets: new Map(datasets),
    methods: new Map(methods),
    cells: cells.map(([study, facts, command, means, fits], number) => ({
      number,
      study: studies[study],
      ...named(["row", "column", "dataset", "method", "protocol", "origin", "remarks"], facts),
      command: command.map(word => texts[word]).join(" "),
      means,
      fits: fits.map(([key, facts, values]) => ({ key, values, ...named(["status", "setting", "processor", "machine"], facts) })),
    })),
  };
}

// Children that are text stay text.
function element(tag, children, attributes = {}) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  for (const child of [children].flat()) made.append(child);
  return made;
}

function link(kind, target, text) {
  return element("button", text, { type: "button", [`data-${kind}`]: target });
}

function table(header, rows) {
  const head = element("thead", element("tr", header.map(name => element("th", name, { class: "text" }))));
  const body = element("tbody", rows.map(row => element("tr", row.map(cell => element("td", cell, { class: "text" })))));
  return element("div", element("table", [head, body]), { class: "scroll" });
}

function numberText(value) {
  return value === null ? "–" : value.toFixed(4);
}

function show(title, parts) {
  dialog.lastElementChild.replaceChildren(element("h3", title, { id: "dialog_title" }), ...parts);
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
}

function showCell(cell) {
  const { study, fits } = cell;
  const parts = [
    element("p", [link("method", cell.method, cell.method), ` on `, link("dataset", cell.dataset, cell.dataset), `. ${cell.origin}`]),
  ];
  if (cell.remarks) parts.push(element("p", cell.remarks, { class: "warning" }));
  const rows = fits.map((fit, at) => [`${study.seeds[at]}`, ...fit.values.map(numberText), fit.status, fit.key]);
  parts.push(table(["Seed", ...study.metrics, "Status", "Key"], rows));
  if (study.seedCount > fits.length && fits.length === study.seeds.length) parts.push(element("p", `The first ${study.seeds.length} of ${study.seedCount} seeds.`));
  for (const [fact, heading] of [["setting", "Settings"], ["machine", "Processor and versions"]]) {
    for (const text of new Set(fits.map(fit => fit[fact]))) {
      const seeds = study.seeds.filter((seed, at) => fits[at]?.[fact] === text);
      parts.push(element("h4", `${heading} with seed ${seeds.join(", ")}`), element("p", text || "None"));
    }
  }
  const settings = new Set(fits.map(fit => fit.setting));
  const alike = lookup.cells.filter(other => other.row === cell.row && other.method === cell.method && other.study !== study
    && other.fits.some(fit => fit.status === "ok" && settings.has(fit.setting)));
  if (alike.length) {
    const rows = [cell, ...alike].map(own => [
      [link("cell", own.number, numberText(own.means[0])), ` ${own.study.metrics[0]}`],
      own.study.title,
      own.protocol,
      own.study.seeds.slice(0, own.fits.length).join(", "),
      [...new Set(own.fits.map(fit => fit.processor))].join("; "),
    ]);
    parts.push(
      element("h4", "The same setting elsewhere in this report"),
      element("p", "Other seeds or another protocol give another number. So does another processor, whose rounding can send a network's training another way."),
      table(["Mean", "Study", "Protocol", "Seeds", "Processor"], rows),
    );
  }
  parts.push(element("h4", "To rerun it"), element("pre", cell.command));
  show(`${study.title}: ${cell.column} on ${cell.row}`, parts);
}

// A table for each study.
function showResults(name, about, cells) {
  const parts = [element("p", about)];
  for (const study of new Set(cells.map(cell => cell.study))) {
    const rows = cells.filter(cell => cell.study === study).map(cell => [
      link("dataset", cell.dataset, cell.row),
      link("method", cell.method, cell.column),
      ...cell.means.map(mean => link("cell", cell.number, numberText(mean))),
      cell.remarks,
    ]);
    parts.push(element("h4", study.title), table(["Dataset", "Column", ...study.metrics, "Remarks"], rows));
  }
  show(name, parts);
}

// Each pop-up is a step in the browser's history, so Back returns to the one before, or closes it.
function lookUp(state) {
  if (!state) return dialog.close();
  const { cell, dataset, method } = state;
  lookup ??= readLookup();
  if (cell) showCell(lookup.cells[cell]);
  if (dataset) showResults(dataset, lookup.datasets.get(dataset), lookup.cells.filter(own => own.dataset === dataset));
  if (method) showResults(method, lookup.methods.get(method), lookup.cells.filter(own => own.method === method));
}

// It must not scroll: the browser does that, once it has noted the place for Back.
function unfold(hash) {
  const target = document.getElementById(hash.slice(1));
  for (let folded = target?.closest("details"); folded; folded = folded.parentElement.closest("details")) folded.open = true;
  return target;
}

document.addEventListener("click", ({ target }) => {
  if (target.matches(".sort")) sortBy(target.parentElement);
  if (target.matches(".copy")) copyLatex(target);
  if (target.matches(".print")) window.print();
  if (target.matches(".enlarge")) target.closest("figure").classList.toggle("enlarged");
  if (target.matches("[data-cell], [data-dataset], [data-method]")) {
    history.pushState({ ...target.dataset, depth: (history.state?.depth ?? 0) + 1 }, "");
    lookUp(history.state);
  }
  const anchor = target.closest("a[href^='#']");
  if (anchor) unfold(anchor.hash);
});
window.addEventListener("popstate", ({ state }) => lookUp(state));
window.addEventListener("hashchange", () => unfold(location.hash));
dialog.addEventListener("close", () => history.state && !dialog.open && history.go(-history.state.depth));

if (matchMedia("(max-width: 50rem)").matches) {
  for (const folded of document.querySelectorAll(".folded-on-a-phone .item")) folded.open = false;
}
unfold(location.hash)?.scrollIntoView();
if (history.state) lookUp(history.state);
