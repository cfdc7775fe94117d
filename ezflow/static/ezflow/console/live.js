// Refreshes #live while it has data-unfinished. Morphing keeps scroll, focus and selected text.
"use strict";
{
  const SOONEST = 2000;
  const callbacks = {
    beforeAttributeUpdated: (name) => name !== "open",
    beforeNodeMorphed(old, fresh) {
      if (old.localName === "ez-graph") old.dataset.graph = fresh.dataset.graph;
      return old.localName !== "ez-graph" && old.localName !== "input";
    },
  };

  // False once there is nothing more to show: the Job is erased, or the login has lapsed.
  async function refresh(live) {
    const response = await fetch(location.href);
    if (response.status >= 500) return true;
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const fresh = page.getElementById("live");
    if (fresh) Idiomorph.morph(live, fresh, { callbacks });
    return Boolean(fresh);
  }

  async function keepFresh() {
    const live = document.getElementById("live");
    let pause = SOONEST;
    while (live.hasAttribute("data-unfinished")) {
      await new Promise((resolve) => setTimeout(resolve, pause));
      if (document.hidden) continue;
      const began = performance.now();
      // A server that is restarting is asked again.
      if (!(await refresh(live).catch(() => true))) live.removeAttribute("data-unfinished");
      // A slow server is asked less often.
      pause = Math.max(SOONEST, 4 * (performance.now() - began));
    }
  }

  keepFresh();
}
