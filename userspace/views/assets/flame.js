// Zooms a flame graph to a frame, by a click or by keys.
class FlameGraph {
  static LABELLED_PIXELS = 20;

  constructor(node) {
    this.node = node;
    this.caption = node.closest(".panel, .sheet").querySelector(".caption");
    this.frames = FlameGraph.readFrames(node);
    this.root = this.zoomed = this.frames[0];
    for (const frame of this.frames) {
      frame.node.addEventListener("click", () => this.zoom(frame));
      frame.node.addEventListener("pointerenter", () => this.describe(frame));
    }
    node.addEventListener("pointerleave", () => this.describe(this.current));
    node.addEventListener("focus", () => this.choose(this.current ?? this.root));
    node.addEventListener("keydown", (event) => this.press(event));
    addEventListener("resize", () => this.draw());
    this.draw();
  }

  // Each frame follows its parent in the document.
  static readFrames(graph) {
    const path = [];
    return Array.from(graph.children, (node) => {
      const [x, y, width] = ["x", "y", "width"].map((name) => parseFloat(node.getAttribute(name)));
      while (path.at(-1)?.y >= y) path.pop();
      const title = node.querySelector("title").textContent;
      const name = title.slice(0, title.lastIndexOf(" ("));
      const frame = { node, x, y, width, title, name, parent: path.at(-1), children: [] };
      frame.parent?.children.push(frame);
      path.push(frame);
      return frame;
    });
  }

  static isWithin(frame, outer) {
    return frame !== undefined && (frame === outer || FlameGraph.isWithin(frame.parent, outer));
  }

  draw() {
    const { zoomed } = this;
    const pixels = this.node.width.baseVal.value;
    for (const frame of this.frames) {
      const isAbove = FlameGraph.isWithin(zoomed, frame);
      const [x, width] = isAbove ? [0, 1] : [(frame.x - zoomed.x) / zoomed.width, frame.width / zoomed.width];
      frame.isShown = isAbove || FlameGraph.isWithin(frame, zoomed);
      frame.node.style.display = frame.isShown ? "" : "none";
      frame.node.classList.toggle("narrow", width * pixels < FlameGraph.LABELLED_PIXELS);
      frame.node.setAttribute("x", `${100 * x}%`);
      frame.node.setAttribute("width", `${100 * width}%`);
    }
  }

  describe(frame) {
    this.caption.textContent = frame?.title ?? "";
  }

  choose(frame) {
    this.current?.node.classList.remove("current");
    this.current = frame;
    frame.node.classList.add("current");
    this.describe(frame);
  }

  zoom(frame) {
    this.zoomed = frame;
    this.choose(frame);
    this.draw();
  }

  press(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const { current } = this;
    const row = this.frames.filter((frame) => frame.isShown && frame.y === current.y);
    const moves = {
      ArrowLeft: row[row.indexOf(current) - 1],
      ArrowRight: row[row.indexOf(current) + 1],
      ArrowUp: current.parent,
      ArrowDown: current.children.filter((frame) => frame.isShown).sort((a, b) => b.width - a.width)[0],
    };
    if (event.key in moves) this.choose(moves[event.key] ?? current);
    else if (event.key === "Enter") this.zoom(current);
    else if (event.key === "Escape") this.zoom(this.root);
    else return;
    event.preventDefault();
    this.current.node.querySelector("rect").scrollIntoView({ block: "nearest" });
  }
}

const flameGraphs = Array.from(document.querySelectorAll(".flame"), (node) => new FlameGraph(node));
