// A click on a frame of a flame graph widens it to the whole graph; the top frame goes back.
for (const graph of document.querySelectorAll(".flame")) {
  const frames = Array.from(graph.children, (node) => {
    const [x, y, width] = ["x", "y", "width"].map((name) => parseFloat(node.getAttribute(name)));
    return { node, x, y, width };
  });
  for (const chosen of frames) {
    chosen.node.addEventListener("click", () => {
      for (const frame of frames) {
        const left = Math.max(frame.x, chosen.x);
        const width = Math.min(frame.x + frame.width, chosen.x + chosen.width) - left;
        // Positions are rounded, so neighbours can overlap by a hair.
        frame.node.style.display = width > 0.001 ? "" : "none";
        frame.node.classList.toggle("narrow", (100 * width) / chosen.width < 3);
        frame.node.setAttribute("x", `${(100 * (left - chosen.x)) / chosen.width}%`);
        frame.node.setAttribute("width", `${(100 * Math.max(width, 0)) / chosen.width}%`);
      }
    });
  }
}
