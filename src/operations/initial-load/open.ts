import type { Settings } from '../../config/settings.ts';
import { systemClock as clock } from '../../core/clock.ts';
import type { Finding } from '../../core/finding.ts';
import type { Log } from '../../core/log.ts';
import type { Source } from '../../core/source.ts';
import type { InitialLoadSteps } from '../../core/steps.ts';
import type { Checkpoint, Target } from '../../core/target.ts';
import { OwnTables } from '../../sql/own-tables.ts';
import { dialectOf, openTarget } from '../open.ts';
import type { RunChoices } from '../run/choices.ts';
import { Load } from './load.ts';
import { Register } from './register.ts';
import { hasTakenOver, LoadFollower, resultOfLoads } from './takeover.ts';

/** A source with the capability `initialLoad`. */
type LoadSource = Source & Pick<ConstructorParameters<typeof Load>[0], 'shortfall'>;

/** The loop's extra steps in an initial load or in the pipeline that follows one. */
export function initialLoadSteps(
  settings: Settings,
  source: Source,
  target: Target,
  log: Log,
  choices: RunChoices,
): InitialLoadSteps | undefined {
  const { instantiation } = settings;
  if (!instantiation) return undefined;
  const common = { register: registerOf(settings, log), clock, log };
  if (instantiation.role === 'load') {
    const shortfall = () => (source as LoadSource).shortfall();
    const csn = instantiation.csn ?? null;
    // Other commands read to the end too, but only `firn run` has a start.
    const completes = choices.start !== undefined && choices.once === true && !choices.dryRun;
    return new Load({ ...common, target, csn, completes, shortfall, dialect: dialectOf(settings) });
  }
  const { start = { kind: 'default' }, force = false } = choices;
  const options = { ...common, loads: instantiation.loads, start, force, seeksCsn: settings.source.can('seekCsn') };
  return new LoadFollower(target, options);
}

/** Throws what would keep a change pipeline from starting. */
export async function checkLoads(
  settings: Settings,
  stored: Pick<Checkpoint, 'position' | 'state'>,
  log: Log,
): Promise<Finding[]> {
  if (settings.instantiation?.role !== 'changes') return [];
  const { loads } = settings.instantiation;
  if (hasTakenOver(stored, loads)) return [];
  const { csn, tables } = await resultOfLoads(loads, registerOf(settings, log));
  const message = `${loads.join(', ')} loaded ${tables.length} table(s)${csn === null ? '' : ` as of CSN ${csn}`}`;
  return [{ level: 'ok', subject: 'target', message }];
}

function registerOf(settings: Settings, log: Log): Register {
  const { pipeline } = settings;
  return new Register({
    name: pipeline.name,
    own: new OwnTables(dialectOf(settings), pipeline.name),
    open: (name) => openTarget({ ...settings, pipeline: { ...pipeline, name } }, log),
  });
}
