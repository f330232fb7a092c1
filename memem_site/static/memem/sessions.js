// The sessions table follows the miner's panel. Only cells are replaced, so ticked boxes stay ticked.

const rowsOf = (page) =>
  new Map([...page.querySelectorAll("#result_list .action-select")].map((box) => [box.value, box.closest("tr")]));

async function refreshTable() {
  const response = await fetch(location.href).catch(() => null);
  if (!response?.ok || response.redirected) return;
  const fresh = rowsOf(new DOMParser().parseFromString(await response.text(), "text/html"));
  const shown = rowsOf(document);
  for (const [id, row] of shown) {
    for (const cell of fresh.get(id)?.querySelectorAll("[class^=field-]") ?? []) {
      const old = row.querySelector(`.${cell.classList[0]}`);
      if (old.innerHTML !== cell.innerHTML) old.innerHTML = cell.innerHTML;
    }
  }
  const hasOtherRows = fresh.size !== shown.size || [...fresh.keys()].some((id) => !shown.has(id));
  const isInUse = document.querySelector(".action-select:checked, input:focus, select:focus");
  if (hasOtherRows && !isInUse) location.reload();
}

// Once more after the work has ended, for its last change.
let wasWorking = Boolean(document.querySelector("[data-refresh]"));
setInterval(() => {
  if (document.hidden) return;
  const isWorking = Boolean(document.querySelector("[data-refresh]"));
  if (wasWorking || isWorking) refreshTable();
  wasWorking = isWorking;
}, 2000);
