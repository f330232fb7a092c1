"use strict";

// The report reads every session's counts, so the dashboard shows the rest first and fetches it afterwards.

async function showReport() {
  const place = document.querySelector("[data-report]");
  const response = await fetch(place.dataset.report).catch(() => null);
  if (!response?.ok || response.redirected) return; // the link below it leads to the cause
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  place.replaceWith(page.getElementById("report"));
}

showReport();
