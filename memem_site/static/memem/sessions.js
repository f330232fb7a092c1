"use strict";

// While the page has a data-refresh element, its data-live parts and its table follow the miner.

// Changes only the nodes that differ, so that focus and selected text stay where they are.
// A button with another value is another button, and must not inherit the focus.
function patch(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (!shown.tagName || shown.tagName !== fresh.tagName || shown.value !== fresh.value) {
    shown.replaceWith(fresh);
    return;
  }
  for (const name of shown.getAttributeNames()) if (!fresh.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of fresh.attributes) shown.setAttribute(name, value);
  const before = [...shown.childNodes];
  const after = [...fresh.childNodes];
  after.forEach((child, place) => (before[place] ? patch(before[place], child) : shown.append(child)));
  before.slice(after.length).forEach((child) => child.remove());
}

const rowsOf = (page) =>
  new Map([...page.querySelectorAll("#result_list .action-select")].map((box) => [box.value, box.closest("tr")]));

let hasOtherRows = false;

async function refresh() {
  const response = await fetch(location.href).catch(() => null);
  if (!response?.ok || response.redirected) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of document.querySelectorAll("[data-live]")) patch(part, page.getElementById(part.id));
  const shown = rowsOf(document);
  const fresh = rowsOf(page);
  for (const [id, row] of shown) {
    for (const cell of fresh.get(id)?.querySelectorAll("[class^=field-]") ?? []) {
      patch(row.querySelector(`.${cell.classList[0]}`), cell);
    }
  }
  hasOtherRows = fresh.size !== shown.size || [...fresh.keys()].some((id) => !shown.has(id));
}

async function follow() {
  if (!document.hidden && document.querySelector("[data-refresh]")) await refresh();
  const isInUse = document.querySelector(".action-select:checked, :focus");
  if (hasOtherRows && !isInUse) location.reload();
  else setTimeout(follow, 2000);
}

setTimeout(follow, 2000);
