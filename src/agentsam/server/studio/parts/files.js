// Artifacts and attachments. Each is `{route, name, mediaType, size}`.
import { download, request } from "../core/api.js";
import { useAction, useLoad } from "../core/hooks.js";
import { html, useEffect, useMemo } from "../core/view.js";
import { bytes } from "../core/words.js";
import { Button, Fold, Loaded, Output, Problem, useSome } from "./basics.js";

// Not SVG, which can hold script.
const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const MOST_CHARACTERS = 200_000;

export const isPicture = (file) => PICTURES.includes(file.mediaType);
const isText = (file) => /^text\/|json|xml|yaml/.test(file.mediaType);

export function Picture({ file }) {
  const content = useLoad(file.route, async () => (await request(file.route)).arrayBuffer());
  const address = useMemo(
    () => content.data && URL.createObjectURL(new Blob([content.data], { type: file.mediaType })),
    [content.data],
  );
  useEffect(() => () => address && URL.revokeObjectURL(address), [address]);
  return html`<figure class="picture">
    <${Loaded} from=${content}>
      ${() => html`<a href=${address} target="_blank"><img src=${address} alt="The picture ${file.name}" /></a>`}
    <//>
    <figcaption>${file.name}</figcaption>
  </figure>`;
}

export function Text({ route }) {
  const content = useLoad(route, async () => (await request(route)).text());
  const view = (text) => html`
    ${text.length > MOST_CHARACTERS && html`<p class="quiet">This is the end of a longer text.</p>`}
    <${Output} value=${text.slice(-MOST_CHARACTERS) || "(empty)"} />`;
  return html`<${Loaded} from=${content}>${view}<//>`;
}

function File({ file }) {
  const { act, busy, error } = useAction();
  const summary = html`<code class="grow">${file.name}</code><small>${bytes(file.size)}</small>`;
  const inside = () => html`<div class="stack">
    ${isPicture(file) ? html`<${Picture} file=${file} />` : isText(file) && html`<${Text} route=${file.route} />`}
    <div><${Button} disabled=${busy} onClick=${() => act(() => download(file.route, file.name))}>Download<//></div>
    <${Problem} error=${error} />
  </div>`;
  return html`<li><${Fold} summary=${summary}>${inside}<//></li>`;
}

export function Files({ files }) {
  const [shown, more] = useSome(files, 30);
  return html`<ul class="rows tight">${shown.map((file) => html`<${File} key=${file.route} file=${file} />`)}</ul>${more}`;
}
