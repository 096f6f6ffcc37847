// Addresses are fragments, so the server has one page to serve.
import { path } from "./api.js";

export const runLink = (id, tab = "") => path`#/runs/${id}` + (tab && `/${tab}`);
export const go = (link) => location.assign(link);

export function parseRoute(hash) {
  const [place, search] = hash.replace(/^#\/?/, "").split("?");
  const options = Object.fromEntries(new URLSearchParams(search));
  try {
    const [page, id, tab = ""] = place.split("/").map(decodeURIComponent);
    return { place, page, id, tab, options };
  } catch {
    return { place, page: place, options };
  }
}
