// For the expressions of the tests.
const all = (selector) => Array.from(document.querySelectorAll(selector));
const isShown = (node) => node.checkVisibility({ visibilityProperty: true }) && node.getBoundingClientRect().width > 0;
const shown = (selector) => all(selector).filter(isShown);
const text = (node) => (node.innerText ?? node.textContent).replace(/\s+/g, " ").trim();
const texts = (selector) => shown(selector).map(text);
const one = (selector, start = "") => shown(selector).find((node) => text(node).startsWith(start));
const nextFrame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
// A link raises events that raise others, which one frame may not outlast.
const painted = () => nextFrame().then(nextFrame);
const isOnScreen = (node) => node.getBoundingClientRect().top >= 0 && node.getBoundingClientRect().top < innerHeight;
const panel = (lock, title) => all(`${lock} .panel`).find((node) => node.firstChild.textContent === title);

// The box of a frame of the first flame graph, and its share of the graph's width in percent.
const frame = (name) => all(".flame")[0].querySelectorAll("svg").values().find((node) => node.lastChild.textContent === name).querySelector("rect");
const frameWidth = (name) => Math.round((100 * frame(name).getBoundingClientRect().width) / all(".flame")[0].width.baseVal.value);

// Scrolls to an element, and gives points across it. Nothing may cover them.
const reach = async (node, shares) => {
  node.scrollIntoView({ block: "center", inline: "nearest" });
  await nextFrame();
  const { left, top, width, height } = node.getClientRects()[0];
  const points = shares.map((share) => [left + share * width, top + height / 2]);
  const hit = document.elementFromPoint(...points[0]);
  if (!node.contains(hit)) throw new Error(`${hit?.outerHTML} covers ${node.outerHTML}`);
  return points;
};

// Text that is drawn small, squeezed into a sliver, cut by the screen's edge, or over its neighbour.
const unreadable = () => {
  const [LEAST_FONT, LEAST_COLUMN] = [11, 120];
  const hasText = (node) => Array.from(node.childNodes).some((child) => child.nodeType === Node.TEXT_NODE && child.data.trim());
  const size = (node) => parseFloat(getComputedStyle(node).fontSize) * (node.getScreenCTM?.().a ?? 1);
  const box = (node) => node.getBoundingClientRect();
  const small = all("main *").filter(hasText).filter(isShown).filter((node) => size(node) < LEAST_FONT);
  const squeezed = shown("td code").filter((node) => node.getClientRects().length > 1 && box(node.closest("td")).width < LEAST_COLUMN);
  const cut = shown(".chart text").filter((node) => box(node).left < 0 || box(node).right > innerWidth);
  const overlapping = all(".across").flatMap((axis) =>
    Array.from(axis.children).filter(isShown).filter((label, at, labels) => at > 0 && box(labels[at - 1]).right > box(label).left),
  );
  return Object.entries({ small, squeezed, cut, overlapping }).flatMap(([fault, nodes]) => nodes.map((node) => `${fault}: ${text(node)}`));
};
