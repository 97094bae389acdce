const firstOrders = new WeakMap();

// Clicks cycle through both directions and back to the first order. Gaps start with the largest.
function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  if (!firstOrders.has(body)) firstOrders.set(body, [...body.rows]);
  const rows = [...firstOrders.get(body)];
  const isGap = rows.some(row => "gap" in row.cells[heading.cellIndex].dataset);
  const cycle = isGap ? ["descending", "ascending"] : ["ascending", "descending"];
  const order = cycle[cycle.indexOf(heading.getAttribute("aria-sort")) + 1];
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  if (order) {
    heading.setAttribute("aria-sort", order);
    const numeric = !heading.classList.contains("text"), sign = order === "descending" ? -1 : 1;
    rows.sort((first, second) => {
      const [a, b] = [first, second].map(row => row.cells[heading.cellIndex]);
      if (!numeric) return sign * a.textContent.localeCompare(b.textContent, "en", { numeric: true });
      const [x, y] = [a, b].map(cell => parseFloat(cell.dataset.number));
      return isNaN(x) || isNaN(y) ? isNaN(x) - isNaN(y) : sign * (x - y);  // Empty cells go last.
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

document.addEventListener("click", ({ target }) => {
  if (target.matches(".sort")) sortBy(target.parentElement);
  if (target.matches(".copy")) copyLatex(target);
  if (target.matches(".print")) window.print();
});
