import { type SqlMode, type TokenReader, UnsupportedSqlError } from '../../formats/sql-tokens.ts';
import { implicitDefault } from '../defaults.ts';
import type { DefinedColumn, MysqlDefinition } from '../definition.ts';
import { keepsValues } from '../types.ts';
import { type ColumnDeclaration, declaredDefault, readCharset, readColumn, readLiteral } from './column.ts';

export interface AlterResult {
  /** Absent where the statement could not be followed. */
  readonly next?: MysqlDefinition;
  /** Why the rows must be copied again. */
  readonly reason?: string;
}

export interface AlterSession extends SqlMode {
  /** Strict mode: the ALTER fails on a value that does not fit, instead of changing it. */
  readonly strict: boolean;
}

const INDEXES = ['INDEX', 'KEY', 'UNIQUE', 'FULLTEXT', 'SPATIAL', 'FOREIGN', 'CHECK', 'CONSTRAINT'];
/** Clauses that change neither a row nor a column, whatever follows these words. */
const HARMLESS_CLAUSES = [
  ...['ADD', 'COALESCE', 'REBUILD', 'OPTIMIZE', 'ANALYZE', 'CHECK'].map((verb) => `${verb} PARTITION`),
  ...['INDEX', 'KEY', 'CHECK', 'CONSTRAINT'].map((object) => `ALTER ${object}`),
  ...['RENAME INDEX', 'RENAME KEY', 'PARTITION BY', 'REMOVE PARTITIONING'],
];
const HARMLESS_OPTION =
  /^(ALGORITHM|LOCK|COMMENT|AUTO_INCREMENT|ROW_FORMAT|KEY_BLOCK_SIZE|STATS_\w+|COMPRESSION|ENCRYPT\w+|PAGE_COMPRESS\w+|TABLESPACE|M(AX|IN)_ROWS|AVG_ROW_LENGTH)$/;

const isNamed = (name: string) => (column: { readonly name: string }) =>
  column.name.toLowerCase() === name.toLowerCase();

/** Applies the clauses of an ALTER TABLE to a definition. Any clause that it does not know means a new copy. */
export function alter(known: MysqlDefinition, clauses: readonly TokenReader[], session: AlterSession): AlterResult {
  try {
    return new Alteration(known, session).apply(clauses);
  } catch (error) {
    if (error instanceof UnsupportedSqlError) return { reason: 'it was altered in a way that firn does not follow' };
    throw error;
  }
}

/** One ALTER TABLE. As in the server, a clause refers to a column by its old name, but AFTER by its new one. */
class Alteration {
  readonly #known: MysqlDefinition;
  readonly #session: AlterSession;
  /** What becomes of the old columns, by id. Null drops one. */
  readonly #changed = new Map<number, DefinedColumn | null>();
  readonly #placed: { readonly column: DefinedColumn; readonly after: ColumnDeclaration['after'] }[] = [];
  /** A new default character set holds for every column that the statement declares, so those are read last. */
  readonly #declarations: (() => void)[] = [];
  #charset: string;
  #width: number;
  #reason: string | undefined;

  constructor(known: MysqlDefinition, session: AlterSession) {
    this.#known = known;
    this.#session = session;
    this.#charset = known.charset;
    this.#width = known.width;
  }

  apply(clauses: readonly TokenReader[]): AlterResult {
    for (const clause of clauses) this.#clause(clause);
    for (const declare of this.#declarations) declare();
    const columns = this.#resultingColumns();
    return {
      next: { ...this.#known, columns, charset: this.#charset, width: this.#width },
      reason: this.#reason,
    };
  }

  #resultingColumns(): DefinedColumn[] {
    let columns = this.#known.columns.flatMap((old) =>
      this.#changed.has(old.id) ? (this.#changed.get(old.id) ?? []) : old,
    );
    for (const { column, after } of this.#placed) {
      columns = columns.filter(({ id }) => id !== column.id);
      columns.splice(insertionIndex(columns, after), 0, column);
    }
    const names = new Set(columns.map(({ name }) => name.toLowerCase()));
    if (names.size < columns.length) throw new UnsupportedSqlError();
    return columns;
  }

  #clause(tokens: TokenReader): void {
    if (tokens.take(...HARMLESS_CLAUSES)) return;
    // Reorganizing can drop rows only from LIST partitions.
    if (tokens.take('REORGANIZE PARTITION') && !tokens.has('VALUES IN') && tokens.has('INTO')) return;
    const verb = tokens.take('ADD', 'DROP', 'MODIFY', 'CHANGE', 'RENAME COLUMN', 'ALTER');
    if (!verb) this.#options(tokens);
    else if (tokens.take('COLUMN')) this.#columnClause(verb, tokens);
    else if (/^(PRIMARY|PARTITION|SYSTEM|PERIOD|VECTOR)$/.test(tokens.keyword)) throw new UnsupportedSqlError();
    else if (tokens.take(...INDEXES)) this.#indexClause(verb, tokens);
    else this.#columnClause(verb, tokens);
  }

  /** An index or a constraint matters only if it may be the table's key. */
  #indexClause(verb: string, tokens: TokenReader): void {
    const names = tokens.mentions('').map(({ name }) => name.toUpperCase());
    if (names.includes('PRIMARY') || (verb === 'DROP' && this.#known.borrowsKey)) throw new UnsupportedSqlError();
  }

  #columnClause(verb: string, tokens: TokenReader): void {
    const isOptional = tokens.take('IF EXISTS', 'IF NOT EXISTS') !== undefined;
    if (verb === 'ADD') this.#addColumns(tokens, isOptional);
    else this.#changeColumn(verb, tokens, isOptional);
  }

  #addColumns(tokens: TokenReader, isOptional: boolean): void {
    const isList = tokens.keyword === '(';
    for (const item of isList ? tokens.group().list() : [tokens]) {
      if (isList && item.take(...INDEXES, 'PRIMARY')) throw new UnsupportedSqlError();
      this.#declarations.push(() => this.#add(item, isOptional));
    }
  }

  #changeColumn(verb: string, tokens: TokenReader, isOptional: boolean): void {
    // MODIFY names the column once, as the start of its new declaration.
    const name = verb === 'MODIFY' ? tokens.peek : tokens.next();
    const old = this.#known.columns.find(isNamed(name?.text ?? ''));
    if (!old && isOptional && this.#declarations.length === 0) return;
    if (!old || this.#changed.has(old.id)) throw new UnsupportedSqlError();
    this.#changed.set(old.id, null);
    if (verb === 'MODIFY' || verb === 'CHANGE') {
      this.#declarations.push(() => this.#redeclare(old, tokens));
      return;
    }
    if (verb === 'DROP' && old.key) throw new UnsupportedSqlError();
    if (verb === 'ALTER') this.#changed.set(old.id, withDefault(old, tokens, this.#session));
    if (verb === 'RENAME COLUMN') {
      tokens.expect('TO');
      this.#changed.set(old.id, { ...old, name: tokens.identifier() });
    }
    tokens.take('RESTRICT', 'CASCADE');
    if (!tokens.done) throw new UnsupportedSqlError();
  }

  #options(tokens: TokenReader): void {
    while (!tokens.done) {
      if (tokens.take('DEFAULT', 'FORCE', 'ENABLE KEYS', 'DISABLE KEYS', 'WITH VALIDATION', 'WITHOUT VALIDATION'))
        continue;
      const charset = readCharset(tokens);
      if (charset) {
        this.#charset = charset;
        continue;
      }
      const option = tokens.identifier().toUpperCase();
      tokens.take('=');
      const value = tokens.next().text.toUpperCase();
      const isRebuild = option === 'ENGINE' && value === 'INNODB' && this.#known.transactional;
      if (!isRebuild && !HARMLESS_OPTION.test(option)) throw new UnsupportedSqlError();
    }
  }

  #add(tokens: TokenReader, isOptional: boolean): void {
    const { column, after } = readColumn(tokens, this.#charset, this.#session);
    const old = this.#known.columns.find(isNamed(column.name));
    if (old && isOptional) {
      if (this.#changed.has(old.id)) throw new UnsupportedSqlError();
      return;
    }
    this.#placed.push({ column: { ...column, id: ++this.#width, key: false }, after });
    if (column.default === undefined)
      this.#reason ??= `the server computed the values of its new column ${column.name}`;
  }

  #redeclare(old: DefinedColumn, tokens: TokenReader): void {
    const { column: declared, after } = readColumn(tokens, this.#charset, this.#session);
    if (old.key && this.#known.borrowsKey && declared.nullable) throw new UnsupportedSqlError();
    const column = { ...declared, id: old.id, key: old.key, nullable: declared.nullable && !old.key };
    if (old.key && column.default === null) column.default = implicitDefault(column);
    const refusesNull = this.#session.strict && this.#known.transactional && !column.type.startsWith('timestamp');
    const losesNulls = old.nullable && !column.nullable && !refusesNull;
    const isRecomputed = (column.derived && column.derived !== old.derived) || old.derived === 'formula';
    if (losesNulls || isRecomputed || !keepsValues(old, column)) {
      this.#reason ??= `the values of its column ${column.name} may have been converted`;
    }
    this.#changed.set(old.id, column);
    if (after !== undefined) this.#placed.push({ column, after });
  }
}

/** Where a column goes: last by default, first for `null`, or after the column named. */
function insertionIndex(columns: readonly DefinedColumn[], after: ColumnDeclaration['after']): number {
  if (after === undefined) return columns.length;
  if (after === null) return 0;
  const index = columns.findIndex(isNamed(after));
  if (after && index < 0) throw new UnsupportedSqlError();
  return index + 1;
}

function withDefault(column: DefinedColumn, tokens: TokenReader, mode: SqlMode): DefinedColumn {
  if (tokens.take('SET VISIBLE', 'SET INVISIBLE')) return column;
  if (tokens.take('DROP DEFAULT')) return { ...column, default: implicitDefault(column) };
  tokens.expect('SET DEFAULT');
  const literal = readLiteral(tokens);
  return { ...column, default: literal ? declaredDefault(column, literal, mode) : undefined };
}
