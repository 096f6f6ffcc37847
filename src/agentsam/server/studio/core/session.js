// The token lives as long as its tab. A new tab asks the open ones for it.
const KEY = "agentsam.token";
const tabs = new BroadcastChannel(KEY);
const WANTED = null;

export const token = () => sessionStorage.getItem(KEY);

let refusal = null;
/** Why the last token was dropped, unless that was by signing out. */
export const whySignedOut = () => refusal;

export function setToken(value, why = null) {
  refusal = why;
  if (value) sessionStorage.setItem(KEY, value);
  else sessionStorage.removeItem(KEY);
  dispatchEvent(new Event("tokenchange"));
}

export function signOutEverywhere() {
  tabs.postMessage("");
  setToken("");
}

function takeFromAddress() {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!given) return;
  history.replaceState(null, "", "#/");
  setToken(given);
  tabs.postMessage(given);
}

tabs.onmessage = ({ data }) => {
  if (data === WANTED) {
    if (token()) tabs.postMessage(token());
  } else if (!data || !token()) {
    setToken(data);
  }
};
addEventListener("hashchange", takeFromAddress);
takeFromAddress();
if (!token()) tabs.postMessage(WANTED);
