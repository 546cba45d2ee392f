// Templates. A value in one becomes a text node, an attribute or a property, and never markup.
export { html, nothing, render, svg } from "./vendor/lit-html/lit-html.js";
export { guard } from "./vendor/lit-html/directives/guard.js";
export { keyed } from "./vendor/lit-html/directives/keyed.js";
export { live } from "./vendor/lit-html/directives/live.js";
