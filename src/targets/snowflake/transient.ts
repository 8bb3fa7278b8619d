import { OWN_SCHEMA } from '../../core/target-table.ts';
import type { Dialect } from '../../sql/engine.ts';

/** Makes new replicated tables transient. The checkpoint and firn's other lasting tables keep their Fail-safe. */
export function withTransientTables(dialect: Dialect): Dialect {
  return {
    ...dialect,
    rewriteDdl(step, statements) {
      if (step.kind !== 'createTable' || step.table.schema === OWN_SCHEMA) return statements;
      return statements.map((sql) => sql.replace(/^CREATE TABLE /, `CREATE ${dialect.transientTable} `));
    },
  };
}
