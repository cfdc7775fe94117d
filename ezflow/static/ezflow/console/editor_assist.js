// Completion, help and the palette. The server decides what to offer and to insert; this only
// shows its answers, and narrows the list to what has been typed since.
"use strict";
{
  const PAUSE_MS = 120;
  const { editor, form, post, goToLines } = ezEditor;
  const help = document.getElementById("help");
  const palette = document.getElementById("palette");
  const servedHelp = [...help.childNodes];

  let timer;
  let asking = false;
  // "typed" or "asked" while a list is wanted at the cursor.
  let wanted = null;

  const cursorOffset = () => editor.indexFromPos(editor.getCursor());
  const element = (name, textContent, className = "") =>
    Object.assign(document.createElement(name), { textContent, className });

  async function postCursor(url, fields = {}) {
    const answer = await post(url, { cursor: cursorOffset(), ...fields });
    return answer.json();
  }

  function showHelp(about) {
    if (!about) return help.replaceChildren(...servedHelp);
    // Descriptions mark code with backticks.
    const parts = about.description.split("`").map((text, at) => (at % 2 ? element("code", text) : text));
    help.replaceChildren(element("b", about.name), " ", element("i", about.summary), " ", ...parts);
  }

  function showOffers({ start, end, offers }, showsAll) {
    const from = editor.posFromIndex(start);
    const replacedAfter = end - cursorOffset();
    const hint = () => {
      const typed = editor.getRange(from, editor.getCursor());
      const place = (offer) => offer.name.toLowerCase().indexOf(typed.toLowerCase());
      // Otherwise Enter after a finished word would choose from the list, and not start a line.
      const isFinished = !showsAll && offers.some((offer) => offer.text.trim() === typed);
      const matching = isFinished ? [] : offers.filter((offer) => place(offer) >= 0);
      const list = matching
        .sort((one, other) => Math.sign(place(one)) - Math.sign(place(other)))
        .map((offer) => ({
          ...offer,
          render: (row) => row.append(element("span", offer.name), element("small", offer.summary)),
        }));
      if (!list.length) queueMicrotask(() => editor.closeHint());
      const found = { list, from, to: editor.posFromIndex(cursorOffset() + replacedAfter) };
      CodeMirror.on(found, "select", (offer, row) => {
        // The list is made anew at each letter.
        Object.assign(row.parentElement, { ariaLabel: "Completions", tabIndex: 0 });
        if (offer.description) showHelp(offer);
      });
      CodeMirror.on(found, "pick", (offer) => (wanted = offer.text.endsWith(": ") ? "typed" : null));
      return found;
    };
    editor.showHint({ hint, completeSingle: false, closeCharacters: /[^\w-]/ });
  }

  // One question at a time, and an answer about a text or a place that has changed is dropped.
  async function ask() {
    if (asking) return askSoon();
    if (document.querySelector(".CodeMirror-hints") && wanted !== "asked") return;
    asking = true;
    const [generation, offset] = [editor.changeGeneration(), cursorOffset()];
    const found = await postCursor(form.dataset.complete).catch(() => null);
    asking = false;
    if (!found || !editor.isClean(generation) || offset !== cursorOffset()) return;
    showHelp(found.help);
    if (wanted && editor.hasFocus()) showOffers(found, wanted === "asked");
    wanted = null;
  }

  function askSoon() {
    clearTimeout(timer);
    timer = setTimeout(ask, PAUSE_MS);
  }

  async function addNode(type) {
    const generation = editor.changeGeneration();
    const failure = { message: "Nothing was added: offline, or logged out." };
    const { edits, line, message } = await postCursor(form.dataset.snippet, { type }).catch(() => failure);
    // The edits fit only the text that was sent. This also drops a double click's second answer.
    if (!editor.isClean(generation)) return;
    document.getElementById("added").textContent = message;
    if (!edits) return;
    palette.open = false;
    editor.operation(() => {
      for (const { start, end, text } of edits) {
        editor.replaceRange(text, editor.posFromIndex(start), editor.posFromIndex(end), "snippet");
      }
    });
    goToLines(line - 1, line - 1);
  }

  editor.on("keyHandled", (_, key) => key !== "Ctrl-Space" && key !== "Enter" && key !== "Tab" && (wanted = null));
  editor.on("mousedown", () => (wanted = null));
  editor.on("change", (_, { origin, text }) => {
    const isTyping = ["+input", "*compose"].includes(origin) && text.length === 1;
    const before = editor.getRange({ ...editor.getCursor(), ch: 0 }, editor.getCursor());
    if (origin !== "complete") wanted = isTyping && /(?:[\w.]|[:|{] )$/.test(before) ? "typed" : null;
    if (origin !== "snippet") document.getElementById("added").textContent = "";
  });
  editor.on("cursorActivity", askSoon);
  // The list would stay where the cursor was, as when a phone is turned.
  new ResizeObserver(() => editor.closeHint()).observe(editor.getWrapperElement());
  editor.addKeyMap({
    "Ctrl-Space": () => {
      wanted = "asked";
      ask();
    },
  });
  palette.addEventListener("click", ({ target }) => {
    const button = target.closest("button[data-type]");
    if (button) addNode(button.dataset.type);
  });
  palette.hidden = help.hidden = false;
}
