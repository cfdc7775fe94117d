"""Finds what would keep someone from using the page that a browser shows."""

from functools import cache

DESKTOP = {"width": 1280, "height": 720}
PHONE = {"width": 390, "height": 844}
# The rules whose result depends on the colours or the width.
_VISUAL_RULES = ["color-contrast", "link-in-text-block", "scrollable-region-focusable"]

_RUN_AXE = """async options => (await axe.run({
  resultTypes: ["violations"], iframes: false, preload: false, ...options,
})).violations
  .filter(rule => ["serious", "critical"].includes(rule.impact))
  .flatMap(rule => rule.nodes.map(node => `${rule.id}: ${node.html.slice(0, 200)}`))"""

_FIND_SQUEEZED = r"""() => {
  const found = [], root = document.documentElement, range = document.createRange();
  if (root.scrollWidth > root.clientWidth) found.push(`${root.scrollWidth} px wide`);
  for (const table of document.querySelectorAll(".scrolls")) {
    if (table.scrollWidth > table.clientWidth) found.push("A table scrolls sideways");
  }
  for (const box of document.querySelectorAll("[type=checkbox], [type=radio]")) {
    if (box.checkVisibility() && box.offsetWidth < 12) found.push(`Too narrow: ${box.outerHTML}`);
  }
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const text = texts.currentNode;
    if (text.parentElement.closest("pre, code, .unseen, .skip")) continue;
    // Only words that stand alone: an address or an id may break anywhere.
    for (const {0: word, index} of text.data.matchAll(/(?<!\S)\p{L}{2,12}(?!\S)/gu)) {
      range.setStart(text, index);
      range.setEnd(text, index + word.length);
      const lines = new Set([...range.getClientRects()].map(part => part.top));
      if (lines.size > 1) found.push(`"${word}" is broken over ${lines.size} lines`);
    }
  }
  return found;
}"""

_FIND_MOUSE_ONLY = """() => {
  const found = [], before = document.activeElement;
  const controls = "a[href], button, input, select, textarea, summary, [tabindex]";
  const isClickable = element => getComputedStyle(element).cursor === "pointer";
  for (const element of document.body.querySelectorAll("*")) {
    if (!element.checkVisibility({visibilityProperty: true}) || element.disabled) continue;
    const html = () => element.outerHTML.slice(0, 200);
    if (element.matches(controls) && element.getAttribute("tabindex") !== "-1") {
      element.focus({focusVisible: true, preventScroll: true});
      // An editor shows a caret of its own.
      const isMarked = getComputedStyle(element).outlineStyle !== "none";
      if (!isMarked && !element.closest(".CodeMirror")) found.push(`No focus ring: ${html()}`);
    } else if (isClickable(element) && !element.closest(`${controls}, label`)) {
      found.push(`Only a mouse can press: ${html()}`);
    }
  }
  document.activeElement.blur();
  before.focus({preventScroll: true});
  return found;
}"""


@cache
def _axe_script():
    from axe_playwright_python.sync_playwright import Axe  # Few runs need it.

    return Axe().axe_script


def find_misfits(page):
    """Return what makes the page scroll sideways at its present width, or breaks a word."""
    return page.evaluate(_FIND_SQUEEZED)


def find_barriers(page):
    """Run axe-core on the page in light on a desktop, then in dark on a phone.

    Return its serious findings, what a keyboard can't use, and whatever doesn't fit the phone.
    """
    size = page.viewport_size
    if not page.evaluate("'axe' in window"):
        page.evaluate(_axe_script())
    page.emulate_media(color_scheme="light")
    page.set_viewport_size(DESKTOP)
    found = page.evaluate(_RUN_AXE, {}) + page.evaluate(_FIND_MOUSE_ONLY)
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size(PHONE)
    on_phone = page.evaluate(_RUN_AXE, {"runOnly": _VISUAL_RULES}) + find_misfits(page)
    page.emulate_media(color_scheme="light")
    page.set_viewport_size(size)
    return found + [f"In dark on a phone, {each}" for each in on_phone]
