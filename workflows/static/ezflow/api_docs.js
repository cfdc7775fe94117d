const domNode = document.getElementById("reference");
const documentUrl = new URL(domNode.dataset.document, location.href);
const spec = await (await fetch(documentUrl)).json();

// "Try it out" calls the host that served this page, which need not be the public address.
spec.servers = [{ url: new URL(".", documentUrl).href.replace(/\/$/, "") }];
SwaggerUIBundle({ domNode, spec, validatorUrl: null });
