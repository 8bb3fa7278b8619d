import { type Clock, systemClock } from '../core/clock.ts';
import type { Log } from '../core/log.ts';
import type { Mapping } from '../core/source.ts';
import { qualifiedName, type SourceName } from '../core/table.ts';
import { DdlWatch } from './ddl-watch.ts';
import { readParams } from './params/params.ts';
import type { MapRule } from './params/rules.ts';
import { type Parts, Pass } from './pass.ts';
import { Privacy } from './privacy.ts';
import { Router } from './router.ts';
import type { MappingSettings } from './settings.ts';
import { warnOnce } from './warnings.ts';

/** Reads the parameter file, if there is one, and throws an error that lists every mistake in it. */
export function createMapping(settings: MappingSettings, log: Log, clock: Pick<Clock, 'now'> = systemClock): Mapping {
  const params = settings.params === undefined ? undefined : readParams(settings.params, log);
  const warn = warnOnce(log);
  const privacy = new Privacy(settings, warn);
  const context = { privacy, warn, now: () => clock.now(), group: params?.group ?? 'FIRN' };
  const router = new Router(settings, params, context);

  const passedOver = new Set<string>();
  const isMapped = (table: SourceName) => {
    privacy.notice(table);
    if (router.rulesFor(table).length > 0) return true;
    const name = qualifiedName(table);
    if (params && !passedOver.has(name))
      log.info({ table: name }, 'not replicated: it is excluded, or no MAP matches it');
    passedOver.add(name);
    return false;
  };
  const leavesOutColumns = (rule: MapRule) => Boolean(rule.only || rule.except || !rule.useDefaults);
  const parts: Parts = {
    router,
    context,
    marksEveryCopy: settings.marksEveryCopy === true,
    ddl: new DdlWatch(params?.ddl ?? [], isMapped, settings.acceptSchemaChange === true, log),
    mayHide: (table) =>
      privacy.mayCover(table) || (table ? router.rulesFor(table) : (params?.maps ?? [])).some(leavesOutColumns),
  };
  return {
    selection: {
      table: isMapped,
      keys: (table) => router.declaredKeys(table),
      fingerprint: (table) => router.fingerprint(table),
      // A filter may read a column that is not replicated.
      column: (table, column) =>
        !privacy.maySkip(table, column) || router.rulesFor(table).some((rule) => rule.filters.length > 0),
    },
    open: (state, emit) => new Pass(parts, state, emit).take,
  };
}
