// The public HTTP API. Paths are relative, so Studio also works under a proxy's prefix.
import { setToken, token } from "./session.js";

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  get mayPass() {
    return this.status === 0 || this.status > 500;
  }
}

/** A tag for templates, which escapes each value. */
export const path = (texts, ...values) => String.raw(texts, ...values.map(encodeURIComponent));

export function query(values) {
  const pairs = Object.entries(values).flatMap(([name, value]) =>
    [value].flat().flatMap((each) => (each ? [[name, each]] : [])),
  );
  return pairs.length ? `?${new URLSearchParams(pairs)}` : "";
}

export async function request(route, { headers, as = token(), ...options } = {}) {
  let response;
  try {
    response = await fetch(`v1/${route}`, {
      ...options,
      cache: "no-store",
      headers: { ...headers, Authorization: `Bearer ${as}` },
    });
  } catch {
    throw new ApiError(0, "The server cannot be reached.");
  }
  if (response.ok) return response;
  if (response.status === 401 && as === token()) setToken("", new Error("You were signed out: the token was revoked, or is from an earlier start of Studio."));
  const said = await response.json().catch(() => null);
  throw new ApiError(response.status, said?.error?.message ?? `The server said ${response.status}.`);
}

export const get = async (route) => (await request(route)).json();

export async function post(route, body = {}, headers = {}) {
  const options = { method: "POST", headers: { ...headers, "Content-Type": "application/json" } };
  return (await request(route, { ...options, body: JSON.stringify(body) })).json();
}

export const artifactRoute = ({ runId, name }) => path`runs/${runId}/artifacts/${name}`;

/** Under a type that no browser renders, since a blob's address is in Studio's origin. */
export function save(name, content) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  link.download = name.split("/").pop();
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

export const download = async (route, name) => save(name, await (await request(route)).blob());
