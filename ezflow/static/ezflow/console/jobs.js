"use strict";
document.getElementById("whole-page")?.addEventListener("change", ({ target }) => {
  for (const box of target.form.querySelectorAll("[name=job]")) box.checked = target.checked;
});
