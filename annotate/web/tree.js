// The tree of directories and files.

function changes({ here, base }) {
  return here + base && el("span", "changes", `+${here} −${base}`);
}

function treeLabel(node, name) {
  const { lines, only } = node.sums;
  const label = el("a", { href: address(node.path), className: "node", title: printable(node.path) },
    el("span", "name", name),
    changes(only), bar(lines), el("span", "percent", percent(lines)));
  label.dataset.path = node.path;
  return label;
}

function treeNode(node, parentPath) {
  // A chain of directories that hold nothing else takes one row.
  while (node.children?.length === 1 && node.children[0].children) node = node.children[0];
  const label = treeLabel(node, node.path.slice(parentPath.length) || "All files");
  if (!node.children) return label;
  return el("details", { open: true }, el("summary", "", label),
    node.children.map((child) => treeNode(child, node.path)));
}

function markInTree(path) {
  for (const label of $("tree").querySelectorAll(".node"))
    label.classList.toggle("current", label.dataset.path === path);
  reveal($("tree"), ".current");
}
