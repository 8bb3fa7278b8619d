import { type CompareSql, castToText, trimZeros } from '../../sql/compare.ts';
import { SNOWFLAKE_IDIOMS } from '../../sql/current-state/query.ts';

const [DAY, CLOCK] = ['YYYY-MM-DD', 'HH24:MI:SS.FF9'];
const digest = (text: string) => `SHA2(${text}, 256)`;

export const SNOWFLAKE_COMPARE: CompareSql = {
  join: (texts) => texts.map((text) => `COALESCE(${text}, '')`).join(" || ',' || "),
  integer: castToText,
  bytes: (text) => `OCTET_LENGTH(${text})`,
  digest,
  hash: (text) => `TO_NUMBER(SUBSTR(${digest(text)}, 1, 15), '${'X'.repeat(15)}')`,
  temporal(value, kind) {
    if (kind === 'date') return `TO_VARCHAR(${value}, '${DAY}')`;
    if (kind === 'time') return trimZeros(`TO_VARCHAR(${value}, '${CLOCK}')`);
    if (kind === 'timestamp') return trimZeros(`TO_VARCHAR(${value}, '${DAY} ${CLOCK}')`);
    return `${trimZeros(`TO_VARCHAR(CONVERT_TIMEZONE('UTC', ${value}), '${DAY} ${CLOCK}')`)} || '+00'`;
  },
  hex: (binary) => `LOWER(HEX_ENCODE(${binary}))`,
  idioms: SNOWFLAKE_IDIOMS,
};
