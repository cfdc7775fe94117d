// Turns the definition's textarea into an editor. The server checks the text as it is typed, and
// the browser keeps it as a draft until it is saved.
"use strict";
{
  const PAUSE_MS = 350;
  const RETRY_MS = 5000;

  const form = document.getElementById("editor");
  const { source, base } = form.elements;
  const state = document.getElementById("state");
  const restored = document.getElementById("restored");
  const offered = document.getElementById("offered");
  const heading = form.querySelector("header h2");
  const servedHeading = [...heading.childNodes];
  const refused = "refused" in form.dataset;
  const served = { text: source.value, base: base.value };
  const draftKey = (slug) => `ezflow-draft ${form.dataset.drafts}${slug}`;
  // A version that was asked for by its number has a draft of its own.
  const { slug, version } = form.dataset;
  const ownKey = draftKey(version ? `${slug} ${version}` : slug);

  const editor = CodeMirror.fromTextArea(source, {
    mode: "yaml",
    theme: "console",
    lineNumbers: true,
    lineWrapping: true,
    readOnly: source.readOnly,
    screenReaderLabel: "Definition",
    // Tab moves on, as in any other field.
    extraKeys: { Tab: false, "Shift-Tab": false },
  });
  // On a phone the input is a div.
  Object.assign(editor.getInputField(), { role: "textbox", ariaMultiLine: true });
  // The scrolling text takes the focus too. It follows the input, so Tab starts from it to leave.
  const scroller = editor.getScrollerElement();
  Object.assign(scroller, { tabIndex: 0, role: "group", ariaLabel: "The definition's text" });
  editor.getWrapperElement().addEventListener("keydown", ({ key, shiftKey, defaultPrevented }) => {
    if (key === "Tab" && !shiftKey && !defaultPrevented) scroller.focus({ preventScroll: true });
  });
  if (!source.readOnly) {
    editor.addKeyMap({
      Enter: startLine,
      "Ctrl-S": () => form.requestSubmit(),
      "Cmd-S": () => form.requestSubmit(),
    });
  }

  const graph = document.getElementById("graph");
  // A mark for each node's lines, which moves with the text until the next check.
  let nodeMarks = new Map();
  let chosenMark;
  let awaitedNode = null;
  let marks = [];
  let timer;
  let checking = false;
  let submitted = false;

  const isUnsaved = () => refused || editor.getValue() !== served.text;
  const placeOf = ({ dataset }) => ({ line: dataset.line - 1, ch: dataset.column - 1 });

  // The YAML mode would align the new line with a list's dash, and not with the item's keys.
  function startLine() {
    const from = editor.getCursor("from");
    const before = editor.getRange({ line: from.line, ch: 0 }, from);
    const [indent] = before.match(/^ *(?:- +(?=[\w-]+:(?: |$)))?/);
    const opensBlock = /(?::|: +[|>][+-]?) *$/.test(before);
    editor.replaceSelection(`\n${" ".repeat(indent.length + (opensBlock ? 2 : 0))}`, "end", "+input");
  }

  function markRemarks() {
    for (const mark of marks) mark.clear();
    marks = [...form.querySelectorAll(".diagnostic[data-line]")].flatMap((diagnostic) => {
      const tone = `is-${diagnostic.dataset.level}`;
      const from = editor.clipPos(placeOf(diagnostic));
      const [word] = editor.getLine(from.line).slice(from.ch).match(/^[^:,]*/);
      const to = { line: from.line, ch: from.ch + word.length };
      const note = document.createElement("div");
      Object.assign(note, { className: `at-line ${tone}`, textContent: diagnostic.dataset.message });
      return [
        editor.markText(from, to, { className: `underlined ${tone}` }),
        editor.addLineWidget(from.line, note),
      ];
    });
  }

  function markNodes() {
    for (const mark of nodeMarks.values()) mark.clear();
    const lines = Object.entries(JSON.parse(document.getElementById("verdict").dataset.lines));
    const mark = ([first, last]) => editor.markText({ line: first - 1, ch: 0 }, { line: last - 1 });
    nodeMarks = new Map(lines.map(([id, range]) => [id, mark(range)]));
  }

  // It puts the cursor there and selects nothing, so that a stray key replaces no node.
  function goToLines(first, last) {
    const [from, to] = [{ line: first, ch: 0 }, { line: last, ch: editor.getLine(last).length }];
    editor.setCursor({ line: first, ch: editor.getLine(first).length });
    editor.focus();
    editor.scrollIntoView({ from, to }, 60);
    editor.scrollIntoView(from, 60);
    editor.getWrapperElement().scrollIntoView({ block: "nearest" });
    chosenMark = editor.markText(from, to, { className: "chosen" });
  }

  // Replacing the whole text drops the marks. Then the choice waits for the next check.
  function goToNode(id) {
    const place = nodeMarks.get(id)?.find();
    awaitedNode = place ? null : id;
    if (place) goToLines(place.from.line, place.to.line);
  }

  // The graph shows the test run for as long as that is of the text, and otherwise the text.
  function draw() {
    const verdict = document.getElementById("verdict").dataset;
    const run = document.getElementById("test-run")?.dataset;
    const isOutdated = Boolean(run?.digest && verdict.digest && run.digest !== verdict.digest);
    document.getElementById("test-outdated").hidden = !isOutdated;
    const drawing = run && !isOutdated ? run.graph : verdict.graph;
    if (drawing) graph.dataset.graph = drawing;
  }

  const parse = async (answer) => new DOMParser().parseFromString(await answer.text(), "text/html");

  // A new login, as in another tab, comes with a new CSRF token, which Save needs too.
  async function renewToken() {
    const page = await parse(await fetch(form.action));
    const fresh = page.querySelector("#editor [name=csrfmiddlewaretoken]");
    if (fresh) form.elements.csrfmiddlewaretoken.value = fresh.value;
    return Boolean(fresh);
  }

  // Posts the text with `fields`, and without the editor's own token, which is good for one POST.
  async function post(url, fields = {}) {
    const body = new FormData();
    for (const pair of fields instanceof FormData ? fields : Object.entries(fields)) body.append(...pair);
    body.set("source", editor.getValue());
    const send = () => {
      body.set("csrfmiddlewaretoken", form.elements.csrfmiddlewaretoken.value);
      return fetch(url, { method: "POST", body });
    };
    const answer = await send();
    return answer.status === 403 && (await renewToken()) ? send() : answer;
  }

  async function fetchVerdict() {
    return (await parse(await post(form.dataset.check))).getElementById("verdict");
  }

  // One check at a time, so that a slow one is neither piled upon nor shown late.
  async function check() {
    if (checking) return;
    checking = true;
    const generation = editor.changeGeneration();
    const verdict = await fetchVerdict().catch(() => null);
    checking = false;
    if (!editor.isClean(generation)) return checkIn(PAUSE_MS);
    if (!verdict) {
      state.textContent = "Can't check: offline, or logged out";
      return checkIn(RETRY_MS);
    }
    showState();
    document.getElementById("verdict").replaceWith(verdict);
    draw();
    editor.operation(markRemarks);
    editor.operation(markNodes);
    if (awaitedNode) goToNode(awaitedNode);
  }

  function checkIn(delay) {
    clearTimeout(timer);
    timer = setTimeout(check, delay);
  }

  function showState() {
    state.textContent = isUnsaved() ? "Unsaved changes" : "";
  }

  // Storage may be full or forbidden. Then leaving the page asks first.
  function withStorage(use) {
    try {
      return use(localStorage);
    } catch {
      return null;
    }
  }

  const readDraft = (key) => withStorage((storage) => JSON.parse(storage.getItem(key)));

  function keepDraft() {
    const draft = JSON.stringify({ text: editor.getValue(), base: base.value });
    withStorage((storage) => (isUnsaved() ? storage.setItem(ownKey, draft) : storage.removeItem(ownKey)));
    showState();
  }

  function load({ text, base: number }) {
    base.value = number;
    editor.setValue(text);
    // Undo would bring back a text without the version that it began from.
    editor.clearHistory();
  }

  function resume() {
    if (refused) return keepDraft();
    // A draft that the server now serves has been saved, perhaps as a new workflow.
    for (const key of withStorage(Object.keys) ?? []) {
      const isSaved = key.startsWith(draftKey("")) && readDraft(key)?.text === served.text;
      if (isSaved && !version) localStorage.removeItem(key);
    }
    const draft = readDraft(ownKey);
    if (!draft) return;
    if (!version) return restore(draft);
    offered.hidden = false;
    offered.querySelector("button").addEventListener("click", () => restore(draft));
  }

  function restore(draft) {
    offered.hidden = true;
    restored.hidden = false;
    heading.replaceChildren("Your unsaved text");
    load(draft);
  }

  form.addEventListener("click", ({ target }) => {
    const diagnostic = target.closest(".diagnostic[data-line]");
    if (!diagnostic) return;
    editor.setCursor(placeOf(diagnostic));
    editor.scrollIntoView(null, 80);
    editor.focus();
  });
  graph.addEventListener("click", (event) => {
    const node = event.target.closest("[data-node]");
    if (!node) return;
    event.preventDefault();
    goToNode(node.dataset.node);
  });
  editor.on("beforeSelectionChange", () => {
    chosenMark?.clear();
    awaitedNode = null;
  });
  editor.operation(markRemarks);
  editor.operation(markNodes);
  // For the scripts that add completion and test runs.
  window.ezEditor = { editor, form, post, draw, goToLines };

  if (!source.readOnly) {
    editor.on("changes", () => {
      submitted = false;
      keepDraft();
      checkIn(PAUSE_MS);
    });
    restored.querySelector("button").addEventListener("click", () => {
      restored.hidden = true;
      heading.replaceChildren(...servedHeading);
      load(served);
    });
    form.addEventListener("submit", () => (submitted = true));
    addEventListener("beforeunload", (event) => {
      const kept = readDraft(ownKey)?.text === editor.getValue();
      if (isUnsaved() && !kept && !submitted) event.preventDefault();
    });
    resume();
  }
}
