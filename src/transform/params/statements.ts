import { existsSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { messageOf } from '../../core/error.ts';
import { decodeUtf8 } from '../../core/text.ts';
import { Cursor, keywordOf, ParameterError, spells, type Token, tokenize } from './tokens.ts';

interface Macro {
  readonly parameters: readonly string[];
  readonly body: readonly Token[];
}

/** A token, with the included files and the macros that produced it. That list is used to detect recursion. */
interface Pending extends Token {
  readonly through?: readonly string[];
}

/** Macros and includes can expand exponentially even without recursion. */
const MAX_TOKENS = 1_000_000;
const MAX_BYTES = 16 * 1024 * 1024;

function readText(path: string): string {
  const stats = statSync(path);
  if (!stats.isFile() || stats.size > MAX_BYTES) throw new Error('it is not a text file of at most 16 MB');
  return decodeUtf8(readFileSync(path));
}

/** Cuts a parameter file into statements, with its includes read and its macros expanded. */
export class Statements {
  readonly #root: string;
  /** What is still to be read, last token first. */
  readonly #stack: Pending[] = [];
  readonly #macros = new Map<string, Macro>();
  readonly #errors: ParameterError[];
  #budget = MAX_TOKENS;

  constructor(path: string, errors: ParameterError[]) {
    this.#root = path;
    this.#errors = errors;
  }

  *[Symbol.iterator](): Generator<Cursor> {
    this.#attempt(() => this.#include(this.#root, { kind: 'word', text: '', joined: false, place: this.#root }));
    while (this.#stack.length > 0) {
      const tokens = this.#attempt(() => this.#statement());
      if (tokens?.length) yield new Cursor(tokens);
    }
  }

  #attempt<Result>(step: () => Result): Result | undefined {
    try {
      return step();
    } catch (error) {
      if (!(error instanceof ParameterError)) throw error;
      this.#errors.push(error);
      return undefined;
    }
  }

  #statement(): Token[] {
    const first = this.#next(true);
    const keyword = keywordOf(first);
    if (!first || first.kind === 'newline' || keyword === ';') return [];
    if (keyword === 'MAP' || keyword === 'TABLE') return this.#untilSemicolon(first);
    if (keyword === 'MACRO') this.#define(first);
    else if (keyword === 'INCLUDE' || keyword === 'OBEY') this.#include(this.#includedPath(first), first);
    else return this.#untilLineEnd(first);
    return [];
  }

  #untilSemicolon(first: Token): Token[] {
    const tokens = [first];
    for (let token = this.#next(); !spells(token, ';'); token = this.#next()) {
      const startsAnother = token?.kind === 'newline' && spells(this.#stack.at(-1), 'MAP');
      if (!token || startsAnother || token.kind === 'unclosed') {
        if (token?.kind === 'unclosed') throw new ParameterError(token, 'a quote is never closed');
        throw new ParameterError(first, `${keywordOf(first)} must end with a semicolon`);
      }
      if (token.kind !== 'newline') tokens.push(token);
    }
    return tokens;
  }

  /** A statement goes on over a line's end inside parentheses, and a DDL statement before each of its clauses. */
  #untilLineEnd(first: Token): Token[] {
    const tokens = [first];
    // A password may hold a parenthesis or a semicolon, so the line of a login is taken as it is.
    const isLogin = /^(USERID|TARGETDB|SOURCEDB|PASSWORD)/.test(keywordOf(first));
    let depth = 0;
    for (let token = this.#next(); token; token = this.#next()) {
      if (token.kind === 'newline') {
        if (depth <= 0 && !(spells(first, 'DDL') && this.#ddlClauseFollows())) break;
      } else if (!isLogin) {
        if (spells(token, ';')) break;
        depth += spells(token, '(') ? 1 : spells(token, ')') ? -1 : 0;
        tokens.push(token);
      }
    }
    if (depth > 0) throw new ParameterError(first, `a parenthesis of ${keywordOf(first)} is never closed`);
    return tokens;
  }

  #ddlClauseFollows(): boolean {
    const [one, two, three] = [-1, -2, -3].map((index) => this.#stack.at(index));
    if (/^(EXCLUDE|EVENTACTIONS|OPTYPE|OBJTYPE|OBJNAME|INSTR)$/.test(keywordOf(one))) return true;
    return (
      spells(one, 'INCLUDE') &&
      /^(ALL|MAPPED|UNMAPPED|OTHER|OPTYPE|OBJTYPE|OBJNAME|INSTR)$/.test(keywordOf(two)) &&
      (!three?.joined || spells(three, ','))
    );
  }

  /**
   * Takes the next token, expanding macros. An unknown `#word` is an ordinary name inside a statement, but an error at
   * the start of one.
   */
  #next(startsStatement = false): Pending | undefined {
    for (;;) {
      const token = this.#stack.pop();
      if (token?.kind !== 'word' || !token.text.startsWith('#')) return token;
      const macro = this.#macros.get(keywordOf(token));
      if (macro) this.#attempt(() => this.#expand(token, macro));
      else if (!startsStatement && !spells(this.#stack.at(-1), '(')) return token;
      else this.#attempt(() => this.#expand(token, undefined));
    }
  }

  #expand(call: Pending, macro: Macro | undefined): void {
    const values = this.#arguments(call);
    if (!macro) throw new ParameterError(call, `the macro ${call.text} is not defined before this line`);
    if (call.through?.includes(keywordOf(call))) throw new ParameterError(call, `the macro ${call.text} calls itself`);
    if (values.length !== macro.parameters.length) {
      throw new ParameterError(
        call,
        `the macro ${call.text} takes ${macro.parameters.length} values, not ${values.length}`,
      );
    }
    this.#spend(10, call);
    const through = [...(call.through ?? []), keywordOf(call)];
    const tokens = macro.body.flatMap((token): Pending[] => {
      const value = values[macro.parameters.indexOf(keywordOf(token))];
      this.#spend(value?.length ?? 1, call);
      return value ? joinedAs(token, value) : [pending(token, token.joined, through)];
    });
    this.#push(joinedAs(call, tokens));
  }

  #arguments(call: Token): Pending[][] {
    if (!spells(this.#stack.at(-1), '(')) return [];
    this.#stack.pop();
    const values: Pending[][] = [[]];
    for (let depth = 0; ; ) {
      const token = this.#stack.pop();
      if (!token) throw new ParameterError(call, `the call of ${call.text} is never closed`);
      const symbol = keywordOf(token);
      if (depth === 0 && symbol === ')') return values.length === 1 && values[0]?.length === 0 ? [] : values;
      if (symbol === '(' || symbol === '{') depth++;
      if (symbol === ')' || symbol === '}') depth--;
      if (depth === 0 && symbol === ',') values.push([]);
      else if (token.kind !== 'newline' && symbol !== '{' && symbol !== '}') values.at(-1)?.push(token);
    }
  }

  #define(first: Token): void {
    const tokens: Token[] = [];
    while (!(spells(tokens.at(-1), 'END') && spells(this.#stack.at(-1), ';'))) {
      const token = this.#stack.pop();
      if (!token) throw new ParameterError(first, 'MACRO must end with "END;"');
      tokens.push(token);
    }
    const begin = tokens.findIndex((token) => spells(token, 'BEGIN'));
    if (begin < 0) throw new ParameterError(first, 'MACRO has no BEGIN');
    const head = new Cursor([first, ...tokens.slice(0, begin).filter((token) => token.kind !== 'newline')]);
    const name = () => {
      if (!keywordOf(head.peek()).startsWith('#')) throw head.expected('a name that starts with #');
      return keywordOf(head.take('a name'));
    };
    head.expect('MACRO');
    const macroName = name();
    const parameters = head.accept('PARAMS') ? head.list(name) : [];
    head.expectEnd();
    const body = tokens.slice(begin + 1, -1);
    const from = body.findIndex((token) => token.kind !== 'newline');
    const to = body.findLastIndex((token) => token.kind !== 'newline');
    this.#macros.set(macroName, { parameters, body: from < 0 ? [] : body.slice(from, to + 1) });
  }

  /** GoldenGate resolves a path from its home folder, which is usually the one above the parameter file's. */
  #includedPath(first: Pending): string {
    const parts = this.#untilLineEnd(first).slice(1);
    const name = parts.map((token, index) => (index === 0 || token.joined ? '' : ' ') + token.text).join('');
    if (!name) throw new ParameterError(first, `${keywordOf(first)} names no file`);
    const including = first.through?.findLast((step) => !step.startsWith('#')) ?? this.#root;
    const folders = [dirname(including), dirname(this.#root), dirname(dirname(this.#root))];
    const paths = folders.map((folder) => resolve(folder, name.replaceAll('\\', '/')));
    return paths.find((path) => existsSync(path)) ?? (paths[0] as string);
  }

  #include(path: string, at: Pending): void {
    let real: string;
    let text: string;
    try {
      real = realpathSync(path);
      text = readText(real);
    } catch (error) {
      throw new ParameterError(at, `cannot read ${path}: ${messageOf(error)}`);
    }
    if (at.through?.includes(real)) throw new ParameterError(at, `${path} includes itself`);
    const through = [...(at.through ?? []), real];
    const tokens = tokenize(text, path, this.#budget);
    this.#spend(tokens.length + 100, at);
    this.#push(tokens.map((token) => pending(token, token.joined, through)));
  }

  #push(tokens: Pending[]): void {
    for (const token of tokens.reverse()) this.#stack.push(token);
  }

  #spend(tokens: number, at: Token): void {
    this.#budget -= tokens;
    if (this.#budget >= 0) return;
    this.#stack.length = 0;
    throw new ParameterError(at, `with its macros and includes the file grows past ${MAX_TOKENS} words`);
  }
}

function pending({ kind, text, place }: Token, joined: boolean, through: Pending['through']): Pending {
  return { kind, text, joined, place, through };
}

/** Lets `#schema.#table` become one name. */
function joinedAs(replaced: Token, tokens: readonly Pending[]): Pending[] {
  return tokens.map((token, index) => (index === 0 ? pending(token, replaced.joined, token.through) : token));
}
