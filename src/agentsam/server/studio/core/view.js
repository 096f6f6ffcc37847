// The view library. `html` makes text nodes of whatever is interpolated, so no data becomes markup.
import { h } from "../vendor/preact/preact.mjs";
import htm from "../vendor/htm/htm.mjs";

export { createContext, render } from "../vendor/preact/preact.mjs";
export * from "../vendor/preact/hooks.mjs";
export const html = htm.bind(h);
