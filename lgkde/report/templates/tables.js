// Sorting, searching and paging. Without scripts, the tables are simply shown in full.
for (const listing of document.querySelectorAll(".listing")) {
  const body = listing.querySelector("tbody"), search = listing.querySelector("input");
  const more = listing.querySelector(".more"), headers = [...listing.querySelectorAll("th")];
  const step = Number(listing.dataset.step);
  const rows = [...body.rows].map((row) => ({ row, cells: [...row.cells].map((cell) => cell.textContent.trim()) }));
  let most = step;

  function show() {
    const words = search.value.toLowerCase().split(/\s+/);
    const found = rows.filter(({ cells }) => words.every((word) => cells.join(" ").toLowerCase().includes(word)));
    body.replaceChildren(...found.slice(0, most).map(({ row }) => row));
    more.querySelector("span").textContent = `${body.rows.length} of ${found.length.toLocaleString("en")} rows`;
    more.querySelector("button").hidden = found.length <= most;
  }

  headers.forEach((header, column) => header.querySelector("button").addEventListener("click", () => {
    const numeric = header.classList.contains("number"), was = header.getAttribute("aria-sort");
    const descending = was ? was === "ascending" : numeric;
    const number = (text) => Number(text.replaceAll(",", ""));
    const compare = numeric ? (a, b) => number(a) - number(b) : new Intl.Collator("en", { numeric: true }).compare;
    rows.sort((a, b) => (descending ? -1 : 1) * compare(a.cells[column], b.cells[column]));
    headers.forEach((other) => other.removeAttribute("aria-sort"));
    header.setAttribute("aria-sort", descending ? "descending" : "ascending");
    show();
  }));
  search.addEventListener("input", () => { most = step; show(); });
  more.querySelector("button").addEventListener("click", () => { most *= 4; show(); });
  search.hidden = more.hidden = false;
  show();
}
