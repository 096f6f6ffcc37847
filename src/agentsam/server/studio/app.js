// Signing in, the frame around every page, and which page an address means.
import { request } from "./core/api.js";
import { Studio, useAction, useGet, useTitle, useWindow } from "./core/hooks.js";
import { parseRoute } from "./core/routes.js";
import { setToken, signOutEverywhere, token, whySignedOut } from "./core/session.js";
import { follow } from "./core/stream.js";
import { html, render, useEffect, useErrorBoundary, useRef, useState } from "./core/view.js";
import { Home, needsOf } from "./pages/home.js";
import { Knowledge } from "./pages/knowledge.js";
import { Promotions } from "./pages/promotions.js";
import { Queues } from "./pages/queues.js";
import { Badge, Empty, Field, Loaded, Problem, submitting } from "./parts/basics.js";
import { RunPage } from "./run/page.js";

const PAGES = { "": Home, knowledge: Knowledge, queues: Queues, promotions: Promotions, runs: RunPage };
const THEMES = ["auto", "light", "dark"];
const THEME_KEY = "agentsam.theme";
const ANNOUNCEMENT_MS = 5000;

const Logo = () => html`<img src="icon.svg" alt="" width="24" height="24" />`;

function SignIn() {
  const { act, busy, error } = useAction();
  useTitle("Sign in");
  async function check(given) {
    if (!/^[!-~]+$/.test(given)) throw new Error("That is not a token.");
    await request("server", { as: given });
    setToken(given);
  }
  return html`<main class="sign-in">
    <form class="card stack" onSubmit=${submitting((form) => act(() => check(form.token.trim())))}>
      <h1 class="brand"><${Logo} />agentsam Studio</h1>
      <p class="quiet">
        Open the link that <code>agentsam studio</code> printed, or use a token from${" "}
        <code>agentsam token create</code>.
      </p>
      <${Field} label="Token" name="token" type="password" autocomplete="off" required autofocus />
      <${Problem} error=${error ?? whySignedOut()} />
      <button class="primary" disabled=${busy}>Sign in</button>
    </form>
  </main>`;
}

function applyTheme() {
  return (document.documentElement.dataset.theme = localStorage.getItem(THEME_KEY) ?? "auto");
}

function Theme() {
  const [theme, setTheme] = useState(applyTheme);
  function next() {
    localStorage.setItem(THEME_KEY, THEMES[(THEMES.indexOf(theme) + 1) % THEMES.length]);
    setTheme(applyTheme());
  }
  return html`<button class="plain" onClick=${next}>Theme: ${theme}</button>`;
}

function Navigation({ page, inbox }) {
  const links = [
    ["", "Runs", inbox && needsOf(inbox).length],
    ["knowledge", "Knowledge"],
    ["queues", "Queues"],
    ["promotions", "Promotions", inbox?.promotions.length],
  ];
  const current = page === "runs" ? "" : page;
  const link = ([name, label, waiting]) => html`<a href="#/${name}" aria-current=${name === current ? "page" : undefined}>
    ${label}${waiting > 0 && html`<span class="count">${waiting}<span class="unseen"> waiting</span></span>`}
  </a>`;
  return html`<nav aria-label="Studio">${links.map(link)}</nav>`;
}

function Page({ route }) {
  const [error, retry] = useErrorBoundary(console.error);
  if (error) return html`<${Problem} error=${{ message: `This page cannot be drawn: ${error.message}` }} retry=${retry} />`;
  if (Object.hasOwn(PAGES, route.page)) return html`<${PAGES[route.page]} ...${route} />`;
  return html`<h1>Not found</h1>
    <${Empty} title="There is no such page."><a href="#/">Go to the runs</a><//>`;
}

function Frame({ server }) {
  const route = parseRoute(useWindow("hashchange", () => location.hash));
  const [changes, setChanges] = useState(0);
  const [connection, setConnection] = useState("live");
  const [announced, setAnnounced] = useState(null);
  const [complaint, complain] = useState(null);
  const inbox = useGet("inbox", changes);
  const main = useRef();
  const subject = `${route.page}/${route.id}`;
  const shown = useRef(subject);

  useEffect(() => follow("changes", { onEvents: () => setChanges((n) => n + 1), onState: setConnection }), []);
  useEffect(() => {
    const timer = setTimeout(() => setAnnounced(null), ANNOUNCEMENT_MS);
    return () => clearTimeout(timer);
  }, [announced]);
  useEffect(() => {
    if (shown.current === subject) return;
    shown.current = subject;
    main.current.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [subject]);

  function announce(text) {
    setAnnounced({ text });
    setChanges((n) => n + 1);
  }
  return html`<${Studio.Provider} value=${{ server, inbox, changes, announce, complain }}>
    <header class="top">
      <button class="skip" onClick=${() => main.current.focus()}>Skip to the content</button>
      <a class="brand" href="#/"><${Logo} />agentsam<span class="project">${server.project}</span></a>
      <${Navigation} page=${route.page} inbox=${inbox.data} />
      <div class="connection" role="status">
        ${connection === "lost" ? html`<${Badge} tone="needs">Reconnecting<//>` : html`<span class="live">Live</span>`}
      </div>
    </header>
    <main ref=${main} tabindex="-1"><${Page} key=${subject} route=${route} /></main>
    <footer class="bottom">
      <span class="grow">agentsam ${server.version} · ${server.caller.name} (${server.caller.scopes.join(", ")})</span>
      <${Theme} /><button class="plain" onClick=${signOutEverywhere}>Sign out</button>
    </footer>
    ${complaint && html`<div class="complaint"><${Problem} error=${complaint} retry=${() => complain(null)} words="Dismiss" /></div>`}
    <div class="announcement" role="status">${announced && html`<p>${announced.text}</p>`}</div>
  <//>`;
}

function SignedIn() {
  const server = useGet("server");
  if (server.data) return html`<${Frame} server=${server.data} />`;
  return html`<main class="sign-in"><${Loaded} from=${server} /></main>`;
}

function App() {
  const current = useWindow("tokenchange", token);
  return current ? html`<${SignedIn} key=${current} />` : html`<${SignIn} />`;
}

applyTheme();
render(html`<${App} />`, document.getElementById("studio"));
