// A table that sorts by any column. Every row is in the page, so that the browser's find sees it.

const TABLE_CHUNK_ROWS = 50; // the browser lays out only the chunks in view
const tableOrders = {}; // by the table's id: { title, direction }, once the reader has sorted it

// A column is { title, key, cell }, with `text` if it is one, and a `width` for the grid.
function sortableTable(id, columns, items, sortedBy) {
  const widths = columns.map((column) => column.width ?? `${Math.max(column.title.length, 5) + 4}ch`);
  const heads = columns.map((column) => el("th", column.text ? "text" : "",
    el("button", { title: printable(column.title), onclick: () => sortBy(column) }, column.title)));
  const table = el("table", { id, style: `--widths: ${widths.join(" ")}` }, el("thead", "", el("tr", "", heads)));
  const firstDirection = (column) => (column.text ? 1 : -1);
  const row = (item) => el("tr", "", columns.map((column) => el("td", column.text ? "text" : "", column.cell(item))));
  const initial = columns.find((column) => column.title === sortedBy);
  let order = tableOrders[id] ?? { title: sortedBy, direction: firstDirection(initial) };

  function draw() {
    const column = columns.find(({ title }) => title === order.title) ?? initial;
    const sorted = [...items].sort((a, b) => {
      const [x, y] = [column.key(a), column.key(b)];
      return order.direction * ((x > y) - (x < y));
    });
    heads.forEach((head, i) => head.setAttribute("aria-sort",
      columns[i] !== column ? "none" : order.direction > 0 ? "ascending" : "descending"));
    for (const body of [...table.tBodies]) body.remove();
    table.append(...inChunks("tbody", sorted.map(row), TABLE_CHUNK_ROWS));
  }

  function sortBy(column) {
    const direction = column.title === order.title ? -order.direction : firstDirection(column);
    order = tableOrders[id] = { title: column.title, direction };
    draw();
    remember();
  }

  draw();
  return table;
}
