import { displayName } from '../../../core/target-table.ts';
import type { CurrentSql } from '../../../sql/current-state/objects.ts';
import { type Dialect, quote } from '../../../sql/engine.ts';
import { snowflakeError } from '../errors.ts';
import { declaredIn, declaredQuery } from './lookups.ts';

/** COPY GRANTS keeps an object's readers and none of its policies, so a governed object is never replaced. */
export function beforeReplacing(dialect: Dialect): NonNullable<CurrentSql['beforeReplacing']> {
  return async (target, name) => {
    const { isGoverned, columns } = declaredIn(await target.query(declaredQuery(dialect, name)));
    if (isGoverned) {
      const message = `${displayName(name)} must be made anew, which would drop its policies or tags, or make it insecure`;
      throw snowflakeError('SNOWFLAKE_VIEW_GOVERNED', message);
    }
    return async () => {
      for (const [column, { comment }] of columns) {
        if (comment)
          await target.query(`COMMENT IF EXISTS ON COLUMN ${dialect.table(name)}.${quote(column)} IS ${comment}`);
      }
    };
  };
}
