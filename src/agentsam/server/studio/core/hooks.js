import { get } from "./api.js";
import { pause } from "./stream.js";
import { createContext, useContext, useEffect, useLayoutEffect, useMemo, useRef, useState } from "./view.js";

const RETRY_MS = 2000;

/** `{server, inbox, changes, announce, complain}`, where `changes` counts the times that any run moved. */
export const Studio = createContext(null);
export const useStudio = () => useContext(Studio);
export const useScope = (scope) => useStudio().server.caller.scopes.includes(scope);

/**
 * `{data, error, reload}` of `load()`. A new `key` starts afresh; a new `version` refreshes in
 * place. Loads never overlap, and rest for as long as they took, so a busy run cannot swamp the server.
 */
export function useLoad(key, load, version) {
  const [state, setState] = useState({});
  const loader = useMemo(() => {
    const self = { wanted: false, busy: false, stopped: key === null };
    self.ask = async () => {
      self.wanted = true;
      if (self.busy) return;
      self.busy = true;
      while (self.wanted && !self.stopped) {
        self.wanted = false;
        const began = performance.now();
        const outcome = await load().then(
          (data) => ({ data, error: null }),
          (error) => ({ error }),
        );
        if (self.stopped) break;
        setState((old) => ({ ...(old.loader === self && old), ...outcome, loader: self }));
        self.wanted ||= outcome.error?.mayPass;
        await pause(outcome.error?.mayPass ? RETRY_MS : performance.now() - began + 100);
      }
      self.busy = false;
    };
    return self;
  }, [key]);
  useEffect(() => () => (loader.stopped = true), [loader]);
  useEffect(() => void loader.ask(), [loader, version]);
  return { ...(state.loader === loader && state), reload: loader.ask };
}

/** A route of null loads nothing. */
export const useGet = (route, version) => useLoad(route, () => get(route), version);

/**
 * `act(work, said)` runs one piece of work at a time, and announces `said` if it succeeds.
 * A failure goes to the frame if its control has left the page meanwhile.
 */
export function useAction() {
  const studio = useStudio();
  const [state, setState] = useState({});
  const underWay = useRef(false);
  const isGone = useRef(false);
  useLayoutEffect(() => () => (isGone.current = true), []);
  async function act(work, said) {
    if (underWay.current) return;
    underWay.current = true;
    setState({ busy: true });
    try {
      await work();
      setState({});
      if (said) studio.announce(said);
    } catch (error) {
      if (isGone.current) studio.complain(error);
      else setState({ error });
    }
    underWay.current = false;
  }
  return { ...state, act };
}

/** The time, renewed every `ms`; never if that is 0. */
export function useNow(ms) {
  const [, setTick] = useState(0);
  useEffect(() => {
    const timer = ms && setInterval(() => setTick((tick) => tick + 1), ms);
    return () => clearInterval(timer);
  }, [ms]);
  return Date.now();
}

/** `read()`, again after each of the window's events of this name. */
export function useWindow(name, read) {
  const [value, setValue] = useState(read);
  useEffect(() => {
    const update = () => setValue(read());
    addEventListener(name, update);
    update();
    return () => removeEventListener(name, update);
  }, []);
  return value;
}

export function useTitle(title) {
  useEffect(() => void (document.title = `${title} · agentsam`), [title]);
}

/** Like `useState`, and kept in this browser. The component must be keyed by what `name` depends on. */
export function useKept(name, initial) {
  const key = `agentsam.${name}`;
  const read = () => JSON.parse(localStorage.getItem(key)) ?? initial;
  const [value, setValue] = useState(read);
  useEffect(() => {
    const fromOtherTab = (event) => event.key === key && setValue(read());
    addEventListener("storage", fromOtherTab);
    return () => removeEventListener("storage", fromOtherTab);
  }, []);
  function keep(next) {
    setValue(next);
    if (JSON.stringify(next) === JSON.stringify(initial)) localStorage.removeItem(key);
    else localStorage.setItem(key, JSON.stringify(next));
  }
  return [value, keep];
}

/** `keys` maps a key to what it does, while nobody is typing. */
export function useKeys(keys) {
  useLayoutEffect(() => {
    function onKey(event) {
      const isTyping = event.target.closest?.("input:not([type=checkbox]), textarea, select, dialog");
      if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(keys, event.key)) return;
      event.preventDefault();
      keys[event.key]();
    }
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  });
}
