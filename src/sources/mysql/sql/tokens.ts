import type { Name } from '../names.ts';

/** What decides how a statement is read. */
export interface Dialect {
  readonly mariadb: boolean;
  readonly ansiQuotes?: boolean;
  readonly noBackslashEscapes?: boolean;
  readonly realAsFloat?: boolean;
  /** MariaDB's mode in which the names of types mean Oracle's. */
  readonly oracle?: boolean;
}

export interface Token {
  /** A `name` is quoted, and so never a keyword. */
  readonly kind: 'word' | 'name' | 'string' | 'number' | 'hex' | 'bits' | 'symbol';
  /** Without quotes and escapes. */
  readonly text: string;
}

/** A statement has a form that firn does not follow. */
export class Unreadable extends Error {}

const LETTER = '[\\w$\\u0080-\\uffff]';
const SPACE = /[ \t\n\r\f\v]+|#[^\n]*|--(?![!-\uffff])[^\n]*/y;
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

export function tokensOf(sql: string, dialect: Dialect): Token[] {
  const tokens: Token[] = [];
  // The server blanks the mark of a versioned comment that it did not run, so what is still marked is code.
  const code = dialect.mariadb ? /\/\*M?!(?:\d{5,6})?/y : /\/\*!(?:\d{5,6})?/y;
  let [at, inCode] = [0, false];
  const match = (pattern: RegExp) => {
    pattern.lastIndex = at;
    const found = pattern.exec(sql);
    if (found) at = pattern.lastIndex;
    return found;
  };
  const add = (kind: Token['kind'], text: string) => {
    // Of an insert only the names matter, and its values may run to millions.
    const isValue = kind !== 'name' && text !== '.' && (kind !== 'word' || text.toUpperCase() === 'NULL');
    if (!isValue || !/^(INSERT|REPLACE)$/.test(keywordOf(tokens[0]))) tokens.push({ kind, text });
  };
  while (at < sql.length) {
    const first = sql[at] as string;
    if (match(SPACE)) continue;
    if (match(code)) inCode = true;
    else if (inCode && match(/\*\//y)) inCode = false;
    else if (match(/\/\*.*?(?:\*\/|$)/sy)) continue;
    else if ('\'"`'.includes(first)) {
      const isName = first === '`' || (first === '"' && dialect.ansiQuotes);
      let text = '';
      for (at++; at < sql.length && (sql[at] !== first || sql[++at] === first); at++) {
        const isEscape = sql[at] === '\\' && !isName && !dialect.noBackslashEscapes;
        text += isEscape ? (ESCAPES[sql[++at] ?? ''] ?? sql[at]) : sql[at];
      }
      add(isName ? 'name' : 'string', text);
    } else {
      for (const [kind, pattern] of PLAIN) {
        const found = match(pattern);
        if (!found) continue;
        add(kind, found[1] ?? found[2] ?? '');
        break;
      }
    }
  }
  return tokens;
}

const keywordOf = (token: Token | undefined) =>
  token?.kind === 'word' || token?.kind === 'symbol' ? token.text.toUpperCase() : '';

/** Reads tokens from left to right. A method that cannot do what it is asked throws `Unreadable`. */
export class Words {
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

  next(): Token {
    const token = this.#tokens[this.#at++];
    if (!token) throw new Unreadable();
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
    if (!this.take(...phrases)) throw new Unreadable();
  }

  /** Whether a phrase comes anywhere further on. */
  has(phrase: string): boolean {
    return this.#tokens.some((_, at) => at >= this.#at && this.#isAt(phrase, at));
  }

  identifier(): string {
    const { kind, text } = this.next();
    if (kind !== 'word' && kind !== 'name') throw new Unreadable();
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
  until(...keywords: string[]): Words {
    const from = this.#at;
    for (let depth = 0; !this.done && !(depth === 0 && keywords.includes(this.keyword)); this.#at++) {
      if (this.keyword === '(') depth++;
      else if (this.keyword === ')') depth--;
    }
    return new Words(this.#tokens.slice(from, this.#at));
  }

  /** Takes a pair of parentheses, and returns what is in them. */
  group(): Words {
    this.expect('(');
    const inside = this.until(')');
    this.expect(')');
    return inside;
  }

  /** Takes all the rest, cut at its commas. */
  list(): Words[] {
    const items: Words[] = [];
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
