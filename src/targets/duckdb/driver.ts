import { createRequire } from 'node:module';

/** An `import` would first scan each of the driver's hundred files for its exports, which takes a third of a second. */
export const duckdb: typeof import('@duckdb/node-api') = createRequire(import.meta.url)('@duckdb/node-api');

duckdb.DuckDBTimestampTZValue.timezoneOffsetInMinutes = 0;
// The driver's own decoder drops a U+FEFF from the start of every text, and it has no option for that.
const accessors = createRequire(import.meta.url)('@duckdb/node-api/lib/vectors/dataAccessors.js');
accessors.textDecoder = new TextDecoder('utf-8', { ignoreBOM: true });
