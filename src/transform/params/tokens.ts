/** Parsing stops after this many errors, as the file is then probably not a parameter file. */
export const MAX_REPORTED = 50;

/** An error in a parameter file. The parser collects them, so that one run reports them all. */
export class ParameterError extends Error {
  readonly place: string;

  constructor(at: { readonly place: string }, message: string) {
    super(message);
    this.place = at.place;
  }
}

export interface Token {
  /** `string` is in single quotes; `quoted` is in double quotes or backticks; `unclosed` lacks its last quote. */
  readonly kind: 'word' | 'string' | 'quoted' | 'unclosed' | 'symbol' | 'newline';
  /** Without its quotes. */
  readonly text: string;
  /** No white space separates it from the previous token, as within `hr.emp*`. */
  readonly joined: boolean;
  readonly place: string;
}

const TOKEN = new RegExp(
  [
    /(?<blank>\s+|--.*)/,
    /(?<word>@?[\p{L}\p{N}\p{M}_$#]+)/u,
    /(?<quotes>'(?:[^']|'')*'|"(?:[^"]|"")*"|`[^`]*`)/,
    /(?<unclosed>['"`].*)/,
    /<>|<=|>=|!=|./,
  ]
    .map((part) => part.source)
    .join('|'),
  'gsu',
);

/** A column may be called `comment` too, and begin a line of a list or a condition. */
const COMMENT = /^\s*COMMENT(\s|$)(?!\s*([=,)]|<>|!=|[<>]=|[<>]\s*['"@\d]))/i;

/** Matching a quoted text with `TOKEN` uses stack space for each character, so a longer line could overflow it. */
const MAX_LINE_LENGTH = 1_000_000;

/**
 * Splits text into tokens. Any content is accepted, because a line that firn ignores, such as one with a password, may
 * hold anything. It stops early once it has more than `limit` tokens.
 */
export function tokenize(text: string, file: string, limit = Number.POSITIVE_INFINITY): Token[] {
  const tokens: Token[] = [];
  for (const [index, line] of text.split(/\r\n|\r|\n/).entries()) {
    if (COMMENT.test(line)) continue;
    const place = `${file}, line ${index + 1}`;
    if (line.length > MAX_LINE_LENGTH)
      throw new ParameterError({ place }, `the line is longer than ${MAX_LINE_LENGTH} characters`);
    if (tokens.length > limit) break;
    let joined = false;
    for (const { 0: found, groups } of line.matchAll(TOKEN)) {
      if (groups?.quotes) {
        const quote = found.charAt(0);
        const inside = found.slice(1, -1).replaceAll(quote + quote, quote);
        tokens.push({ kind: quote === "'" ? 'string' : 'quoted', text: inside, joined, place });
      } else if (!groups?.blank) {
        tokens.push({
          kind: groups?.word ? 'word' : groups?.unclosed ? 'unclosed' : 'symbol',
          text: found,
          joined,
          place,
        });
      }
      joined = !groups?.blank;
    }
    if (spells(tokens.at(-1), '&')) tokens.pop();
    else tokens.push({ kind: 'newline', text: '', joined: false, place });
  }
  return tokens;
}

/** A keyword in upper case, or a symbol. Anything in quotes is neither. */
export function keywordOf(token: Token | undefined): string {
  return token?.kind === 'word' || token?.kind === 'symbol' ? token.text.toUpperCase() : '';
}

export function spells(token: Token | undefined, keyword: string): boolean {
  return keywordOf(token) === keyword;
}

/** Reads the tokens of one statement. */
export class Cursor {
  readonly #tokens: readonly Token[];
  #at = 0;

  constructor(tokens: readonly Token[]) {
    this.#tokens = tokens;
  }

  get done(): boolean {
    return this.#at >= this.#tokens.length;
  }

  get place(): string {
    return (this.peek() ?? this.#tokens.at(-1))?.place ?? '';
  }

  peek(ahead = 0): Token | undefined {
    return this.#tokens[this.#at + ahead];
  }

  /** Takes the next token, which must be of one of these kinds. */
  take(what: string, ...kinds: Token['kind'][]): Token {
    const token = this.peek();
    if (!token || (kinds.length > 0 && !kinds.includes(token.kind))) throw this.expected(what);
    this.#at++;
    return token;
  }

  /** Takes the next token if it is one of these keywords or symbols. */
  accept<Keyword extends string>(...keywords: Keyword[]): Keyword | undefined {
    const found = keywords.find((keyword) => spells(this.peek(), keyword));
    if (found) this.#at++;
    return found;
  }

  expect<Keyword extends string>(...keywords: Keyword[]): Keyword {
    const found = this.accept(...keywords);
    if (!found)
      throw this.expected(keywords.map((keyword) => (/^\w/.test(keyword) ? keyword : `"${keyword}"`)).join(' or '));
    return found;
  }

  /** Reads `(item, item, ...)`. */
  list<Item>(item: () => Item): Item[] {
    this.expect('(');
    const items = [item()];
    while (this.expect(',', ')') === ',') items.push(item());
    return items;
  }

  /** Passes over a group in parentheses, if one comes next. */
  skipGroup(): void {
    if (!this.accept('(')) return;
    for (let depth = 1; depth > 0; ) {
      const keyword = keywordOf(this.take('")"'));
      depth += keyword === '(' ? 1 : keyword === ')' ? -1 : 0;
    }
  }

  expectEnd(): void {
    if (!this.done) throw this.expected('the end of the statement');
  }

  expected(what: string): ParameterError {
    const token = this.peek();
    if (token?.kind === 'unclosed') return new ParameterError(this, 'a quote is never closed');
    const found = token ? JSON.stringify(token.text.slice(0, 40)) : 'the end of the statement';
    return new ParameterError(this, `expected ${what}, found ${found}`);
  }
}
