// Starts a test run from the form of its inputs, and draws it on the graph as it goes on.
"use strict";
{
  const POLL_MS = 1000;
  const UNREACHABLE = "The server can't be reached, or you are logged out.";

  const { form, post, draw } = ezEditor;
  const opener = document.getElementById("open-test");
  const panel = document.getElementById("test");
  const note = document.getElementById("test-note");

  // It is kept after a run starts, so that the next one begins with the same values.
  let lastForm = null;
  let busy = false;

  const shownRun = () => document.getElementById("test-run");

  async function partOf(answer) {
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    return page.querySelector("#test-form, #test-run");
  }

  function show(part) {
    if (part?.id === "test-form" && part.elements.announced) lastForm = part;
    panel.replaceChildren(...(part ? [part] : []));
    note.textContent = "";
    draw();
    // So that a reload, or Back from the Job's page, shows the run again.
    const address = new URL(location);
    address.searchParams.delete("run");
    if (part?.dataset.job) address.searchParams.set("run", part.dataset.job);
    if (!("refused" in form.dataset)) history.replaceState(null, "", address);
    if (part?.dataset.job) follow(part.dataset.job);
  }

  async function send(fields) {
    if (busy) return;
    busy = true;
    fields.set("slug", form.dataset.slug);
    const part = await post(panel.dataset.start, fields).then(partOf).catch(() => null);
    busy = false;
    if (!part) return (note.textContent = `Nothing is known to have started. ${UNREACHABLE}`);
    show(part);
    const newRow = fields.has("add") ? document.getElementById(`last-${fields.get("add")}`) : null;
    const field = newRow?.querySelector("input, select, textarea") ?? part.querySelector("[aria-invalid=true]");
    (field ?? part).focus();
  }

  const fetchRun = (job) => fetch(panel.dataset.runs.replace(/[0-]{36}/, encodeURIComponent(job)));

  // A finished run is still asked about now and then, as it may be retried from its own page.
  async function follow(job) {
    const run = shownRun();
    while (run.isConnected) {
      const pause = "unfinished" in run.dataset ? POLL_MS : 10 * POLL_MS;
      await new Promise((resolve) => setTimeout(resolve, pause));
      if (document.hidden || !run.isConnected) continue;
      const answer = await fetchRun(job).catch(() => null);
      const fresh = answer && (await partOf(answer).catch(() => null));
      if (!run.isConnected) return;
      if (answer?.status === 404) return show(null);
      note.textContent = fresh ? "" : `This may be out of date. ${UNREACHABLE}`;
      if (fresh) Idiomorph.morph(run, fresh);
      draw();
    }
  }

  opener.addEventListener("click", (event) => {
    event.preventDefault();
    const fields = new FormData(lastForm ?? undefined);
    for (const name of ["announced", "declared", "ezflow-form-token"]) fields.delete(name);
    send(fields);
  });
  panel.addEventListener("submit", (event) => {
    event.preventDefault();
    send(new FormData(event.target, event.submitter));
  });
  panel.addEventListener("click", ({ target }) => {
    if (!target.closest("[data-closes]")) return;
    show(null);
    opener.focus();
  });

  const job = new URL(location).searchParams.get("run");
  if (job) fetchRun(job).then(partOf).then(show, () => {});
}
