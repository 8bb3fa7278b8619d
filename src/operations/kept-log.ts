import { dirname } from 'node:path';
import type { Settings } from '../config/settings.ts';
import type { Position } from '../core/event.ts';
import type { KeptLog } from '../core/kept-log.ts';

/** Asks the source, on a connection of its own, what log it keeps for this pipeline. Undefined if it cannot tell. */
export async function readKeptLog(
  settings: Settings,
  position: Position | null,
  signal: AbortSignal,
): Promise<KeptLog | undefined> {
  return settings.source.connector.keptLog?.(settings, { folder: dirname(settings.file), position, signal });
}
