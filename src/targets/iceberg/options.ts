import type { Clock } from '../../core/clock.ts';
import type { Log } from '../../core/log.ts';
import type { NumberBounds } from '../../sql/types.ts';
import type { CatalogSettings } from './settings.ts';

export interface IcebergOptions {
  /** The pipeline's name. */
  readonly name: string;
  readonly settings: CatalogSettings;
  /** A local folder. */
  readonly scratch: string;
  /** Bytes that DuckDB may use before it spills. */
  readonly memory: number;
  readonly number: NumberBounds;
  readonly clock: Clock;
  readonly log: Log;
}
