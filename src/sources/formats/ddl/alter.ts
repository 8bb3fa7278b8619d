import type { ColumnChange } from '../../../core/ddl.ts';
import { type TokenReader, UnsupportedSqlError } from '../sql-tokens.ts';
import { addedColumn, conversionOf } from './column.ts';
import type { DdlDialect } from './dialect.ts';

export interface AlterClauses {
  readonly columns: ColumnChange[];
  /** The tokens of the table's new name. */
  newName?: TokenReader;
}

const words = (text: string) => new Set(text.trim().split(/\s+/));

/** After ADD, DROP, MODIFY, ALTER or RENAME, these begin something that is not a column. */
const CONSTRAINTS = ['CONSTRAINT', 'PRIMARY KEY', 'UNIQUE', 'FOREIGN KEY', 'CHECK', 'INDEX'];
const NOT_COLUMNS = {
  mysql: [...CONSTRAINTS, 'KEY', 'FULLTEXT', 'SPATIAL', 'PARTITION'],
  // biome-ignore format: a list of words
  oracle: [
    ...CONSTRAINTS, 'SUPPLEMENTAL LOG', 'PARTITION', 'SUBPARTITION', 'LOB (', 'DEFAULT ATTRIBUTES', 'UNUSED COLUMNS',
    'COLUMNS CONTINUE',
  ],
};

/** The first words of clauses about storage, logging, indexes and the like. None changes a row. */
const HARMLESS = words(`
  ALGORITHM ALLOCATE ANALYZE ANNOTATIONS AUTO_INCREMENT AVG_ROW_LENGTH CACHE CHARACTER CHARSET CHECK CHECKSUM COALESCE
  COLLATE COLUMN COMMENT COMPRESS COMPRESSION DEALLOCATE DEFAULT DISABLE ENABLE ENCRYPTION FLASHBACK FORCE INITRANS
  INMEMORY KEY_BLOCK_SIZE LOCK LOGGING MAXTRANS MAX_ROWS MERGE MINIMIZE MIN_ROWS MONITORING MOVE NO NOCACHE NOCOMPRESS
  NOLOGGING NOMONITORING NOPARALLEL OPTIMIZE ORDER PARALLEL PARTITION PCTFREE PCTUSED READ REBUILD REMOVE RESULT_CACHE
  ROW ROW_FORMAT SHRINK SPLIT STATS_AUTO_RECALC STATS_PERSISTENT STATS_SAMPLE_PAGES STORAGE TABLESPACE UPGRADE WITH
  WITHOUT
`);
const HARMLESS_PHRASES = [
  ...['SET INTERVAL', 'SET STORE', 'SET PARTITIONING', 'SET SUBPARTITION TEMPLATE'],
  ...['ENGINE = INNODB', 'ENGINE INNODB', 'CONVERT TO CHARACTER SET UTF8MB4', 'CONVERT TO CHARSET UTF8MB4'],
];
const REMOVES_PARTITION = ['DROP', 'TRUNCATE'].flatMap((verb) =>
  ['PARTITION', 'PARTITIONS', 'SUBPARTITION', 'SUBPARTITIONS'].map((object) => `${verb} ${object}`),
);

/** Reads what follows the table's name in ALTER TABLE. It throws `UnsupportedSqlError` at a clause that it cannot follow. */
export function readAlterClauses(tokens: TokenReader, dialect: DdlDialect): AlterClauses {
  if (REMOVES_PARTITION.some((phrase) => tokens.has(phrase)) || tokens.has('INCLUDING ROWS')) {
    throw new UnsupportedSqlError('it moved the rows of a partition, and no record says which they were');
  }
  const result: AlterClauses = { columns: [] };
  for (const clause of dialect === 'mysql' ? tokens.list() : oracleClauses(tokens)) readClause(clause, dialect, result);
  return result;
}

/** Oracle puts nothing between its clauses, so each ends where a reserved word begins the next. */
function oracleClauses(tokens: TokenReader): TokenReader[] {
  const clauses: TokenReader[] = [];
  while (!tokens.done) clauses.push(tokens.untilNext('ADD', 'MODIFY', 'DROP', 'RENAME', 'SET UNUSED'));
  return clauses;
}

function readClause(clause: TokenReader, dialect: DdlDialect, result: AlterClauses): void {
  const verb = clause.take('ADD', 'DROP', 'SET UNUSED', 'MODIFY', 'CHANGE', 'RENAME', 'ALTER');
  if (!verb) {
    // MySQL can reorganize rows out of existence only in LIST partitions.
    const reorganizes = clause.keyword === 'REORGANIZE' && clause.has('INTO') && !clause.has('VALUES IN');
    const losesRows = clause.has('BLACKHOLE');
    if (losesRows || !(reorganizes || HARMLESS.has(clause.keyword) || clause.take(...HARMLESS_PHRASES)))
      throw new UnsupportedSqlError();
    return;
  }
  const saysColumn = clause.take('COLUMN');
  if (!saysColumn && clause.take(...NOT_COLUMNS[dialect])) return;
  if (verb === 'RENAME' && !saysColumn) {
    clause.take('TO', 'AS');
    result.newName = clause;
    return;
  }
  const isOptional = clause.take('IF EXISTS', 'IF NOT EXISTS') !== undefined;
  for (const item of clause.keyword === '(' ? clause.group().list() : [clause]) {
    if (item !== clause && item.take(...NOT_COLUMNS[dialect])) continue;
    const change = columnChange(verb, item, dialect);
    if (change?.kind === 'add' && isOptional) {
      if (change.value !== null) throw new UnsupportedSqlError('it does not say whether the column was there already');
    } else if (change) result.columns.push(change);
  }
}

/** Undefined if the clause changes neither the column's name nor its values. */
function columnChange(verb: string, tokens: TokenReader, dialect: DdlDialect): ColumnChange | undefined {
  const name = tokens.identifier();
  switch (verb) {
    case 'ADD':
      return { kind: 'add', name, ...addedColumn(tokens, dialect) };
    case 'DROP':
    case 'SET UNUSED':
      return { kind: 'drop', name };
    case 'RENAME':
      tokens.expect('TO');
      return { kind: 'change', name, newName: tokens.identifier() };
    case 'ALTER':
      tokens.expect('SET DEFAULT', 'DROP DEFAULT', 'SET VISIBLE', 'SET INVISIBLE');
      return undefined;
    default: {
      const newName = verb === 'CHANGE' ? tokens.identifier() : name;
      const convertedTo = conversionOf(tokens, dialect);
      return convertedTo || newName !== name ? { kind: 'change', name, newName, convertedTo } : undefined;
    }
  }
}
