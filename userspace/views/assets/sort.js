// A click on a heading sorts its table: figures largest first, text from A, and again for the reverse.
for (const heading of document.querySelectorAll("th")) {
  heading.addEventListener("click", () => {
    const figures = heading.classList.contains("figure");
    const before = heading.getAttribute("aria-sort");
    const descending = before ? before === "ascending" : figures;
    for (const other of heading.parentNode.children) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
    const body = heading.closest("table").tBodies[0];
    const rows = Array.from(body.rows, (row) => {
      const cell = row.cells[heading.cellIndex];
      return { row, text: cell.textContent, value: Number(cell.dataset.value) };
    });
    rows.sort((a, b) => {
      const order = figures ? a.value - b.value : a.text.localeCompare(b.text, "en", { numeric: true });
      // What was not measured stays last in both directions.
      if (Number.isNaN(order)) return Number.isNaN(a.value) - Number.isNaN(b.value);
      return descending ? -order : order;
    });
    body.append(...rows.map(({ row }) => row));
  });
}
