import { useNow, useScope } from "../core/hooks.js";
import { createContext, html, useContext, useId, useRef, useState } from "../core/view.js";
import { asText, moment, number, relative, statusOf, withoutColours } from "../core/words.js";

// Each tone has a shape of its own, so that none depends on colour.
const SHAPES = {
  good: "M5.2 8.2l2 2 3.6-4.2",
  bad: "M5.8 5.8l4.4 4.4m0-4.4l-4.4 4.4",
  needs: "M8 4.8v3.6m0 2.6v.1",
  asleep: "M6.5 5.8v4.4m3-4.4v4.4",
  busy: "M8 7a1 1 0 100 2 1 1 0 000-2",
  off: "M5.5 8h5",
  idle: "",
};

export function Mark({ tone, label }) {
  const meaning = label ? { role: "img", "aria-label": label } : { "aria-hidden": true };
  return html`<svg class="mark ${tone}" viewBox="0 0 16 16" ...${meaning}>
    <circle cx="8" cy="8" r="7" /><path d=${SHAPES[tone]} />
  </svg>`;
}

export const Badge = ({ tone, children }) =>
  html`<span class="badge ${tone}"><${Mark} tone=${tone} />${children}</span>`;

export function Status({ run }) {
  const [words, tone] = statusOf(run);
  return html`<${Badge} tone=${tone}>${words}<//>`;
}

export function Card({ title, aside, children, class: more = "" }) {
  const id = useId();
  return html`<section class="card ${more}" aria-labelledby=${id}>
    <header><h2 id=${id}>${title}</h2>${aside}</header>
    ${children}
  </section>`;
}

export const Empty = ({ title, children }) =>
  html`<div class="empty"><strong>${title}</strong>${children && html`<p>${children}</p>`}</div>`;

export const Notice = ({ tone, children }) =>
  html`<div class="notice ${tone}"><${Mark} tone=${tone} /><div>${children}</div></div>`;

export const Problem = ({ error, retry, words = "Try again" }) =>
  error &&
  html`<div class="notice bad" role="alert">
    <${Mark} tone="bad" />
    <div class="prose">${error.message}</div>
    ${retry && html`<button type="button" onClick=${retry}>${words}</button>`}
  </div>`;

export const Loading = () =>
  html`<div class="loading" role="status"><span class="unseen">Loading</span><i /><i /><i /></div>`;

/** Its child is a function of the data. What was loaded stays while the server is away. */
export function Loaded({ from: { data, error, reload }, children }) {
  const problem = html`<${Problem} error=${error} retry=${reload} />`;
  if (data === undefined) return error ? problem : html`<${Loading} />`;
  return html`${error && !error.mayPass && problem}${children(data)}`;
}

export function When({ at }) {
  const now = useNow(10_000);
  const exactly = new Date(at).toISOString();
  return html`<time datetime=${exactly} title=${moment(at)}>${relative(at, now)}</time>`;
}

const SETTLING_MS = 800;
const Settling = createContext(false);

/** Around a list. For a moment after its items have moved, a click was aimed at what was there before. */
export function Steady({ keys, children }) {
  const seen = useRef({ keys, until: 0 });
  const hasMoved = seen.current.keys.some((key, index) => key !== keys[index]);
  seen.current = { keys, until: hasMoved ? performance.now() + SETTLING_MS : seen.current.until };
  const isSettling = performance.now() < seen.current.until;
  useNow(isSettling ? SETTLING_MS / 4 : 0);
  return html`<${Settling.Provider} value=${isSettling}>${children}<//>`;
}

/**
 * It is disabled, and says why, where the token lacks its `scope`. One that changes something
 * ignores the second click of a pair, which may have begun on another button.
 */
export function Button({ scope = "read", disabled, onClick, ...rest }) {
  const may = useScope(scope);
  const isSettling = useContext(Settling);
  const why = may ? undefined : `This token lacks the scope ${scope}.`;
  function click(event) {
    const isStray = scope !== "read" && event.detail > (isSettling ? 0 : 1);
    if (isStray) event.preventDefault();
    else onClick?.(event);
  }
  return html`<button type="button" disabled=${disabled || !may} aria-disabled=${isSettling || undefined} title=${why} onClick=${click} ...${rest} />`;
}

export const Command = ({ children }) => html`<code class="command">${children}</code>`;

export const Output = ({ value }) =>
  html`<pre class="output" tabindex="0">${withoutColours(asText(value) ?? "")}</pre>`;

/** Its child is a function, which is called only once it has been opened. */
export function Fold({ summary, open = false, children, class: more = "" }) {
  const [isOpen, setOpen] = useState(open);
  const onToggle = (event) => setOpen(event.target.open);
  return html`<details class=${more} open=${isOpen} onToggle=${onToggle}>
    <summary>${summary}</summary>
    ${isOpen && children()}
  </details>`;
}

/** `[the items to draw, a button for more]`, so that no list draws thousands at once. */
export function useSome(items, step) {
  const [limit, setLimit] = useState(step);
  const left = items.length - limit;
  const more =
    left > 0 &&
    html`<button type="button" class="more" onClick=${() => setLimit(limit * 2)}>
      Show more (${number(left)} left)
    </button>`;
  return [items.slice(0, limit), more];
}

/** Pairs of a name and a value. Those with no value are left out. */
export function Facts({ of, class: look = "facts" }) {
  const given = of.filter((pair) => pair && (pair[1] || pair[1] === 0));
  return html`<dl class=${look}>
    ${given.map(([name, value]) => html`<div><dt>${name}</dt><dd>${value}</dd></div>`)}
  </dl>`;
}

export const Figures = ({ of }) => html`<${Facts} of=${of} class="figures" />`;

export function Meter({ value, max, label }) {
  const width = `${max ? Math.min(100, (100 * value) / max) : 0}%`;
  const range = { "aria-valuenow": Math.min(value, max), "aria-valuemax": max };
  return html`<span class="meter" role="progressbar" aria-label=${label} ...${range}>
    <span style=${{ width }} />
  </span>`;
}

/** `columns` maps each heading to a function of the row. */
export function Table({ label, rows, columns }) {
  const [shown, more] = useSome(rows, 50);
  const cells = (row) => Object.values(columns).map((cell) => html`<td>${cell(row)}</td>`);
  return html`<div class="table" tabindex="0" role="group" aria-label=${label}>
      <table>
        <thead><tr>${Object.keys(columns).map((name) => html`<th scope="col">${name}</th>`)}</tr></thead>
        <tbody>${shown.map((row) => html`<tr>${cells(row)}</tr>`)}</tbody>
      </table>
    </div>
    ${more}`;
}

export function Field({ label, hint, as = "input", ...rest }) {
  const id = useId();
  return html`<div class="field">
    <label for=${id}>${label}</label>
    <${as} id=${id} aria-describedby=${hint ? `${id}-hint` : undefined} ...${rest} />
    ${hint && html`<small id="${id}-hint">${hint}</small>`}
  </div>`;
}

/** A submit handler that hands `work` the form's fields and the form. */
export const submitting = (work) => (event) => {
  event.preventDefault();
  work(Object.fromEntries(new FormData(event.target)), event.target);
};
