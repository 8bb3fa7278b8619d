import { Option } from 'commander';
import type { Settings } from '../config/settings.ts';
import { visibleLines } from '../core/visible.ts';
import type { ProcessLog } from '../monitor/log.ts';

export interface ConfigOption {
  readonly config: string;
}

export function configOption(): Option {
  return new Option('-c, --config <file>', 'the properties file').default('firn.properties').env('FIRN_CONFIG');
}

/** Loads the properties and opens the log. A command that prints a result logs only the file's warnings. */
export async function loadConfig(
  options: ConfigOption,
  notices: 'all' | 'warnings' = 'all',
): Promise<{ settings: Settings; log: ProcessLog }> {
  const [{ loadSettings }, { createLog }] = await Promise.all([
    import('../config/settings.ts'),
    import('../monitor/log.ts'),
  ]);
  const loaded = loadSettings(options.config);
  // Drivers write replicated data too, such as DuckDB's file and its log, and take their permissions from this.
  process.umask(loaded.settings.pipeline.umask);
  const log = createLog(loaded.settings.monitor.logLevel);
  for (const { level, place, message, fix } of loaded.notices) {
    if (level !== 'info') log.warn({ place, fix }, message);
    else if (notices === 'all') log.info({ place }, message);
  }
  return { settings: loaded.settings, log };
}

/** Writes one line of a result, and waits if the reader is behind. */
export async function print(line = ''): Promise<void> {
  if (!process.stdout.write(`${visibleLines(line)}\n`))
    await new Promise((resolve) => process.stdout.once('drain', resolve));
}
