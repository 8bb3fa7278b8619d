import { percentDecoded } from '../../config/reader.ts';
import { ValueProblem } from '../../config/reference.ts';
import type { Context, Key, ValueType } from '../../config/section.ts';
import { nearest } from '../../config/suggestions.ts';

export interface JdbcUrl {
  readonly host: string;
  readonly port: number | undefined;
  /** By lower-case name. */
  readonly parameters: ReadonlyMap<string, string>;
}

const JDBC_EXAMPLE = 'jdbc:snowflake://myorg-myaccount.snowflakecomputing.com/?warehouse=WH&db=DB';

/** Splits by hand because a `#` or `+` in a JDBC value stands for itself, unlike in a web URL. */
export function parseJdbcUrl(url: string): JdbcUrl {
  const [, host, port, query = ''] =
    /^jdbc:snowflake:\/\/([\w.-]+|\[[\da-f:]+\])(?::(\d+))?\/?(?:\?(.*))?$/is.exec(url) ?? [];
  if (!host) throw new ValueProblem('is not a Snowflake JDBC URL', `Write it as ${JDBC_EXAMPLE}`);
  if (port && (Number(port) < 1 || Number(port) > 65_535)) {
    throw new ValueProblem('has a port out of range', 'Give a port from 1 to 65535.');
  }
  const parameters = new Map<string, string>();
  for (const pair of query.split(/&(?:amp;)?/).filter((each) => each.trim())) {
    const [, name, value = ''] = /^\s*([A-Za-z][\w.]*)\s*=(.*)$/s.exec(pair) ?? [];
    if (!name) throw new ValueProblem('has a parameter that is not name=value', 'Write an & inside a value as %26.');
    if (value.trim()) parameters.set(name.toLowerCase(), percentDecoded(value.trim()));
  }
  return { host, port: port ? Number(port) : undefined, parameters };
}

/** Hands out a URL's parameters one by one, so that what remains at the end is known to be nobody's. */
export class JdbcParameters {
  readonly #left: Map<string, string>;
  readonly #asked: string[] = [];
  readonly #key: Key<unknown>;
  readonly #context: Context;

  constructor(url: JdbcUrl, key: Key<unknown>, context: Context) {
    this.#left = new Map(url.parameters);
    this.#key = key;
    this.#context = context;
  }

  /** The value of the first of the names that the URL has. */
  take<T>(type: ValueType<T>, ...names: string[]): T | undefined {
    this.#asked.push(...names);
    const found = names.flatMap((name) => this.#left.get(name.toLowerCase()) ?? []);
    for (const name of names) this.#left.delete(name.toLowerCase());
    if (found.length === 0) return undefined;
    const { data, error } = type.safeParse(found[0]);
    if (error) this.problem(`has an invalid ${names[0]}`, `The value ${error.issues[0]?.message}.`);
    return data;
  }

  /** Leaves out, and reports, near misses: a misspelt password must not travel in SQL as a session parameter. */
  rest(): [name: string, value: string][] {
    return [...this.#left].filter(([given]) => {
      const { name, edits } = nearest(given, this.#asked);
      if (edits > (given.length > 5 ? 2 : 1)) return true;
      this.problem(`has the unknown parameter ${given}`, `Did you mean ${name}?`);
      return false;
    });
  }

  /** The property that messages about the login name. */
  get key(): Key<unknown> {
    return this.#key;
  }

  problem(message: string, fix: string): void {
    this.#context.problem(this.#key, message, fix);
  }

  warn(message: string, fix: string): void {
    this.#context.warn(this.#key, message, fix);
  }

  note(message: string): void {
    this.#context.note(this.#key, message);
  }
}
