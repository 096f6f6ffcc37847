// The files of a change by folder. In a large one, a folder is drawn only once it is opened.
import { html, useState } from "../core/view.js";
import { count, number } from "../core/words.js";
import { Mark, useSome } from "../parts/basics.js";
import { Tally } from "./file.js";
import { visibly } from "./lines.js";

const OPEN_UP_TO = 40;

/** The next part of a path after `prefix`. A folder's ends in a slash. */
const stepOf = (path, prefix) => /^[^/]*\/?/.exec(path.slice(prefix.length))[0];

function Folder({ files, prefix, name, ...shared }) {
  const [wish, setWish] = useState(null);
  const isOpen = wish ?? (shared.isSmall || files.includes(shared.current));
  return html`<li>
    <button type="button" class="folder" aria-expanded=${isOpen} onClick=${() => setWish(!isOpen)}>
      <span class="clipped grow">${visibly(name)}</span><small aria-label=${count(files.length, "file")}>${number(files.length)}</small>
    </button>
    ${isOpen && html`<${Level} files=${files} prefix=${prefix + name} ...${shared} />`}
  </li>`;
}

function Level({ files, prefix, ...shared }) {
  const { current, markOf, onPick } = shared;
  const [shown, more] = useSome([...Map.groupBy(files, (file) => stepOf(file.path, prefix))], 60);
  function entry([name, inside]) {
    if (name.endsWith("/")) return html`<${Folder} key=${name} files=${inside} prefix=${prefix} name=${name} ...${shared} />`;
    const [file] = inside;
    return html`<li key=${name}>
      <button type="button" title=${file.path} aria-current=${file === current || undefined} onClick=${() => onPick(file)}>
        <${Mark} ...${markOf(file)} /><span class="clipped grow">${visibly(name)}</span><${Tally} ...${file} />
      </button>
    </li>`;
  }
  return html`<ul>${shown.map(entry)}</ul>${more}`;
}

export const FileTree = ({ files, ...shared }) =>
  html`<nav class="tree" aria-label="Files"><${Level} files=${files} prefix="" isSmall=${files.length <= OPEN_UP_TO} ...${shared} /></nav>`;
