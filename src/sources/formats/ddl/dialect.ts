import type { SourceName } from '../../../core/table.ts';
import { TokenReader, tokenize } from '../sql-tokens.ts';

export type DdlDialect = 'oracle' | 'mysql';

/**
 * For records that do not say which database wrote them. The statement's spelling decides where it can, and else the
 * table's name, which Oracle keeps in upper case.
 */
export function dialectOf(statement: string, object: SourceName | null): DdlDialect {
  const code = statement.replace(/'[^']*'/g, "''");
  if (/`|\b(ADD|MODIFY|CHANGE)\s+COLUMN\b/i.test(code)) return 'mysql';
  if (/\b(N?VARCHAR2|NUMBER\s*\()|\b(TABLE|COLUMN)\s+"|\bADD\s*\(\s*"/i.test(code)) return 'oracle';
  return object && /\p{Ll}/u.test(`${object.schema ?? ''}${object.name}`) ? 'mysql' : 'oracle';
}

/** The statement's tokens. Oracle's unquoted names are in upper case, as its records have them. */
export function tokensOfDdl(statement: string, dialect: DdlDialect): TokenReader {
  if (dialect === 'mysql') return new TokenReader(tokenize(statement, { mariadb: true })).until(';');
  const tokens = tokenize(statement, {
    mariadb: false,
    ansiQuotes: true,
    noBackslashEscapes: true,
    hashIsLetter: true,
  });
  const folded = tokens.map((token) => (token.kind === 'word' ? { ...token, text: token.text.toUpperCase() } : token));
  return new TokenReader(folded).until(';');
}
