"use strict";

const box = document.getElementById("graph");
const { nodes, links, url } = JSON.parse(document.getElementById("graph-data").textContent);
const projects = [...new Set(nodes.map((node) => node.project))].sort();
const theme = getComputedStyle(document.documentElement);
const colour = (name) => theme.getPropertyValue(`--${name}`);
const radius = (node) => 2 + node.importance * 0.7;
const shortened = (text) => (text.length > 28 ? `${text.slice(0, 27)}…` : text);
const weight = (node) => node.importance + (node.status === "active" ? 5 : 0);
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
}

// Every title that has room is written; zooming in makes room for more.
function nameNodes(canvas, zoom) {
  const height = 14 / zoom;
  const taken = [];
  canvas.font = `${12 / zoom}px ${colour("font-family-primary")}`;
  canvas.textAlign = "center";
  canvas.fillStyle = colour("body-fg");
  for (const node of byWeight) {
    const title = shortened(node.title);
    const label = { x: node.x, y: node.y + radius(node) + height, half: canvas.measureText(title).width / 2 };
    const overlaps = (other) => Math.abs(other.y - label.y) < height && Math.abs(other.x - label.x) < other.half + label.half;
    if (taken.some(overlaps)) continue;
    taken.push(label);
    canvas.fillText(title, label.x, label.y);
  }
}

function nameProjects(canvas, zoom) {
  canvas.font = `600 ${14 / zoom}px ${colour("font-family-primary")}`;
  canvas.textAlign = "center";
  canvas.fillStyle = colour("body-fg");
  for (const project of projects) {
    const own = nodes.filter((node) => node.project === project);
    const middle = own.reduce((sum, node) => sum + node.x, 0) / own.length;
    canvas.fillText(shortened(project), middle, Math.min(...own.map((node) => node.y)) - 8 - 8 / zoom);
  }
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
    .onRenderFramePost((canvas, zoom) => {
      nameNodes(canvas, zoom);
      nameProjects(canvas, zoom);
    })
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
  graph.onEngineStop(() => graph.onEngineStop(() => {}).zoomToFit(0, 70));
  addEventListener("resize", () => graph.width(box.clientWidth));
}
