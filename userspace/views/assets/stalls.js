// An open stall has the timeline zoomed to it. Escape or its button folds it, and goes back to where the reader was.
{
  let zoomed;
  let origin;

  const goBack = (stall) => {
    const link = origin?.hash === `#${stall.id}` ? origin : undefined;
    stall.open = false;
    zoomed = origin = undefined;
    timeline?.reset();
    if (location.hash === `#${stall.id}`) history.replaceState(null, "", location.href.split("#")[0]);
    (link ?? stall.querySelector("summary")).focus();
  };

  for (const stall of document.querySelectorAll(".stall")) {
    stall.addEventListener("toggle", () => {
      if (stall.open) {
        zoomed = stall;
        timeline?.zoomTo(Number(stall.dataset.from), Number(stall.dataset.to));
        // The timeline has grown by its ranking, which pushes the stall down.
        stall.querySelector("summary").scrollIntoView({ block: "nearest" });
        if (location.hash === `#${stall.id}`) stall.scrollIntoView();
      } else if (zoomed === stall) {
        zoomed = undefined;
        timeline?.reset();
      }
    });
    stall.querySelector("button").addEventListener("click", () => goBack(stall));
  }
  addEventListener("click", ({ target }) => (origin = target.closest("a[href^='#stall-']") ?? origin));
  addEventListener("keydown", ({ key, defaultPrevented, target }) => {
    const stall = target.closest(".stall[open]") ?? zoomed;
    if (key === "Escape" && !defaultPrevented && stall) goBack(stall);
  });
}
