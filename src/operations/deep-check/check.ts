import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import type { DeepCheck } from '../../config/connector.ts';
import { loadSettings, type Settings } from '../../config/settings.ts';
import { systemClock } from '../../core/clock.ts';
import { asFirnError } from '../../core/error.ts';
import type { Finding } from '../../core/finding.ts';
import { silentLog } from '../../core/log.ts';
import type { Probe } from '../../core/probe.ts';
import { quote } from '../../sql/engine.ts';
import { openTarget } from '../open.ts';
import { scenarioProbes } from './probes.ts';

const subject = 'deep';

/**
 * Tests firn on the user's own target, as a pipeline of its own in a scratch schema. The configured pipeline and its
 * source are not touched. Once `stop` aborts, it finishes the test in hand and cleans up.
 */
export async function* checkDeeply(file: string, version: string, stop: AbortSignal): AsyncGenerator<Finding> {
  const configured = loadSettings(file).settings;
  const { deepCheck } = configured.target.connector;
  if (!deepCheck) {
    const message = `the target ${configured.target.kind} has no deep check`;
    return yield { level: 'error', subject, message, fix: 'Leave out --deep.' };
  }
  const name = `firn_check_${systemClock.uniqueId()}`;
  const dir = await mkdtemp(join(tmpdir(), 'firn-check-'));
  const settings: Settings = {
    ...configured,
    ...deepCheck.adapt(configured),
    pipeline: { ...configured.pipeline, name, family: name, shard: undefined, dir },
    scale: { ...configured.scale, connections: 1, shared: false },
  };
  const message = `firn ${version}, Node ${process.version} on ${process.platform}, codec ${settings.apply.codec}`;
  yield { level: 'ok', subject, message };
  try {
    yield* inScratchSchema(
      settings,
      (schema) => deepCheck.probes(configured, { schema, pipeline: settings.pipeline, live: configured.live }),
      stop,
    );
  } finally {
    await rm(dir, { recursive: true, force: true });
  }
}

async function* inScratchSchema(
  settings: Settings,
  targetProbes: (schema: string) => ReturnType<DeepCheck['probes']>,
  stop: AbortSignal,
): AsyncGenerator<Finding> {
  const target = await openTarget(settings, silentLog);
  const schema = target.rules.foldName(settings.pipeline.name);
  try {
    await target.query(`CREATE SCHEMA ${quote(schema)}`);
    try {
      // The assumptions go first, since one that was found false earlier keeps the scenarios from starting.
      for (const probe of [...(await targetProbes(schema)), ...scenarioProbes(target, settings)]) {
        if (stop.aborted) return yield { level: 'error', subject, message: 'interrupted before the last test' };
        yield await verdictOf(probe);
      }
    } finally {
      await target.query(`DROP SCHEMA IF EXISTS ${quote(schema)} CASCADE`);
      await target.teardown();
    }
  } catch (thrown) {
    const { message, code, fix } = asFirnError(thrown);
    yield { level: 'error', subject, message: `cannot make or drop the schema ${schema}: ${message} [${code}]`, fix };
  } finally {
    await target.close();
  }
}

async function verdictOf({ claim, expected, isUnused, skipped, observe, record }: Probe): Promise<Finding> {
  if (skipped) return { level: 'ok', subject, message: `skip: ${claim}: ${skipped}` };
  const level = isUnused ? 'warning' : 'error';
  try {
    const observed = await observe();
    const holds = isDeepStrictEqual(observed, expected);
    await record?.(holds);
    if (holds) return { level: 'ok', subject, message: `pass: ${claim}` };
    const message = `FAIL: ${claim}: expected ${JSON.stringify(expected)}, got ${JSON.stringify(observed)}`;
    return { level, subject, message, fix: 'Report this output as a bug.' };
  } catch (thrown) {
    const { message, code, place, fix } = asFirnError(thrown);
    return { level, subject, message: `FAIL: ${claim}: ${place ? `${place}: ` : ''}${message} [${code}]`, fix };
  }
}
