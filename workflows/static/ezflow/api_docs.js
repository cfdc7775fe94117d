const domNode = document.getElementById("reference");
const documentUrl = new URL(domNode.dataset.document, location.href);
const spec = await (await fetch(documentUrl)).json();

// "Try it out" calls the host that served this page, which need not be the public address.
spec.servers = [{ url: new URL(".", documentUrl).href.replace(/\/$/, "") }];
SwaggerUIBundle({ domNode, spec, validatorUrl: null, defaultModelsExpandDepth: 0 });

// Swagger UI leaves these controls without a name, and its code blocks out of a keyboard's reach.
const NAMES = {
  "#servers": "Server",
  ".examples-select-element": "Sample",
  ".body-param__text": "Request body",
  "input[type=file]": "File",
  ".parameters select:not(.examples-select-element)": "Value",
};
new MutationObserver(() => {
  for (const [selector, name] of Object.entries(NAMES)) {
    for (const control of domNode.querySelectorAll(selector)) control.ariaLabel ||= name;
  }
  for (const block of domNode.querySelectorAll("pre.microlight")) block.tabIndex = 0;
}).observe(domNode, { childList: true, subtree: true });
