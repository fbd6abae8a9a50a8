// Zoom and search for the flame graph of svg.py. Names are only ever read and written as text.
"use strict";
(() => {
  const svg = document.querySelector("svg");
  const [details, reset, search] = ["details", "reset", "search"].map((id) => document.getElementById(id));
  const summary = details.textContent;
  const characterPx = Number(svg.dataset.characterPx);

  // Depth first, so the boxes below one follow it, up to its `end`.
  const boxOf = new Map();
  const open = [];
  const boxes = Array.from(document.getElementById("boxes").children, (group, index) => {
    const [depth, left, width] = group.dataset.box.split(" ").map(Number);
    const [tip, rect, label] = group.children;
    const box = { group, tip, rect, label, index, left, width, name: group.dataset.name, end: Infinity };
    while (open.length > depth) open.pop().end = index;
    open.push(box);
    boxOf.set(group, box);
    return box;
  });
  const contains = (outer, inner) => outer.index <= inner.index && inner.index < outer.end;
  let zoomed = boxes[0];

  function fitted(name, widthPx) {
    const room = Math.floor((widthPx - 4) / characterPx);
    if (room < 3) return "";
    const characters = Array.from(name);
    return characters.length <= room ? name : characters.slice(0, room - 1).join("") + "…";
  }

  function zoom(target) {
    zoomed = target;
    const pagePx = svg.getBoundingClientRect().width;
    for (const box of boxes) {
      const isAbove = box !== target && contains(box, target);
      const isShown = isAbove || contains(target, box);
      box.group.classList.toggle("hidden", !isShown);
      box.group.classList.toggle("above", isAbove);
      if (!isShown) continue;
      const left = isAbove ? 0 : (box.left - target.left) / target.width;
      const width = isAbove ? 1 : box.width / target.width;
      box.rect.setAttribute("x", `${100 * left}%`);
      box.rect.setAttribute("width", `${100 * width}%`);
      box.label.setAttribute("x", `${100 * left}%`);
      box.label.textContent = fitted(box.name, width * pagePx);
    }
    reset.classList.toggle("hidden", target === boxes[0]);
  }

  function find() {
    const answer = prompt("Mark the functions whose name contains this text, or matches this regular expression:");
    if (answer === null) return;
    const wanted = answer.toLowerCase();
    let pattern = null;
    try {
      pattern = new RegExp(answer, "i");
    } catch {
      // Then it is plain text, such as `operator[`.
    }
    let share = 0;
    let counted = null;
    for (const box of boxes.slice(1)) {
      const matches = wanted !== "" && (box.name.toLowerCase().includes(wanted) || pattern?.test(box.name) === true);
      box.group.classList.toggle("match", matches);
      if (matches && !(counted && contains(counted, box))) {
        counted = box;
        share += box.width;
      }
    }
    const bound = svg.dataset.whole === "1" ? "" : "at least ";
    search.textContent = wanted ? `${answer}: ${bound}${(100 * share).toFixed(1)}% (/)` : "Search (/)";
  }

  const boxAt = (event) => boxOf.get(event.target.closest("g"));
  svg.addEventListener("click", (event) => {
    if (event.target === search) find();
    else if (event.target === reset) zoom(boxes[0]);
    else if (boxAt(event)) zoom(boxAt(event));
  });
  svg.addEventListener("mouseover", (event) => {
    const tip = boxAt(event)?.tip.textContent ?? summary;
    details.textContent = fitted(tip, svg.getBoundingClientRect().width - search.getBBox().width - 32);
  });
  window.addEventListener("keydown", (event) => {
    if (event.key === "Escape") zoom(boxes[0]);
    else if (event.key === "/" || (event.key === "f" && (event.ctrlKey || event.metaKey))) {
      event.preventDefault();
      find();
    }
  });
  window.addEventListener("resize", () => zoom(zoomed));

  svg.setAttribute("width", "100%");
  search.classList.remove("hidden");
  zoom(boxes[0]);
})();
