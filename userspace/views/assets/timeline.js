// Selects a stretch of the timeline, ranks the locks of that stretch, and zooms to it. Times are nanoseconds.
class Timeline {
  static LOCKS_LISTED = 6;
  static LABELS = 8;

  constructor(panel) {
    Object.assign(this, JSON.parse(panel.dataset.figures));
    this.plot = panel.querySelector(".chart > svg");
    this.axis = panel.querySelector(".across");
    this.stallMarks = panel.querySelectorAll(".marks a");
    this.stretch = panel.querySelector(".stretch");
    [this.zoomButton, this.resetButton] = panel.querySelectorAll(".controls button");
    panel.querySelectorAll(".bar").forEach((node, at) => (this.bars[at].node = node));
    this.marker = this.plot.appendChild(this.shape("rect", { class: "selection", height: this.axis.y.baseVal.value - 19 }));
    this.whole = this.view = { from: this.bars[0].from, to: this.bars.at(-1).to };
    // The bars at which the selection began and ends.
    this.anchor = this.cursor = undefined;

    this.plot.setAttribute("tabindex", 0);
    this.plot.setAttribute("role", "application");
    this.plot.addEventListener("keydown", (event) => this.press(event));
    this.plot.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      this.plot.setPointerCapture(event.pointerId);
      this.select(this.barAt(event), event.shiftKey);
    });
    this.plot.addEventListener("pointermove", (event) => {
      if (this.plot.hasPointerCapture(event.pointerId)) this.select(this.barAt(event), true);
    });
    this.zoomButton.addEventListener("click", () => this.zoomToSelection());
    this.resetButton.addEventListener("click", () => this.reset());
    this.draw();
  }

  shape(name, attributes) {
    const node = document.createElementNS(this.plot.namespaceURI, name);
    for (const [attribute, value] of Object.entries(attributes)) node.setAttribute(attribute, value);
    return node;
  }

  static element(name, properties, ...children) {
    const node = Object.assign(document.createElement(name), properties);
    node.append(...children);
    return node;
  }

  position(ns) {
    return Math.min(Math.max((ns - this.view.from) / (this.view.to - this.view.from || 1), 0), 1);
  }

  barAt({ clientX }) {
    const share = (clientX - this.plot.getBoundingClientRect().left) / this.plot.clientWidth;
    const ns = this.view.from + Math.min(Math.max(share, 0), 1) * (this.view.to - this.view.from - 1);
    return this.barOf(ns);
  }

  barOf(ns) {
    return Math.max(this.bars.findLastIndex((bar) => bar.from <= ns), 0);
  }

  selected() {
    if (this.cursor === undefined) return [];
    return this.bars.slice(Math.min(this.anchor, this.cursor), Math.max(this.anchor, this.cursor) + 1);
  }

  select(index, extend) {
    this.cursor = Math.min(Math.max(index, 0), this.bars.length - 1);
    if (!extend || this.anchor === undefined) this.anchor = this.cursor;
    // The view follows a selection that leaves it.
    const [bar, { from, to }] = [this.bars[this.cursor], this.view];
    const shift = bar.to <= from ? bar.from - from : bar.from >= to ? bar.to - to : 0;
    this.view = shift ? { from: from + shift, to: to + shift } : this.view;
    this.draw();
  }

  zoomToSelection() {
    const bars = this.selected();
    if (bars.length > 0) this.view = { from: bars[0].from, to: bars.at(-1).to };
    this.draw();
  }

  // To the bars that cover a stretch.
  zoomTo(from, to) {
    [this.anchor, this.cursor] = [this.barOf(from), this.barOf(to)];
    this.zoomToSelection();
  }

  reset() {
    [this.view, this.anchor, this.cursor] = [this.whole];
    this.draw();
  }

  press(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const last = this.bars.length - 1;
    const moves = { ArrowLeft: (this.cursor ?? last + 1) - 1, ArrowRight: (this.cursor ?? -1) + 1, Home: 0, End: last };
    if (event.key in moves) this.select(moves[event.key], event.shiftKey);
    else if (event.key === "Enter") this.zoomToSelection();
    else if (event.key === "Escape") this.reset();
    else return;
    event.preventDefault();
  }

  place(node, { from, to }, hasGap) {
    const [left, width] = [this.position(from), this.position(to) - this.position(from)];
    const gap = hasGap ? Math.min(0.12 * width, 0.002) : 0;
    node.style.display = width > 0 ? "" : "none";
    node.setAttribute("x", `${100 * (left + gap / 2)}%`);
    node.setAttribute("width", `${100 * Math.max(width - gap, 0)}%`);
  }

  draw() {
    const bars = this.selected();
    this.bars.forEach((bar) => this.place(bar.node, bar, true));
    this.place(this.marker, { from: bars[0]?.from ?? 0, to: bars.at(-1)?.to ?? 0 }, false);
    for (const mark of this.stallMarks) {
      const [left, right] = [mark.dataset.from, mark.dataset.to].map((ns) => this.position(Number(ns)));
      Object.assign(mark.style, { left: `${100 * left}%`, width: `${100 * (right - left)}%` });
      mark.hidden = left === right;
    }
    this.drawLabels();
    this.stretch.replaceChildren(...(bars.length > 0 ? this.ranking(bars) : []));
    this.zoomButton.disabled = bars.length === 0;
    this.resetButton.disabled = bars.length === 0 && this.view === this.whole;
  }

  drawLabels() {
    const { from, to } = this.view;
    const least = Math.max((to - from) / Timeline.LABELS, 1);
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * [1, 2, 5, 10].find((factor) => factor * power >= least);
    const marks = Array.from({ length: Timeline.LABELS + 1 }, (_, at) => (Math.ceil(from / step) + at) * step);
    const label = (ns) => {
      const node = this.shape("text", { x: `${100 * this.position(ns)}%` });
      node.textContent = units.moment(ns, 9);
      return node;
    };
    this.axis.replaceChildren(...marks.filter((ns) => ns <= to).map(label));
    thinLabels(this.axis);
  }

  ranking(bars) {
    const { element } = Timeline;
    const { duration, moment, share } = units;
    const sum = (items, amount) => items.reduce((total, item) => total + amount(item), 0);
    const locks = this.locks.map((lock) => ({ ...lock, ns: 0 }));
    for (const [index, ns] of bars.flatMap((bar) => bar.waits)) locks[index].ns += ns;
    const waited = locks.filter((lock) => lock.ns > 0).sort((a, b) => b.ns - a.ns);
    const all = { ns: sum(waited, (lock) => lock.ns) + sum(bars, (bar) => bar.other), sampled: waited.some((lock) => lock.sampled) };
    const listed = waited.slice(0, Timeline.LOCKS_LISTED);
    const rest = { ...all, ns: all.ns - sum(listed, (lock) => lock.ns) };

    const time = ({ ns, sampled }) => `${sampled ? "~" : ""}${duration(ns)}`;
    const row = (name, part) => element("li", {}, name, element("span", {}, `${time(part)} · ${share(part.ns / all.ns)}`));
    const name = ({ label, anchor, colour }) => {
      const code = element("code", {}, label);
      return element("span", {}, element("i", { className: `c${colour}` }), anchor ? element("a", { href: `#${anchor}` }, code) : code);
    };
    const rows = listed.map((lock) => row(name(lock), lock));
    if (rest.ns > 0) rows.push(row(element("span", {}, "other locks"), rest));
    const threads = (all.ns / Math.max(sum(bars, (bar) => bar.observed), 1)).toFixed(2);
    const span = `${moment(bars[0].from, 3)} to ${moment(bars.at(-1).to, 3)}`;
    return [element("p", {}, `${span}: ${time(all)} of waiting, ${threads} threads on average.`), element("ol", {}, ...rows)];
  }
}

const timeline = Array.from(document.querySelectorAll(".timeline"), (panel) => new Timeline(panel))[0];
