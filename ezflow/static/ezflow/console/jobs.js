// A box with data-ticks ticks all the boxes of that name in its form.
"use strict";
document.querySelector("[data-ticks]")?.addEventListener("change", ({ target }) => {
  for (const box of target.form.querySelectorAll(`[name=${target.dataset.ticks}]`)) box.checked = target.checked;
});
