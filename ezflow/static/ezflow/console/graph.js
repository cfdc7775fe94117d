// <ez-graph data-graph="…"> draws what describe_graph gives, and redraws when the attribute changes.
// Names come from users, so they reach the page only as text nodes.
"use strict";
{
  const ICONS = new URL("icons.svg", document.currentScript.src).pathname;
  const NODE = { height: 46, minWidth: 116, letters: 22, textAt: 46 };
  const COUNT_HEIGHT = 15;
  const LOOP_PADDING = 16;
  const MARGIN = 20;
  const SMALLEST_FIT = 0.55;

  function svg(name, attributes = {}, ...children) {
    const element = document.createElementNS("http://www.w3.org/2000/svg", name);
    for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
    element.append(...children);
    return element;
  }

  const clip = (text, letters) => (text.length > letters ? `${text.slice(0, letters - 1)}…` : text);
  const total = (node) => Object.values(node.counts).reduce((sum, count) => sum + count, 0);
  const tally = (node) =>
    Object.entries(node.counts).map(([state, count]) => `${count.toLocaleString("en")} ${state}`);

  // A loop's body is laid out first, and then takes part in its own level as one large node.
  function layOut(level) {
    const graph = new dagre.graphlib.Graph({ multigraph: true });
    graph.setGraph({ nodesep: 24, ranksep: 44, edgesep: 16 });
    for (const node of level.nodes) graph.setNode(`:${node.id}`, measure(node));
    level.edges.forEach((edge, number) => {
      const text = clip(edge.label, NODE.letters);
      const size = text ? { width: text.length * 6.5 + 14, height: 18, labelpos: "c" } : {};
      graph.setEdge(`:${edge.source}`, `:${edge.target}`, { edge, text, ...size }, `${number}`);
    });
    dagre.layout(graph);
    return graph;
  }

  function measure(node) {
    const counts = total(node) > 1 ? tally(node) : [];
    const head = NODE.height + counts.length * COUNT_HEIGHT;
    const text = Math.max(
      clip(node.id, NODE.letters).length * 7.8,
      ...[node.type, ...counts].map((line) => line.length * 6.6),
    );
    const ownWidth = Math.max(NODE.minWidth, NODE.textAt + text + 12);
    if (!node.body) return { node, counts, head, width: ownWidth, height: head };
    const body = layOut(node.body);
    const { width, height } = body.graph();
    const outer = Math.max(ownWidth, width + 2 * LOOP_PADDING);
    return { node, counts, head, body, width: outer, height: head + height + LOOP_PADDING };
  }

  function drawLevel(graph, x, y) {
    const edges = graph.edges().map((key) => graph.edge(key));
    edges.sort((a, b) => (a.edge.state === "taken") - (b.edge.state === "taken"));
    const nodes = graph.nodes().map((key) => drawNode(graph.node(key)));
    return svg("g", { transform: `translate(${x} ${y})` }, ...edges.map(drawEdge), ...nodes);
  }

  function drawEdge({ edge, text, points, x, y, width, height }) {
    const end = points.at(-1);
    const before = points.at(-2);
    const angle = (Math.atan2(end.y - before.y, end.x - before.x) * 180) / Math.PI;
    const group = svg(
      "g",
      { class: `edge is-${edge.state}` },
      svg("path", { class: "line", d: curve(points) }),
      svg("path", {
        class: "arrow",
        d: "M0 0L-8 -4V4z",
        transform: `translate(${end.x} ${end.y}) rotate(${angle})`,
      }),
    );
    if (text) {
      const pill = svg("rect", { x: x - width / 2, y: y - height / 2, width, height, rx: 9 });
      group.append(svg("title", {}, edge.label), pill, svg("text", { x, y: y + 4 }, text));
    }
    return group;
  }

  function curve([first, ...rest]) {
    const bends = rest.slice(0, -1).map((point, at) => {
      const next = rest[at + 1];
      return `Q${point.x} ${point.y} ${(point.x + next.x) / 2} ${(point.y + next.y) / 2}`;
    });
    return `M${first.x} ${first.y}${bends.join("")}L${rest.at(-1).x} ${rest.at(-1).y}`;
  }

  function drawNode({ node, counts, head, body, x, y, width, height }) {
    const about = [node.id, node.description, ...tally(node)].filter(Boolean).join(" · ");
    const face = svg(
      node.href ? "a" : "g",
      node.href ? { href: node.href } : {},
      svg("title", {}, about),
      svg("rect", { class: "box", width, height, rx: 10 }),
      svg("rect", { class: "chip", x: 9, y: 9, width: 28, height: 28, rx: 7 }),
      svg("use", { href: `${ICONS}#${iconOf(node)}`, x: 14, y: 14, width: 18, height: 18 }),
      svg("text", { class: "name", x: NODE.textAt, y: 21 }, clip(node.id, NODE.letters)),
      svg("text", { class: "type", x: NODE.textAt, y: 35 }, node.type),
      ...counts.map((text, row) =>
        svg("text", { class: "count", x: NODE.textAt, y: 50 + row * COUNT_HEIGHT }, text),
      ),
    );
    face.setAttribute("class", `node is-${node.state}${body ? " loop" : ""}`);
    face.dataset.node = node.id;
    const group = svg("g", { transform: `translate(${x - width / 2} ${y - height / 2})` }, face);
    if (body) group.append(drawLevel(body, (width - body.graph().width) / 2, head));
    return group;
  }

  function iconOf(node) {
    if (node.body) return "loop";
    if (node.state !== "plain" && node.state !== "unreached") return node.state;
    return node.waits ? "waiting" : "node";
  }

  class EzGraph extends HTMLElement {
    static observedAttributes = ["data-graph"];
    #canvas = Object.assign(document.createElement("div"), { className: "canvas", tabIndex: 0 });
    // Null while the drawing fits itself to the width.
    #zoom = null;

    attributeChangedCallback(_, old, json) {
      if (!json || json === old) return;
      const first = !this.#canvas.isConnected;
      if (first) this.#furnish();
      const focused = this.contains(document.activeElement) && document.activeElement.dataset.node;
      this.#draw(JSON.parse(json));
      if (first) this.#centreOn(this.querySelector(".is-waiting:not(.loop), .is-failed:not(.loop)"));
      if (focused) this.querySelector(`[data-node="${CSS.escape(focused)}"]`)?.focus();
    }

    #furnish() {
      const tools = Object.assign(document.createElement("div"), { className: "zoom" });
      const width = () => this.#canvas.firstChild.viewBox.baseVal.width;
      const buttons = [
        ["−", "Zoom out", () => this.#scale() / 1.25],
        ["+", "Zoom in", () => this.#scale() * 1.25],
        ["Fit", "Fit the width", () => Math.min(1, this.#canvas.clientWidth / width())],
      ];
      for (const [textContent, ariaLabel, zoom] of buttons) {
        const button = document.createElement("button");
        Object.assign(button, { type: "button", textContent, ariaLabel });
        button.addEventListener("click", () => {
          this.#zoom = zoom();
          this.#resize();
        });
        tools.append(button);
      }
      this.append(this.#canvas, tools);
      new ResizeObserver(() => requestAnimationFrame(() => this.#resize())).observe(this);
    }

    #draw(level) {
      const graph = layOut(level);
      const { width, height } = graph.graph();
      const viewBox = `0 0 ${width + 2 * MARGIN} ${height + 2 * MARGIN}`;
      const attributes = { viewBox, role: "group", "aria-label": "The workflow" };
      const { scrollLeft, scrollTop } = this.#canvas;
      this.#canvas.replaceChildren(svg("svg", attributes, drawLevel(graph, MARGIN, MARGIN)));
      this.#resize();
      this.#canvas.scrollTo(scrollLeft, scrollTop);
    }

    #scale() {
      const fit = this.#canvas.clientWidth / this.#canvas.firstChild.viewBox.baseVal.width;
      return this.#zoom ?? Math.max(SMALLEST_FIT, Math.min(1, fit));
    }

    #resize() {
      const drawing = this.#canvas.firstChild;
      const { width, height } = drawing.viewBox.baseVal;
      drawing.setAttribute("width", Math.floor(width * this.#scale()));
      drawing.setAttribute("height", Math.floor(height * this.#scale()));
    }

    #centreOn(node) {
      const frame = this.#canvas.getBoundingClientRect();
      const box = (node ?? this.querySelector(".node")).getBoundingClientRect();
      this.#canvas.scrollBy(
        box.x + box.width / 2 - (frame.x + frame.width / 2),
        node ? box.y + box.height / 2 - (frame.y + frame.height / 2) : 0,
      );
    }
  }

  customElements.define("ez-graph", EzGraph);
}
