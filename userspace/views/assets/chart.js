// Leaves out the labels under a chart evenly, until the rest have room.
function thinLabels(axis) {
  const GAP = 10;
  const labels = Array.from(axis.children);
  const boxes = labels.map((label) => label.getBoundingClientRect());
  const hasRoom = (step) => boxes.every((box, at) => at % step || at === 0 || boxes[at - step].right + GAP <= box.left);
  let step = 1;
  while (!hasRoom(step)) step++;
  labels.forEach((label, at) => (label.style.visibility = at % step ? "hidden" : ""));
}

for (const axis of document.querySelectorAll(".chart .across")) {
  new ResizeObserver(() => thinLabels(axis)).observe(axis.closest(".chart"));
}
