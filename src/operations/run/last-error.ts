import type { Settings } from '../../config/settings.ts';
import type { Log } from '../../core/log.ts';
import type { Failure } from '../../core/status.ts';
import { Memo } from '../../monitor/memo.ts';

/** The last error of the last run on this machine. It is not kept in the target, which may be what failed. */
export function lastErrorMemo({ pipeline }: Settings, log: Log): Memo<Failure> {
  return new Memo(pipeline, 'error', log);
}
