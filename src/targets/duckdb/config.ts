import { pipeline } from '../../config/pipeline.ts';
import { key, section } from '../../config/section.ts';
import { size, text } from '../../config/values.ts';

const KEYS = {
  path: key('firn.duckdb.path', text, {
    path: true,
    defaultText: '`<firn.name>.duckdb`',
    description: 'The database file.',
  }),
  memory: key('firn.duckdb.memory', size, {
    default: '512m',
    description: "DuckDB's own memory limit, which comes on top of `firn.memory`.",
  }),
};

export const duckdb = section('DuckDB', KEYS, ({ path, memory }, context) => {
  return { path: path ?? context.resolve(`${context.section(pipeline).family}.duckdb`), memory };
});
