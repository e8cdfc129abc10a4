// What forms do in the browser: they show their first error, tick secrets, and filter long lists of ticks.
(() => {
  // The tick follows the name and value until someone sets it by hand.
  document.addEventListener("input", ({ target }) => {
    const row = target.closest?.("[data-plain-value] > .th-entry");
    if (!row) return;
    const [name, value] = row.querySelectorAll(".th-input");
    const tick = row.querySelector("[name$=':secret']");
    if (target === tick) row.querySelector("[name$=':chosen']").value = row.dataset.byHand = "1";
    if (row.dataset.byHand || value.defaultValue.includes("${")) return;
    const { plainValue, secretName } = row.parentElement.dataset;
    if (!value.value && !value.defaultValue) return;
    tick.checked = new RegExp(secretName, "i").test(name.value) || !new RegExp(plainValue).test(value.value);
  });

  const ticks = (control) => [...control.closest(".th-field").querySelectorAll(".th-ticks label")];
  document.addEventListener("input", ({ target }) => {
    if (!target.matches?.("[data-find-ticks]")) return;
    const words = target.value.toLowerCase().split(/\s+/);
    for (const each of ticks(target)) each.hidden = !words.every((word) => each.textContent.toLowerCase().includes(word));
  });
  document.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && event.target.matches?.("[data-find-ticks]")) event.preventDefault();
  });
  document.addEventListener("click", ({ target }) => {
    if (target.matches?.("[data-press]")) target.form.querySelector(`button[name=${target.dataset.press}]`).click();
    if (!target.matches?.("[data-tick-all]")) return;
    for (const each of ticks(target)) if (!each.hidden) each.control.checked = target.dataset.tickAll === "on";
  });

  function showFirstError() {
    const error = document.querySelector("form .th-error, form .th-note.danger");
    if (!error) return;
    for (let fold = error.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
    error.parentElement.querySelector(":scope > [aria-invalid]")?.focus({ preventScroll: true });
    error.scrollIntoView({ block: "center" });
  }
  document.addEventListener("DOMContentLoaded", showFirstError);
  document.addEventListener("toolhub:answered", () => {
    const finder = document.querySelector("[data-listed] input");
    if (document.activeElement === document.body) finder?.focus({ preventScroll: true });
    if (document.activeElement === finder) finder.scrollIntoView({ block: "center" });
    showFirstError();
  });
})();
