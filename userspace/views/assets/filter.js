// The filter keeps the rows and locks that have each of its words: in a name, a kind, or any frame of their stacks.
const filter = document.getElementById("filter");

function clearFilter() {
  filter.value = "";
  filter.dispatchEvent(new Event("input"));
}

for (const list of filter ? document.querySelectorAll(".filtered") : []) {
  const textOf = (node, selector) => Array.from(node.querySelectorAll(selector), (part) => part.textContent).join("\n");
  const ofLock = (lock) => textOf(lock, "code, .badge");
  const ofRow = (row) => {
    const link = row.querySelector("a");
    return `${textOf(row, "td:not([data-value])")}\n${link ? ofLock(document.querySelector(link.hash)) : ""}`;
  };
  let items;
  filter.addEventListener("input", () => {
    items ??= Array.from(list.querySelectorAll(":scope > .lock, :scope > .scroll > table > tbody > tr"), (node) => ({
      node,
      text: (node.matches(".lock") ? ofLock(node) : ofRow(node)).toLowerCase(),
    }));
    const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
    for (const { node, text } of items) node.hidden = !words.every((word) => text.includes(word));
    const kept = items.filter(({ node }) => !node.hidden).length;
    const status = `The filter “${filter.value.trim()}” keeps ${kept} of ${items.length}.`;
    list.querySelector(".status").textContent = words.length ? status : "";
  });
}
