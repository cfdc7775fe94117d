// Tells the server the browser's time zone, and loads the page again if it was made for another.
"use strict";
{
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const cookie = `ezflow_zone=${zone}`;
  const isStored = () => document.cookie.split("; ").includes(cookie);
  if (!isStored()) {
    document.cookie = `${cookie}; path=/; max-age=31536000; samesite=lax`;
    if (isStored() && zone !== document.currentScript.dataset.zone) location.reload();
  }
}
