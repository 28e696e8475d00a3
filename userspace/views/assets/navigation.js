// A link or an address that names a folded part unfolds it, even where the filter has hidden it.
{
  const reveal = (hash) => {
    const part = document.getElementById(hash.slice(1));
    if (part?.localName !== "details") return;
    if (part.hidden) clearFilter();
    for (let outer = part; outer; outer = outer.parentNode.closest("details")) outer.open = true;
    part.scrollIntoView();
    part.querySelector("summary").focus({ preventScroll: true });
  };
  for (const event of ["load", "hashchange"]) addEventListener(event, () => reveal(location.hash));
  // A second click on one link changes no address.
  addEventListener("click", ({ target }) => {
    if (target.closest("a")?.getAttribute("href") === location.hash) reveal(location.hash);
  });
}

// Each field has a key that leads to it. Escape empties it, and then leaves it.
for (const field of document.querySelectorAll(".field input")) {
  addEventListener("keydown", (event) => {
    const isBusy = event.target.localName === "input" || event.ctrlKey || event.metaKey || event.altKey;
    if (isBusy || event.key !== field.getAttribute("aria-keyshortcuts")) return;
    event.preventDefault();
    field.focus();
    field.select();
  });
  field.addEventListener("keydown", (event) => {
    if (event.key !== "Escape") return;
    event.preventDefault();
    if (!field.value) field.blur();
    field.value = "";
    field.dispatchEvent(new Event("input"));
  });
}
