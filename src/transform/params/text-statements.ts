import type { ParserState } from './rules.ts';
import { type Cursor, ParameterError } from './tokens.ts';

/** Reads a value such as `windows-1252`, which is several tokens with no space between them. */
function joinedText(cursor: Cursor, what: string): string {
  let { text } = cursor.take(what);
  while (cursor.peek()?.joined) text += cursor.take(what).text;
  return text;
}

/** Reads what follows SOURCECHARSET. PASSTHRU leaves the bytes as they are, so they must be the target's UTF-8. */
export function parseSourceCharset(cursor: Cursor, parser: ParserState): void {
  const { place } = cursor;
  const mode = cursor.accept('OVERRIDE', 'PASSTHRU');
  const name = mode === 'PASSTHRU' ? 'utf8' : joinedText(cursor, 'a character set');
  parser.text.charset = { name, overrides: mode !== undefined, place };
}

/** Reads what follows REPLACEBADCHAR. firn always checks text, as FORCECHECK asks. */
export function parseReplaceBadChar(cursor: Cursor, parser: ParserState): void {
  const action = cursor.expect('ABORT', 'SKIP', 'SPACE', 'SUBSTITUTE', 'ESCAPE', 'NULL');
  if (action === 'ABORT') parser.text.badCharacters = undefined;
  else if (action === 'ESCAPE') parser.text.badCharacters = { kind: 'escape' };
  else if (action === 'NULL') parser.text.badCharacters = { kind: 'null' };
  else parser.text.badCharacters = { kind: 'replace', text: replacementOf(action, cursor) };
  cursor.accept('FORCECHECK');
}

function replacementOf(action: 'SKIP' | 'SPACE' | 'SUBSTITUTE', cursor: Cursor): string {
  if (action !== 'SUBSTITUTE') return action === 'SPACE' ? ' ' : '';
  const text = joinedText(cursor, 'the text to put in its place');
  return text.replace(/\\u([\da-f]{4})/gi, (_, code) => String.fromCharCode(Number.parseInt(code, 16)));
}

/** Reads what follows COLMATCH. Its rules add up, and hold for the MAPs below it. */
export function parseColumnMatch(cursor: Cursor, parser: ParserState): void {
  const kind = cursor.expect('NAMES', 'PREFIX', 'SUFFIX', 'RESET');
  const { names = [], prefixes = [], suffixes = [] } = parser.columnMatch ?? {};
  const word = (what: string) => cursor.take(what, 'word', 'quoted', 'string').text.toUpperCase();
  if (kind === 'RESET') parser.columnMatch = undefined;
  else if (kind === 'PREFIX') parser.columnMatch = { names, prefixes: [...prefixes, word('a prefix')], suffixes };
  else if (kind === 'SUFFIX') parser.columnMatch = { names, prefixes, suffixes: [...suffixes, word('a suffix')] };
  else {
    const target = word("the target's column");
    cursor.expect('=');
    parser.columnMatch = { names: [...names, { target, source: word("the source's column") }], prefixes, suffixes };
  }
}

/** Reads what follows SOURCEDEFS. A trail that firn can read defines its own tables, and then GoldenGate ignores the file too. */
export function parseSourceDefs(cursor: Cursor, parser: ParserState): void {
  joinedText(cursor, 'a file');
  if (cursor.accept('OVERRIDE'))
    throw new ParameterError(
      cursor,
      "SOURCEDEFS with OVERRIDE is not supported: firn uses the trail's own definitions",
    );
  parser.unneeded.add('SOURCEDEFS (the trail defines its tables)');
}
