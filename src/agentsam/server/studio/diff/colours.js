// Syntax colours. Only positions are taken from the library's markup, so what is drawn is the text itself.
import { useLoad } from "../core/hooks.js";
import { useMemo } from "../core/view.js";

const MOST_CHARACTERS = 200_000;
const PIECE = /<span class="([^"]*)">|(<\/span>)|(\n)|(&[#\w]+;)|[^<&\n]+/g;

/** For each line, its `[start, end, class]`. */
function rangesOf(markup) {
  const lines = [[]];
  const open = [];
  let at = 0;
  for (const [piece, opening, closing, lineFeed, entity] of markup.matchAll(PIECE)) {
    if (opening !== undefined) open.push(opening.split(" ")[0]);
    else if (closing) open.pop();
    else if (lineFeed) [at, lines[lines.length]] = [0, []];
    else {
      const end = at + (entity ? 1 : piece.length);
      if (open.length) lines.at(-1).push([at, end, open.at(-1)]);
      at = end;
    }
  }
  return lines;
}

const load = async () => (await import("../vendor/highlight/highlight.min.js")).default;

/** The ranges of each line of `text`. None until the library has come, which no page waits for. */
export function useColours(path, text) {
  const library = useLoad("colours", load).data;
  return useMemo(() => {
    const language = path.split(/[./]/).at(-1);
    if (!text || text.length > MOST_CHARACTERS || !library?.getLanguage(language)) return [];
    return rangesOf(library.highlight(text, { language, ignoreIllegals: true }).value);
  }, [library, path, text]);
}
