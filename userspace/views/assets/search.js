// The search marks the frames whose names hold its text. Enter zooms to each in turn, the widest first.
{
  const search = document.getElementById("search");
  let matches = [];
  let shown = -1;

  const mark = (graph, wanted) => {
    const isMatch = (frame) => wanted !== "" && frame !== graph.root && frame.name.toLowerCase().includes(wanted);
    const found = graph.frames.filter((frame) => frame.node.classList.toggle("match", isMatch(frame)));
    // A match inside another adds no waiting.
    const isNested = ({ parent }) => parent !== undefined && (isMatch(parent) || isNested(parent));
    const percent = found.reduce((sum, frame) => sum + (isNested(frame) ? 0 : frame.width), 0);
    const frames = found.length === 1 ? "1 frame matches" : `${found.length} frames match`;
    const status = found.length ? `${frames}, with ${units.share(percent / 100)} of the waiting.` : "No frame matches.";
    graph.node.closest(".panel").querySelector(".status").textContent = wanted ? status : "";
    graph.zoom(graph.root);
    return found.sort((a, b) => b.width - a.width).map((frame) => ({ graph, frame }));
  };

  search?.addEventListener("input", () => {
    matches = flameGraphs.flatMap((graph) => mark(graph, search.value.trim().toLowerCase()));
    shown = -1;
  });
  search?.addEventListener("keydown", ({ key, shiftKey }) => {
    if (key !== "Enter" || matches.length === 0) return;
    shown = (shiftKey ? Math.max(shown, 0) + matches.length - 1 : shown + 1) % matches.length;
    const { graph, frame } = matches[shown];
    graph.zoom(frame);
    frame.node.querySelector("rect").scrollIntoView({ block: "nearest" });
  });
}
