// Keeps the page of an unfinished job up to date.
document.addEventListener("DOMContentLoaded", () => {
  const shown = document.querySelector("[data-job-state]");
  if (!shown) return;

  async function poll() {
    const reply = document.hidden ? null : await fetch(location.href).catch(() => null);
    if (reply && reply.status < 500) {
      const fresh = new DOMParser().parseFromString(await reply.text(), "text/html").querySelector("[data-job-state]");
      // A new state brings other facts and buttons. Progress alone must not take the keyboard's focus away.
      if (fresh?.dataset.jobState !== shown.dataset.jobState) return location.reload();
      if (shown.textContent !== fresh.textContent) shown.textContent = fresh.textContent;
    }
    setTimeout(poll, 2000);
  }
  setTimeout(poll, 500);
});
