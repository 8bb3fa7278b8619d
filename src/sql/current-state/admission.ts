import { FirnError } from '../../core/error.ts';
import { type Change, placeOf } from '../../core/event.ts';
import { Cells } from '../../core/image.ts';
import { qualifiedName } from '../../core/table.ts';
import { displayName, type TargetTable } from '../../core/target-table.ts';
import { logColumnsOf } from '../log-columns.ts';

/** Throws at a row of a change log from which no right current state would follow. */
export function admitLogRow(row: Change, targetTable: TargetTable): void {
  const { logKey, sources, name } = targetTable;
  if ((logKey && sources.length === 1) || !row.after || !logColumnsOf(targetTable)) return;
  const operation = new Cells()
    .load(row.after)
    .cell(row.table.columns.findIndex((column) => column.name === '_FIRN_OP'));
  const [source, log, place] = [qualifiedName(row.table), displayName(name), placeOf(row)];
  if (operation === 't' && sources.length > 1) {
    const message = `${source} starts afresh, which would hide the other tables' rows in the current state of ${log}`;
    const fix =
      'Give each source table a change log of its own, or pass over a truncate with IGNORETRUNCATES or firn skip.';
    throw new FirnError('SHARED_TRUNCATE', message, { place, fix });
  }
  if (operation !== 't' && !logKey) {
    const fix = 'Declare it with firn.table.<schema>.<table>.keys, or set firn.current=none.';
    throw new FirnError('MODE_UNFIT', `the current state of ${log} needs the key of ${source}, which is not known`, {
      place,
      fix,
    });
  }
}
