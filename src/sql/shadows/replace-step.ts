import type { DdlStep } from '../../core/batch.ts';
import type { Connection } from '../../core/connection.ts';
import { FirnError } from '../../core/error.ts';
import { displayName } from '../../core/target-table.ts';
import { type Engine, quote } from '../engine.ts';
import { list } from '../plan/table-sql.ts';
import type { PassFence } from './replacer.ts';

type ReplaceTable = Extract<DdlStep, { kind: 'replaceTable' }>;

/**
 * Gives a table the rows of its shadow. The batch has committed, so if the table has since gained something that a clone
 * would lose, the rows are inserted instead. Either way the step can be repeated, as the shadow is dropped only after it.
 */
export async function replaceTable(
  engine: Engine,
  session: Connection,
  { table, shadow }: ReplaceTable,
  passFence: PassFence,
): Promise<void> {
  const { replacer, dialect } = engine;
  const copied = await engine.describe(session, shadow);
  if (!copied) {
    // A successor drops it once it has finished the step.
    await passFence();
    const message = `${displayName(shadow)}, which has the copied rows of ${displayName(table)}, no longer exists`;
    const fix = `Restore it with UNDROP TABLE. Or drop ${displayName(table)}, and run firn resync on its source table.`;
    throw new FirnError('TABLE_VANISHED', message, { fix });
  }
  if (replacer.kind === 'clone' && (await replacer.clone(session, table, shadow, passFence))) return;
  const columns = list(copied.columns.map(({ name }) => quote(name)));
  await passFence();
  await session.run(`DELETE FROM ${dialect.table(table)}`);
  await session.run(`INSERT INTO ${dialect.table(table)} (${columns}) SELECT ${columns} FROM ${dialect.table(shadow)}`);
  await passFence();
  await session.run('COMMIT');
}
