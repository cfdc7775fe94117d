// Refreshes #live while it has data-unfinished. Morphing keeps scroll, focus and selected text.
"use strict";
{
  const SOONEST = 2000;
  const PATIENCE = 15000;
  const callbacks = {
    beforeAttributeUpdated: (name) => name !== "open",
    beforeNodeMorphed(old, fresh) {
      if (old.localName === "ez-graph") old.dataset.graph = fresh.dataset.graph;
      return old.localName !== "ez-graph" && old.localName !== "input";
    },
  };
  const live = document.getElementById("live");
  const notice = Object.assign(document.createElement("p"), { id: "stale", className: "notice is-warning", role: "alert" });

  // Returns why the page could not be refreshed, or nothing if it was.
  async function refresh() {
    const response = await fetch(location.href, { redirect: "manual", signal: AbortSignal.timeout(PATIENCE) });
    if (response.type === "opaqueredirect") return "your login has lapsed. Reload the page to log in";
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const fresh = page.getElementById("live");
    if (!fresh) return `the server answers with ${response.status}. It is being asked again`;
    Idiomorph.morph(live, fresh, { callbacks });
  }

  function showAsStale(cause, since) {
    live.removeAttribute("data-unfinished"); // The next refresh brings it back.
    const text = `Not updating: ${cause}. This is how things stood at ${since.toLocaleTimeString("en-GB")}.`;
    if (notice.textContent !== text) notice.textContent = text;
    if (!notice.isConnected) live.before(notice);
  }

  async function keepFresh() {
    let pause = SOONEST;
    let shownAt = new Date();
    while (live.hasAttribute("data-unfinished") || notice.isConnected) {
      await new Promise((resolve) => setTimeout(resolve, pause));
      if (document.hidden) continue;
      const began = performance.now();
      const cause = await refresh().catch(() => "the server doesn't answer. It is being asked again");
      if (cause) {
        showAsStale(cause, shownAt);
      } else {
        notice.remove();
        shownAt = new Date();
      }
      // A slow server is asked less often.
      pause = Math.max(SOONEST, 4 * (performance.now() - began));
    }
  }

  keepFresh();
}
