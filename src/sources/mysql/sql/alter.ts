import { defaultOf, implicitDefault } from '../defaults.ts';
import type { DefinedColumn, Definition } from '../definition.ts';
import { keepsValues } from '../types.ts';
import { type Declared, readCharset, readColumn, readLiteral } from './column.ts';
import { type Dialect, Unreadable, type Words } from './tokens.ts';

export interface Altered {
  /** Absent where the statement could not be followed. */
  readonly next?: Definition;
  /** Why the rows must be copied again. */
  readonly reason?: string;
}

export interface AlterSession extends Dialect {
  /** It fails on a value that does not fit, where another session would change the value. */
  readonly strict: boolean;
  readonly logsCascades: boolean;
}

const INDEXES = ['INDEX', 'KEY', 'UNIQUE', 'FULLTEXT', 'SPATIAL', 'FOREIGN', 'CHECK', 'CONSTRAINT'];
/** Clauses that change neither a row nor a column, whatever follows these words. */
const INERT = [
  ...['ADD', 'COALESCE', 'REBUILD', 'OPTIMIZE', 'ANALYZE', 'CHECK'].map((verb) => `${verb} PARTITION`),
  ...['INDEX', 'KEY', 'CHECK', 'CONSTRAINT'].map((object) => `ALTER ${object}`),
  ...['RENAME INDEX', 'RENAME KEY', 'PARTITION BY', 'REMOVE PARTITIONING'],
];
const INERT_OPTION =
  /^(ALGORITHM|LOCK|COMMENT|AUTO_INCREMENT|ROW_FORMAT|KEY_BLOCK_SIZE|STATS_\w+|COMPRESSION|ENCRYPT\w+|PAGE_COMPRESS\w+|TABLESPACE|M(AX|IN)_ROWS|AVG_ROW_LENGTH)$/;

const isNamed = (name: string) => (column: { readonly name: string }) =>
  column.name.toLowerCase() === name.toLowerCase();

/** Works out what the clauses of an ALTER TABLE make of a definition. Whatever it does not know means a new copy. */
export function alter(known: Definition, clauses: readonly Words[], session: AlterSession): Altered {
  try {
    return new Alteration(known, session).apply(clauses);
  } catch (error) {
    if (error instanceof Unreadable) return { reason: 'it was altered in a way that firn does not follow' };
    throw error;
  }
}

/** As in the server, a clause names a column as it was before the statement, but AFTER names one as it will be. */
class Alteration {
  readonly #known: Definition;
  readonly #session: AlterSession;
  /** What becomes of the old columns, by id. Null drops one. */
  readonly #changed = new Map<number, DefinedColumn | null>();
  readonly #placed: { readonly column: DefinedColumn; readonly after: Declared['after'] }[] = [];
  /** A new default character set holds for every column that the statement declares, so those are read last. */
  readonly #declarations: (() => void)[] = [];
  #charset: string;
  #width: number;
  #reason: string | undefined;
  #cascades: true | undefined;

  constructor(known: Definition, session: AlterSession) {
    this.#known = known;
    this.#session = session;
    this.#charset = known.charset;
    this.#width = known.width;
    this.#cascades = known.cascades;
  }

  apply(clauses: readonly Words[]): Altered {
    for (const clause of clauses) this.#clause(clause);
    for (const declare of this.#declarations) declare();
    let columns = this.#known.columns.flatMap((old) =>
      this.#changed.has(old.id) ? (this.#changed.get(old.id) ?? []) : old,
    );
    for (const { column, after } of this.#placed) {
      columns = columns.filter(({ id }) => id !== column.id);
      const at = after === undefined ? columns.length : after === null ? 0 : columns.findIndex(isNamed(after)) + 1;
      if (after && at === 0) throw new Unreadable();
      columns.splice(at, 0, column);
    }
    if (new Set(columns.map(({ name }) => name.toLowerCase())).size < columns.length) throw new Unreadable();
    return {
      next: { ...this.#known, columns, charset: this.#charset, width: this.#width, cascades: this.#cascades },
      reason: this.#reason,
    };
  }

  #clause(words: Words): void {
    if (words.take(...INERT)) return;
    // Only a list can be reorganized so as to leave rows out.
    if (words.take('REORGANIZE PARTITION') && !words.has('VALUES IN') && words.has('INTO')) return;
    const verb = words.take('ADD', 'DROP', 'MODIFY', 'CHANGE', 'RENAME COLUMN', 'ALTER');
    if (!verb) {
      this.#options(words);
      return;
    }
    if (!words.take('COLUMN')) {
      if (/^(PRIMARY|PARTITION|SYSTEM|PERIOD|VECTOR)$/.test(words.keyword)) throw new Unreadable();
      if (words.take(...INDEXES)) {
        if (!this.#session.logsCascades && (words.has('CASCADE') || words.has('SET NULL'))) this.#cascades = true;
        const names = words.mentions('').map(({ name }) => name.toUpperCase());
        if (names.includes('PRIMARY') || (verb === 'DROP' && this.#known.borrowsKey)) throw new Unreadable();
        return;
      }
    }
    const isOptional = words.take('IF EXISTS', 'IF NOT EXISTS') !== undefined;
    if (verb === 'ADD') {
      for (const item of words.keyword === '(' ? words.group().list() : [words]) {
        if (item !== words && item.take(...INDEXES, 'PRIMARY')) throw new Unreadable();
        this.#declarations.push(() => this.#add(item, isOptional));
      }
      return;
    }
    const old = this.#known.columns.find(isNamed((verb === 'MODIFY' ? words.peek : words.next())?.text ?? ''));
    if (!old && isOptional && this.#declarations.length === 0) return;
    if (!old || this.#changed.has(old.id)) throw new Unreadable();
    this.#changed.set(old.id, null);
    if (verb === 'MODIFY' || verb === 'CHANGE') {
      this.#declarations.push(() => this.#redeclare(old, words));
      return;
    }
    if (verb === 'DROP' && old.key) throw new Unreadable();
    if (verb === 'ALTER') this.#changed.set(old.id, withDefault(old, words));
    else if (verb !== 'DROP') {
      words.expect('TO');
      this.#changed.set(old.id, { ...old, name: words.identifier() });
    }
    words.take('RESTRICT', 'CASCADE');
    if (!words.done) throw new Unreadable();
  }

  #options(words: Words): void {
    while (!words.done) {
      if (words.take('DEFAULT', 'FORCE', 'ENABLE KEYS', 'DISABLE KEYS', 'WITH VALIDATION', 'WITHOUT VALIDATION'))
        continue;
      const charset = readCharset(words);
      if (charset) {
        this.#charset = charset;
        continue;
      }
      const option = words.identifier().toUpperCase();
      words.take('=');
      const value = words.next().text.toUpperCase();
      const isRebuild = option === 'ENGINE' && value === 'INNODB' && this.#known.transactional;
      if (!isRebuild && !INERT_OPTION.test(option)) throw new Unreadable();
    }
  }

  #add(words: Words, isOptional: boolean): void {
    const { column, after } = readColumn(words, this.#charset, this.#session);
    const old = this.#known.columns.find(isNamed(column.name));
    if (old && isOptional) {
      if (this.#changed.has(old.id)) throw new Unreadable();
      return;
    }
    this.#placed.push({ column: { ...column, id: ++this.#width, key: false }, after });
    if (column.default === undefined)
      this.#reason ??= `the server computed the values of its new column ${column.name}`;
  }

  #redeclare(old: DefinedColumn, words: Words): void {
    const { column: declared, after } = readColumn(words, this.#charset, this.#session);
    if (old.key && this.#known.borrowsKey && declared.nullable) throw new Unreadable();
    const column = { ...declared, id: old.id, key: old.key, nullable: declared.nullable && !old.key };
    if (old.key && column.default === null) column.default = implicitDefault(column);
    const refusesNull = this.#session.strict && this.#known.transactional && !column.type.startsWith('timestamp');
    const losesNulls = old.nullable && !column.nullable && !refusesNull;
    if (
      losesNulls ||
      (column.derived && column.derived !== old.derived) ||
      old.derived === 'formula' ||
      !keepsValues(old, column)
    ) {
      this.#reason ??= `the values of its column ${column.name} may have been converted`;
    }
    this.#changed.set(old.id, column);
    if (after !== undefined) this.#placed.push({ column, after });
  }
}

function withDefault(column: DefinedColumn, words: Words): DefinedColumn {
  if (words.take('SET VISIBLE', 'SET INVISIBLE')) return column;
  if (words.take('DROP DEFAULT')) return { ...column, default: implicitDefault(column) };
  words.expect('SET DEFAULT');
  const literal = readLiteral(words);
  return { ...column, default: literal ? defaultOf(column, literal) : undefined };
}
