import type { Command } from 'commander';
import type { Notice } from '../config/reader.ts';
import type { Settings } from '../config/settings.ts';
import { asFirnError } from '../core/error.ts';
import type { Finding } from '../core/finding.ts';
import type { Log } from '../core/log.ts';
import { scrub } from '../core/secrets.ts';
import type { Source } from '../core/source.ts';
import type { SourceName } from '../core/table.ts';
import type { Target } from '../core/target.ts';
import { type ConfigOption, configOption, print } from './shell.ts';

type Stored = Parameters<Source['check']>[0];

const NEVER_RUN: Stored = { position: null, state: new Map() };

export function addCheckCommand(program: Command): void {
  program
    .command('check')
    .description('test the configuration, source, stage and target, without changing data')
    .addOption(configOption())
    .option('--json', 'print an object per finding')
    .action(async (options: ConfigOption & { json?: boolean }) => {
      const counts = { ok: 0, warning: 0, error: 0 };
      for await (const { level, subject, message, fix } of examine(options.config)) {
        const finding = { level, subject, message: scrub(message), fix: fix && scrub(fix) };
        counts[level]++;
        await print(options.json ? JSON.stringify(finding) : lineOf(finding));
      }
      if (!options.json) await print(`\n${counted(counts.error, 'error')}, ${counted(counts.warning, 'warning')}`);
      if (counts.error > 0) process.exitCode = 2;
    });
}

/** A part that fails does not keep the others from being looked at. */
async function* examine(file: string): AsyncGenerator<Finding> {
  const { ConfigError, loadSettings } = await import('../config/settings.ts');
  let settings: Settings;
  try {
    const loaded = loadSettings(file);
    settings = loaded.settings;
    yield* loaded.notices.map(fromNotice);
  } catch (error) {
    yield* error instanceof ConfigError ? error.notices.map(fromNotice) : [fromError('configuration', error)];
    return;
  }
  const { pipeline, source, target } = settings;
  yield {
    level: 'ok',
    subject: 'configuration',
    message: `pipeline ${pipeline.name}, ${source.kind} to ${target.kind}`,
  };
  const { createLog } = await import('../monitor/log.ts');
  const log = createLog(settings.monitor.logLevel);
  // The target goes first: what the source must still hold depends on its checkpoint.
  const stored = yield* examineTarget(settings, log);
  yield* examineSource(settings, log, stored);
}

async function* examineTarget(settings: Settings, log: Log): AsyncGenerator<Finding, Stored> {
  const { openTarget } = await import('./wiring.ts');
  try {
    const target = await openTarget(settings, log);
    try {
      const findings = await target.check();
      yield* findings;
      // After a refused login, another would only bring the user closer to being locked out.
      const isBroken = findings.some(({ level, subject }) => level === 'error' && subject === 'target');
      const found = isBroken ? null : await target.peek();
      if (!isBroken) yield* await examineCost(settings, target);
      if (!isBroken) yield* await examineLoads(settings, found?.checkpoint ?? NEVER_RUN, log);
      if (found) return found.checkpoint;
    } finally {
      await target.close();
    }
  } catch (error) {
    yield fromError('target', error);
  }
  return NEVER_RUN;
}

async function examineLoads(settings: Settings, stored: Stored, log: Log): Promise<Finding[]> {
  if (!settings.instantiation) return [];
  const { checkLoads } = await import('./wiring/instantiation.ts');
  return checkLoads(settings, stored, log).catch((error) => [fromError('target', error)]);
}

async function examineCost({ delivery, snowflake }: Settings, target: Target): Promise<Finding[]> {
  // The other deliveries load without a warehouse.
  if (!snowflake || delivery.kind !== 'merge') return [];
  const { rollFindings, warehouseFindings } = await import('../targets/snowflake/warehouses.ts');
  const shown = await target.query('SHOW WAREHOUSES');
  return [
    ...rollFindings(delivery.rollInterval),
    ...warehouseFindings(shown, delivery.rollInterval, snowflake.warehouses?.bulk),
  ];
}

async function* examineSource(settings: Settings, log: Log, stored: Stored): AsyncGenerator<Finding> {
  const { openMapping, openSource } = await import('./wiring.ts');
  let selection: Parameters<typeof openSource>[1] = { table: () => true, column: () => true };
  try {
    selection = (await openMapping(settings, log)).selection;
  } catch (error) {
    yield fromError('configuration', error);
  }
  try {
    // A database's check asks about each of its tables.
    const tables: SourceName[] = [];
    const table = (name: SourceName) => {
      tables.push(name);
      return selection.table(name);
    };
    const source = await openSource(settings, { ...selection, table }, log);
    yield* await source.check(stored).finally(() => source.close());
    if (tables.length > 0 && ['postgres', 'mysql'].includes(settings.source.kind))
      yield* (await import('../transform/privacy.ts')).tablelessRules(settings.mapping, tables);
  } catch (error) {
    yield fromError('source', error);
  }
}

function fromNotice({ level, place, message, fix }: Notice): Finding {
  return { level: level === 'info' ? 'ok' : level, subject: 'configuration', message: `${place}: ${message}`, fix };
}

function fromError(subject: string, thrown: unknown): Finding {
  const { code, message, place, fix } = asFirnError(thrown);
  return { level: 'error', subject, message: `${place ? `${place}: ` : ''}${message} [${code}]`, fix };
}

function lineOf({ level, subject, message, fix }: Finding): string {
  return `${level.padEnd(8)}${subject}: ${message}${fix ? `\n${' '.repeat(8)}fix: ${fix}` : ''}`;
}

function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}
