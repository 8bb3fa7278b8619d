import { pipeline } from '../../config/pipeline.ts';
import { key, section } from '../../config/section.ts';
import { target } from '../../config/target.ts';
import { size, text } from '../../config/values.ts';

const KEYS = {
  path: key('firn.duckdb.path', text, { path: true }),
  memory: key('firn.duckdb.memory', size, { default: '512m' }),
};

export const duckdb = section(KEYS, ({ path, memory }, context) => {
  if (path && context.section(target).kind !== 'duckdb') {
    context.warn(KEYS.path, 'has no effect on this target', 'Set gg.target=duckdb to write to DuckDB.');
  }
  return { path: path ?? context.resolve(`${context.section(pipeline).family}.duckdb`), memory };
});
