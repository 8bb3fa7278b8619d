import type { DdlAction } from '../../../core/ddl.ts';
import type { Ddl, Transaction } from '../../../core/event.ts';
import type { SourceName } from '../../../core/table.ts';
import { type TokenReader, UnsupportedSqlError } from '../sql-tokens.ts';
import { readAlterClauses } from './alter.ts';
import { type DdlDialect, dialectOf, tokensOfDdl } from './dialect.ts';

// Written by hand because no SQL parser on npm reads Oracle's DDL, and because a parser fails on a storage clause that
// it does not know, where firn needs only the few words that say whether rows changed.

export interface CapturedDdl extends Pick<Ddl, 'statement' | 'object' | 'place'> {
  readonly transaction: Transaction;
  /** Absent if the record does not say. */
  readonly dialect?: DdlDialect;
}

/** The event for a statement in Oracle's or MySQL's spelling, with what the statement does to tables. */
export function ddlEvent({ dialect, ...ddl }: CapturedDdl): Ddl {
  const reader = new StatementReader(ddl.statement, ddl.object, dialect ?? dialectOf(ddl.statement, ddl.object));
  return { kind: 'ddl', ...ddl, actions: reader.actions() };
}

const UNKNOWN = 'firn cannot tell what it does to the rows';
const HARMLESS_VERBS = /^(COMMENT|GRANT|REVOKE|ANALYZE|OPTIMIZE|(NO)?AUDIT|(DIS)?ASSOCIATE|PURGE|FLUSH|SET|USE)$/;
/** Oracle's DROP TABLE first renames the table to such a name, and GoldenGate captures both statements. */
const RECYCLE_BIN = /^BIN\$.+\$\d+$/;

class StatementReader {
  readonly #tokens: TokenReader;
  readonly #object: SourceName | null;
  readonly #dialect: DdlDialect;
  /** The table that the statement is about, so far as it has been read. */
  #subject: SourceName | undefined;

  constructor(statement: string, object: SourceName | null, dialect: DdlDialect) {
    this.#tokens = tokensOfDdl(statement, dialect);
    this.#object = object;
    this.#dialect = dialect;
    this.#subject = object ?? undefined;
  }

  actions(): DdlAction[] {
    try {
      return this.#statement();
    } catch (error) {
      if (!(error instanceof UnsupportedSqlError)) throw error;
      return [{ kind: 'unsupported', table: this.#subject, reason: error.message || UNKNOWN }];
    }
  }

  #statement(): DdlAction[] {
    const tokens = this.#tokens;
    if (tokens.take('CREATE')) return this.#create();
    if (tokens.take('ALTER')) return this.#alter();
    if (tokens.take('DROP')) return this.#drop();
    if (tokens.take('RENAME')) return this.#rename();
    if (tokens.take('TRUNCATE CLUSTER')) throw new UnsupportedSqlError();
    if (tokens.take('TRUNCATE TABLE', 'TRUNCATE')) return this.#truncate();
    if (tokens.take('FLASHBACK TABLE', 'REPAIR TABLE')) {
      return tokens.list().map((item) => ({ kind: 'unsupported', table: this.#table(item), reason: UNKNOWN }));
    }

    if (HARMLESS_VERBS.test(tokens.keyword) || !this.#object) return [];
    throw new UnsupportedSqlError();
  }

  #truncate(): DdlAction[] {
    const table = this.#table(this.#tokens);
    if (this.#tokens.has('CASCADE')) {
      this.#subject = undefined;
      throw new UnsupportedSqlError('it also empties the tables that refer to this one');
    }
    return [{ kind: 'truncate', table }];
  }

  #create(): DdlAction[] {
    const tokens = this.#tokens;
    const replaces = tokens.take('OR REPLACE');
    if (replaces && tokens.take('DATABASE', 'SCHEMA')) return [{ kind: 'dropSchema', schema: tokens.identifier() }];
    tokens.skipAll('IMMUTABLE', 'BLOCKCHAIN', 'SHARDED', 'DUPLICATED');
    if (!tokens.take('TABLE', 'MATERIALIZED VIEW') || tokens.take('LOG ON')) return [];
    tokens.take('IF NOT EXISTS');
    const table = this.#table(tokens);
    const actions: DdlAction[] = [...(replaces ? [{ kind: 'drop', table } as const] : []), { kind: 'create', table }];
    // MySQL logs the rows of such a table one by one. Oracle does not.
    if (this.#dialect === 'mysql' || !tokens.has('SELECT')) return actions;
    return [...actions, { kind: 'unsupported', table, reason: 'it fills the table with rows that no record shows' }];
  }

  #drop(): DdlAction[] {
    const tokens = this.#tokens;
    const object = tokens.take('TABLE', 'TABLES', 'MATERIALIZED VIEW', 'DATABASE', 'SCHEMA', 'USER', 'TABLESPACE');
    if (!object || tokens.take('LOG ON', 'LINK') || tokens.has('PRESERVE TABLE')) return [];
    tokens.take('IF EXISTS');
    if (object === 'TABLESPACE') {
      if (!tokens.has('INCLUDING CONTENTS')) return [];
      return [{ kind: 'unsupported', reason: 'it drops tables without naming them' }];
    }
    if (object === 'USER' && !tokens.has('CASCADE')) return [];
    if (/^(DATABASE|SCHEMA|USER)$/.test(object)) return [{ kind: 'dropSchema', schema: tokens.identifier() }];
    return tokens.list().map((item) => ({ kind: 'drop', table: this.#table(item) }));
  }

  #rename(): DdlAction[] {
    if (this.#tokens.take('USER')) return [];
    this.#tokens.skipAll('TABLE', 'TABLES', 'IF EXISTS');
    return this.#tokens.list().flatMap((pair) => {
      const table = this.#table(pair);
      pair.until('TO');
      pair.expect('TO');
      return this.#renameTo(table, pair);
    });
  }

  #renameTo(table: SourceName, tokens: TokenReader): DdlAction[] {
    const to = this.#name(tokens, this.#dialect === 'oracle' ? table : (this.#object ?? table));
    return RECYCLE_BIN.test(to.name) ? [] : [{ kind: 'rename', table, to }];
  }

  #alter(): DdlAction[] {
    const tokens = this.#tokens;
    const ignoresErrors = tokens.skipAll('ONLINE', 'IGNORE').includes('IGNORE');
    if (!tokens.take('TABLE')) return [];
    tokens.take('IF EXISTS');
    const table = this.#table(tokens);
    if (ignoresErrors) throw new UnsupportedSqlError('it deletes the rows that break a new constraint');
    if (tokens.has('EXCHANGE PARTITION') || tokens.has('EXCHANGE SUBPARTITION')) return this.#exchange(table);
    const { columns, newName } = readAlterClauses(tokens, this.#dialect);
    return [
      ...(columns.length > 0 ? [{ kind: 'alter', table, columns } as const] : []),
      ...(newName ? this.#renameTo(table, newName) : []),
    ];
  }

  /** The rows of both tables change. */
  #exchange(table: SourceName): DdlAction[] {
    this.#tokens.until('WITH');
    this.#tokens.expect('WITH TABLE');
    const reason = 'it moved the rows of a partition, and no record says which they were';
    return [table, this.#name(this.#tokens, table)].map((each) => ({ kind: 'unsupported', table: each, reason }));
  }

  #table(tokens: TokenReader): SourceName {
    this.#subject = this.#name(tokens, this.#object);
    return this.#subject;
  }

  /** Reads a table's name, and takes the parts that it leaves out from `context`. The record's own spelling wins. */
  #name(tokens: TokenReader, context: SourceName | null): SourceName {
    const parts = [tokens.identifier()];
    while (tokens.take('.')) parts.unshift(tokens.identifier());
    const [name = '', schema = context?.schema, catalog = context?.catalog] = parts;
    if (schema === undefined && !context) throw new UnsupportedSqlError('its record does not name the schema');
    const object = this.#object;
    const isSchema = object?.schema?.toUpperCase() === schema?.toUpperCase();
    if (object && isSchema && object.name.toUpperCase() === name.toUpperCase()) return object;
    return { ...(catalog !== undefined && { catalog }), schema: isSchema ? object?.schema : schema, name };
  }
}
