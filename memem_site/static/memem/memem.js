"use strict";

// A button or link with data-key also answers to those keys. No data-key is the beginning of another.
let typed = "";
document.addEventListener("keydown", (event) => {
  const typing = event.target.closest("input, textarea, select");
  if (typing || event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.key.length > 1) return;
  typed += event.key.toLowerCase();
  if (!document.querySelector(`[data-key^="${CSS.escape(typed)}"]`)) typed = event.key.toLowerCase();
  document.querySelector(`[data-key="${CSS.escape(typed)}"]`)?.click();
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

document.addEventListener("change", (event) => event.target.closest("[data-submit-on-change] select")?.form.submit());

// After Back, a browser would put what was typed last over the result of what was asked before.
const queries = [...document.forms].filter((form) => form.method === "get");
for (const form of queries) form.autocomplete = "off";
addEventListener("pageshow", (event) => event.persisted && queries.forEach((form) => form.reset()));

// Leaving an editor in any way but through its own buttons would lose what was typed.
let unsaved = document.querySelector("[data-unsaved]");
document.addEventListener("input", (event) => (unsaved ??= event.target.closest("#editor")));
document.addEventListener("submit", (event) => event.target === unsaved && (unsaved = null));
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
