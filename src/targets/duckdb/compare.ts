import { type CompareSql, castToText } from '../../sql/compare.ts';
import { DUCKDB_IDIOMS } from '../../sql/current-state/query.ts';

export const DUCKDB_COMPARE: CompareSql = {
  join: (texts) => `concat(${texts.join(", ',', ")})`,
  bytes: (text) => `strlen(${text})`,
  digest: (text) => `sha256(${text})`,
  hash: (text) => `CAST('0x' || substr(sha256(${text}), 1, 15) AS BIGINT)`,
  // Printing an instant in the session's zone goes through a calendar library, and takes several times as long.
  temporal: (value, kind) =>
    kind === 'timestamptz'
      ? `CASE WHEN isfinite(${value}) THEN ${castToText(`make_timestamp(epoch_us(${value}))`)} || '+00' ELSE ${castToText(value)} END`
      : castToText(value),
  hex: (binary) => `lower(hex(${binary}))`,
  idioms: DUCKDB_IDIOMS,
};
