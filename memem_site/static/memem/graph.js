"use strict";

const box = document.getElementById("graph");
const { nodes, links, hits, url } = JSON.parse(document.getElementById("graph-data").textContent);
const projects = [...new Set(nodes.map((node) => node.project))].sort();
const theme = getComputedStyle(document.documentElement);
const colour = (name) => theme.getPropertyValue(`--${name}`);
const radius = (node) => 2 + node.importance * 0.7;
const shortened = (text) => (text.length > 28 ? `${text.slice(0, 27)}…` : text);
const isHit = (node) => hits.includes(node.key);
const weight = (node) => node.importance + (node.status === "active" ? 5 : 0) + (isHit(node) ? 10 : 0);
const byWeight = [...nodes].sort((one, other) => weight(other) - weight(one));

// The library would take a string as HTML.
function tooltip(node) {
  const element = document.createElement("span");
  element.textContent = `${node.title} (${node.project}, ${node.status})`;
  return element;
}

function draw(node, canvas) {
  const hue = 170 + (projects.indexOf(node.project) * 360) / projects.length;
  canvas.fillStyle = node.status === "active" ? `hsl(${hue} 50% 48%)` : colour("related");
  canvas.beginPath();
  canvas.arc(node.x, node.y, radius(node), 0, 2 * Math.PI);
  canvas.fill();
  if (isHit(node)) {
    canvas.strokeStyle = getComputedStyle(box).color;
    canvas.lineWidth = 1;
    canvas.stroke();
  }
}

// Every label that has room is written, the projects' first. Zooming in makes room for more.
function writeLabels(canvas, zoom) {
  const { color, backgroundColor, fontFamily } = getComputedStyle(box);
  const height = 26 / zoom;
  const taken = [];
  function write(text, x, y, fontWeight) {
    canvas.font = `${fontWeight} ${13 / zoom}px ${fontFamily}`;
    const half = canvas.measureText(text).width / 2 + 3 / zoom;
    if (taken.some((other) => Math.abs(other.y - y) < height && Math.abs(other.x - x) < other.half + half)) return;
    taken.push({ x, y, half });
    canvas.strokeText(text, x, y); // a rim in the background's colour, which parts it from the dots and lines beneath
    canvas.fillText(text, x, y);
  }
  Object.assign(canvas, { fillStyle: color, strokeStyle: backgroundColor, lineWidth: 5 / zoom, lineJoin: "round", textAlign: "center" });
  for (const project of projects) {
    const own = nodes.filter((node) => node.project === project);
    const middle = own.reduce((sum, node) => sum + node.x, 0) / own.length;
    write(shortened(project), middle, Math.min(...own.map((node) => node.y)) - 8 - 8 / zoom, 700);
  }
  for (const node of byWeight) write(shortened(node.title), node.x, node.y + radius(node) + 14 / zoom, 400);
}

// Each project gathers round a point of its own, so that unlinked memories do not drift away.
function gather(strength) {
  for (const node of nodes) {
    const angle = (projects.indexOf(node.project) * 2 * Math.PI) / projects.length;
    const distance = 14 * Math.sqrt(nodes.length);
    node.vx += (1.6 * distance * Math.cos(angle) - node.x) * 0.12 * strength;
    node.vy += (0.7 * distance * Math.sin(angle) - node.y) * 0.12 * strength;
  }
}

if (box) {
  const graph = new ForceGraph(box)
    .width(box.clientWidth)
    .height(box.clientHeight)
    .nodeId("key")
    .nodeLabel(tooltip)
    .nodeCanvasObject(draw)
    .onRenderFramePost(writeLabels)
    .nodeRelSize(6)
    .linkColor((link) => colour(link.kind))
    .linkWidth(1.5)
    .linkDirectionalArrowLength((link) => (link.kind === "replaced" ? 4 : 0))
    .onNodeClick((node) => location.assign(url.replace("KEY", node.key)))
    .d3Force("gather", gather)
    .maxZoom(6)
    .warmupTicks(150)
    .cooldownTicks(0)
    .graphData({ nodes, links });
  graph.onEngineStop(() => graph.onEngineStop(() => {}).zoomToFit(0, 90));
  addEventListener("resize", () => graph.width(box.clientWidth));
  // A canvas keeps the colours that it was drawn in. Setting a painter has it drawn again.
  const redraw = () => graph.nodeCanvasObject(draw);
  new MutationObserver(redraw).observe(document.documentElement, { attributeFilter: ["data-theme"] });
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
}
