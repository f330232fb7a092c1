"use strict";

// A button or link with data-key also answers to that key.
document.addEventListener("keydown", (event) => {
  const typing = event.target.closest("input, textarea, select");
  if (typing || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  document.querySelector(`[data-key="${CSS.escape(event.key.toLowerCase())}"]`)?.click();
});

// Forgetting is the one action that cannot be undone.
document.addEventListener("submit", (event) => {
  const action = new FormData(event.target, event.submitter).get("action");
  if (action === "forget" && !confirm("Erase this dialogue for good?")) event.preventDefault();
});

// The second click of a double click would repeat an action, and hide the first one's message.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button")?.form?.method === "post") event.preventDefault();
});

document.addEventListener("change", (event) => event.target.closest("[data-submit-on-change]")?.submit());

// The miner's panel follows its progress.
setInterval(async () => {
  const panel = document.querySelector("[data-refresh]");
  if (!panel || document.hidden) return;
  const response = await fetch(panel.dataset.refresh).catch(() => null);
  if (response?.ok && !response.redirected) panel.outerHTML = await response.text();
}, 2000);
