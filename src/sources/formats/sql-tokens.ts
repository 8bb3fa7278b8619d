interface Name {
  readonly schema: string;
  readonly name: string;
}

/** The server and the parts of `sql_mode` that change how a statement is read. */
export interface SqlMode {
  readonly mariadb: boolean;
  readonly ansiQuotes?: boolean;
  readonly noBackslashEscapes?: boolean;
  readonly realAsFloat?: boolean;
  /** MariaDB's mode in which the names of types mean Oracle's. */
  readonly oracle?: boolean;
  /** MariaDB's mode in which `''` means NULL. */
  readonly emptyStringIsNull?: boolean;
  /** As in Oracle Database: `#` is part of a name, and `--` begins a comment with no space after it. */
  readonly hashIsLetter?: boolean;
}

export interface Token {
  /** A `name` is quoted, and so never a keyword. */
  readonly kind: 'word' | 'name' | 'string' | 'number' | 'hex' | 'bits' | 'symbol';
  /** Without quotes and escapes. */
  readonly text: string;
}

/** Thrown for a statement whose form firn cannot parse or whose effect it cannot work out. */
export class UnsupportedSqlError extends Error {}

const LETTER = '[\\w$\\u0080-\\uffff]';
const SPACE = /[ \t\n\r\f\v]+|#[^\n]*|--(?![!-\uffff])[^\n]*/y;
const ORACLE_SPACE = /\s+|--[^\n]*/y;
const ORACLE_WORD = /\p{L}[\p{L}\p{M}\p{N}_$#]*/uy;
const PLAIN: readonly (readonly [Token['kind'], RegExp])[] = [
  ['hex', new RegExp(`[xX]'([0-9a-fA-F]*)'|0x([0-9a-fA-F]+)(?!${LETTER})`, 'y')],
  ['bits', new RegExp(`[bB]'([01]*)'|0b([01]+)(?!${LETTER})`, 'y')],
  ['number', new RegExp(`(?<!\\.)(\\d+(?:\\.\\d*)?(?:[eE][-+]?\\d+)?)(?!${LETTER})`, 'y')],
  ['word', new RegExp(`(${LETTER}+)`, 'y')],
  ['symbol', /(.)/sy],
];
const ESCAPES: Record<string, string> = {
  0: '\0',
  b: '\b',
  n: '\n',
  r: '\r',
  t: '\t',
  Z: '\x1a',
  '%': '\\%',
  _: '\\_',
};

const BLOCK_COMMENT = /\/\*.*?(?:\*\/|$)/sy;
const COMMENT_END = /\*\//y;

export function tokenize(sql: string, mode: SqlMode): Token[] {
  const tokens: Token[] = [];
  const lexer = new Lexer(sql, mode);
  for (let token = lexer.next(); token; token = lexer.next()) {
    // Only the names in an INSERT matter, and it may have millions of values.
    const isDropped = isValue(token) && /^(INSERT|REPLACE)$/.test(keywordOf(tokens[0]));
    if (!isDropped) tokens.push(token);
  }
  return tokens;
}

const isValue = ({ kind, text }: Token) =>
  kind !== 'name' && text !== '.' && (kind !== 'word' || text.toUpperCase() === 'NULL');

class Lexer {
  readonly #sql: string;
  readonly #mode: SqlMode;
  /** Opens a versioned comment. The server blanks this mark in those that it did not run, so the rest hold code. */
  readonly #versionMark: RegExp;
  #at = 0;
  #inVersionedComment = false;

  constructor(sql: string, mode: SqlMode) {
    this.#sql = sql;
    this.#mode = mode;
    this.#versionMark = mode.mariadb ? /\/\*M?!(?:\d{5,6})?/y : /\/\*!(?:\d{5,6})?/y;
  }

  next(): Token | undefined {
    while (this.#skipSpaceOrComment());
    const first = this.#sql[this.#at];
    if (first === undefined) return undefined;
    if ('\'"`'.includes(first)) return this.#quoted(first);
    const word = this.#mode.hashIsLetter && this.#match(ORACLE_WORD);
    if (word) return { kind: 'word', text: word[0] };
    for (const [kind, pattern] of PLAIN) {
      const found = this.#match(pattern);
      if (found) return { kind, text: found[1] ?? found[2] ?? '' };
    }
    return undefined;
  }

  #skipSpaceOrComment(): boolean {
    if (this.#match(this.#mode.hashIsLetter ? ORACLE_SPACE : SPACE)) return true;
    if (this.#match(this.#versionMark)) this.#inVersionedComment = true;
    else if (this.#inVersionedComment && this.#match(COMMENT_END)) this.#inVersionedComment = false;
    else return this.#match(BLOCK_COMMENT) !== null;
    return true;
  }

  #quoted(quote: string): Token {
    const sql = this.#sql;
    const isName = quote === '`' || (quote === '"' && this.#mode.ansiQuotes);
    const hasEscapes = !isName && !this.#mode.noBackslashEscapes;
    let text = '';
    let at = this.#at + 1;
    for (; at < sql.length; at++) {
      if (sql[at] === quote) {
        // Two quotes stand for one.
        at++;
        if (sql[at] !== quote) break;
        text += quote;
      } else if (sql[at] === '\\' && hasEscapes) {
        at++;
        text += ESCAPES[sql[at] ?? ''] ?? sql[at];
      } else text += sql[at];
    }
    this.#at = at;
    return { kind: isName ? 'name' : 'string', text };
  }

  #match(pattern: RegExp): RegExpExecArray | null {
    pattern.lastIndex = this.#at;
    const found = pattern.exec(this.#sql);
    if (found) this.#at = pattern.lastIndex;
    return found;
  }
}

const keywordOf = (token: Token | undefined) =>
  token?.kind === 'word' || token?.kind === 'symbol' ? token.text.toUpperCase() : '';

/** Reads tokens from left to right. A method that cannot do what it is asked throws `UnsupportedSqlError`. */
export class TokenReader {
  readonly #tokens: readonly Token[];
  #at = 0;

  constructor(tokens: readonly Token[]) {
    this.#tokens = tokens;
  }

  get done(): boolean {
    return this.#at >= this.#tokens.length;
  }

  get peek(): Token | undefined {
    return this.#tokens[this.#at];
  }

  /** The next token in upper case, if it could be a keyword. */
  get keyword(): string {
    return keywordOf(this.peek);
  }

  /** A reader of the same rest, which leaves this one where it is. */
  copy(): TokenReader {
    return new TokenReader(this.#tokens.slice(this.#at));
  }

  next(): Token {
    const token = this.#tokens[this.#at++];
    if (!token) throw new UnsupportedSqlError();
    return token;
  }

  /** Takes the first of these phrases that comes next, and returns it. */
  take(...phrases: string[]): string | undefined {
    const found = phrases.find((phrase) => this.#isAt(phrase, this.#at));
    if (found) this.#at += found.split(' ').length;
    return found;
  }

  skipAll(...phrases: string[]): string[] {
    const taken: string[] = [];
    for (let phrase = this.take(...phrases); phrase; phrase = this.take(...phrases)) taken.push(phrase);
    return taken;
  }

  expect(...phrases: string[]): void {
    if (!this.take(...phrases)) throw new UnsupportedSqlError();
  }

  /** Whether a phrase comes anywhere further on. */
  has(phrase: string): boolean {
    return this.#tokens.some((_, at) => at >= this.#at && this.#isAt(phrase, at));
  }

  identifier(): string {
    const { kind, text } = this.next();
    if (kind !== 'word' && kind !== 'name') throw new UnsupportedSqlError();
    return text;
  }

  table(database: string): Name {
    const first = this.identifier();
    return this.take('.') ? { schema: first, name: this.identifier() } : { schema: database, name: first };
  }

  /** Everything further on that could be the name of a table. */
  mentions(database: string): Name[] {
    const isName = (token?: Token) => token?.kind === 'word' || token?.kind === 'name';
    return this.#tokens.slice(this.#at).flatMap((token, index, all) => {
      const owner = keywordOf(all[index - 1]) === '.' ? all[index - 2] : undefined;
      return isName(token) ? { schema: owner && isName(owner) ? owner.text : database, name: token.text } : [];
    });
  }

  /** Takes what comes before the first of these keywords that is outside parentheses, or else all the rest. */
  until(...keywords: string[]): TokenReader {
    const from = this.#at;
    for (let depth = 0; !this.done && !(depth === 0 && keywords.includes(this.keyword)); this.#at++) {
      if (this.keyword === '(') depth++;
      else if (this.keyword === ')') depth--;
    }
    return new TokenReader(this.#tokens.slice(from, this.#at));
  }

  /** Takes at least one token, and then all that comes before the next of these phrases outside parentheses. */
  untilNext(...phrases: string[]): TokenReader {
    const from = this.#at;
    do {
      if (this.keyword === '(') this.group();
      else this.next();
    } while (!this.done && !phrases.some((phrase) => this.#isAt(phrase, this.#at)));
    return new TokenReader(this.#tokens.slice(from, this.#at));
  }

  /** Takes a pair of parentheses, and returns what is in them. */
  group(): TokenReader {
    this.expect('(');
    const inside = this.until(')');
    this.expect(')');
    return inside;
  }

  /** Takes all the rest, cut at its commas. */
  list(): TokenReader[] {
    const items: TokenReader[] = [];
    while (!this.done) {
      items.push(this.until(','));
      this.take(',');
    }
    return items;
  }

  #isAt(phrase: string, at: number): boolean {
    return phrase.split(' ').every((word, index) => keywordOf(this.#tokens[at + index]) === word);
  }
}
