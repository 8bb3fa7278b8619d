import { isDeepStrictEqual } from 'node:util';
import type { Settings } from '../../config/settings.ts';
import { systemClock as clock } from '../../core/clock.ts';
import { silentLog } from '../../core/log.ts';
import type { Probe } from '../../core/probe.ts';
import type { Target } from '../../core/target.ts';
import { tearDown } from '../../core/teardown.ts';
import { quote } from '../../sql/engine.ts';
import { dialectOf, openLive } from '../open.ts';
import { play } from './play.ts';
import { liveScenarioIn, type Scenario, scenariosIn } from './scenarios.ts';

const LIVE_TIMEOUT_MS = 120_000;
const LIVE_POLL_MS = 500;

/** A probe for each scenario. `settings` are the scratch pipeline's, but `live` is as the user set it. */
export function scenarioProbes(target: Target, settings: Settings): Probe[] {
  const merged = scenariosIn(settings.pipeline.name).map(
    (scenario): Probe => ({
      claim: scenario.claim,
      expected: scenario.rows,
      observe: () => play(scenario, target, settings).then(() => rowsOf(scenario, target, settings)),
    }),
  );
  const scenario = liveScenarioIn(settings.pipeline.name);
  const live: Probe = {
    claim: scenario.claim,
    expected: { view: scenario.rows, isMerged: false },
    isUnused: !settings.live,
    skipped: settings.target.can('liveViews') ? undefined : 'firn.live does not go with these settings',
    observe: () => observeLiveView(scenario, target, settings),
  };
  return [...merged, live];
}

async function observeLiveView(scenario: Scenario, target: Target, settings: Settings): Promise<unknown> {
  const steps = await openLive({ ...settings, live: true }, target, silentLog);
  if (!steps) return undefined;
  let observed: unknown;
  const beforeLastMerge = async () => {
    const deadline = clock.now() + LIVE_TIMEOUT_MS;
    let view: unknown;
    do {
      await clock.sleep(LIVE_POLL_MS);
      view = await rowsOf(scenario, target, settings, '_LIVE');
    } while (!isDeepStrictEqual(view, scenario.rows) && clock.now() < deadline);
    observed = { view, isMerged: isDeepStrictEqual(await rowsOf(scenario, target, settings), scenario.rows) };
  };
  try {
    await play(scenario, target, settings, { steps, beforeLastMerge });
    return observed;
  } finally {
    await steps.close();
    await tearDown(await steps.ownObjects(new Map()));
  }
}

async function rowsOf(scenario: Scenario, target: Target, settings: Settings, suffix = ''): Promise<unknown> {
  const { foldName } = target.rules;
  const name = { schema: foldName(settings.pipeline.name), name: foldName(scenario.table) + suffix };
  const columns = scenario.columns.map((column) => quote(foldName(column))).join(', ');
  const sql = `SELECT ${columns} FROM ${dialectOf(settings).table(name)} ORDER BY ${quote(foldName('id'))}`;
  return (await target.query(sql)).rows;
}
