// Server-sent events over fetch, since EventSource cannot send a token.
import { request } from "./api.js";

const SILENCE_MS = 45_000; // the server pings every 15 seconds
const LONGEST_PAUSE_MS = 5000;

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/**
 * Follow a stream until the returned function is called, resuming after the last whole event.
 * A server also closes its streams when it stops, so only `isOver` can say that nothing follows.
 */
export function follow(route, { onEvents, onState = () => {}, isOver = () => false }) {
  const stopped = new AbortController();
  const { signal } = stopped;
  let connection;
  let lastId;

  async function listen() {
    connection = new AbortController();
    const watch = () => setTimeout(() => connection.abort(), SILENCE_MS);
    let watchdog = watch();
    let heard = 0;
    try {
      const headers = lastId === undefined ? {} : { "Last-Event-ID": lastId };
      const response = await request(route, { headers, signal: connection.signal });
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      onState("live");
      for (let rest = "", chunk; !(chunk = await reader.read()).done && !signal.aborted; ) {
        clearTimeout(watchdog);
        watchdog = watch();
        const texts = (rest + chunk.value).split("\n\n");
        rest = texts.pop();
        const frames = texts.map(fieldsOf).filter((frame) => frame.data);
        if (!frames.length) continue;
        lastId = frames.at(-1).id;
        heard += frames.length;
        onEvents(frames.map((frame) => JSON.parse(frame.data)));
      }
      return heard;
    } finally {
      clearTimeout(watchdog);
    }
  }

  async function keepListening() {
    for (let failures = 0; await untilVisible(), !signal.aborted; ) {
      try {
        const heard = await listen();
        if (isOver() && !heard) return;
        failures = 0;
      } catch (error) {
        if (error.status >= 400 && error.status < 500) return;
        if (signal.aborted || document.hidden) continue;
        failures += 1;
        onState("lost");
      }
      await pause(Math.min(200 * 2 ** failures, LONGEST_PAUSE_MS));
    }
  }

  // A browser allows six connections to a host, so tabs in the background give theirs up.
  const yieldConnection = () => document.hidden && connection?.abort();
  document.addEventListener("visibilitychange", yieldConnection, { signal });
  keepListening();
  return () => {
    stopped.abort();
    connection?.abort();
  };
}

async function untilVisible() {
  while (document.hidden) {
    await new Promise((seen) => document.addEventListener("visibilitychange", seen, { once: true }));
  }
}

function fieldsOf(text) {
  const fields = {};
  for (const line of text.split("\n")) {
    const colon = line.indexOf(": ");
    if (colon > 0) fields[line.slice(0, colon)] = line.slice(colon + 2);
  }
  return fields;
}
