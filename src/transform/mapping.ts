import { type Clock, systemClock } from '../core/clock.ts';
import { FirnError } from '../core/error.ts';
import { ImageWriter } from '../core/image.ts';
import type { Log } from '../core/log.ts';
import type { Mapping } from '../core/source.ts';
import { qualifiedName, type SourceName } from '../core/table.ts';
import { LogTables } from './change-log.ts';
import { copiesByDefault, isListed, readsByName } from './column-use.ts';
import { DdlEventActions } from './ddl-event-actions.ts';
import { mayHideColumns } from './hidden-columns.ts';
import { MapCompiler } from './map-compiler.ts';
import { type MappingComponents, MappingTransform } from './mapping-transform.ts';
import { readParams } from './params/params.ts';
import type { MapRule } from './params/rules.ts';
import { Privacy } from './privacy.ts';
import { MappingProtection } from './protection.ts';
import type { MappingSettings } from './settings.ts';
import { whyNotSliced } from './sliceable.ts';
import type { TableMapper } from './table-mapper.ts';
import { warnOnce } from './warnings.ts';

/** Reads the parameter file, if there is one, and throws an error that lists every mistake in it. */
export function createMapping(settings: MappingSettings, log: Log, clock: Pick<Clock, 'now'> = systemClock): Mapping {
  const params = settings.params === undefined ? undefined : readParams(settings.params, log);
  if (params?.exceptionsMap && settings.exceptions !== 'rejects') throw unfilledExceptions(params.exceptionsMap);
  const warn = warnOnce(log);
  const privacy = new Privacy(settings, warn);
  const context = { privacy, warn, writer: new ImageWriter(), now: () => clock.now(), group: params?.group ?? 'FIRN' };
  const compiler = new MapCompiler(settings, params, context);

  const reportedUnmapped = new Set<string>();
  const isMapped = (table: SourceName) => {
    privacy.notice(table);
    compiler.notice(table);
    if (compiler.rulesFor(table).length > 0) return true;
    const name = qualifiedName(table);
    if (params && !reportedUnmapped.has(name))
      log.info({ table: name }, 'not replicated: it is excluded, or no MAP matches it');
    reportedUnmapped.add(name);
    return false;
  };
  const uses = (table: SourceName, column: string) => {
    const isExcluded = privacy.treatmentOf(table, column) === 'exclude';
    const isUsedBy = (rule: MapRule) => readsByName(rule, column) || (!isExcluded && copiesByDefault(rule, column));
    const keys = compiler.declaredKeys(table)?.map((text) => ({ text }));
    return compiler.rulesFor(table).some(isUsedBy) || isListed(keys, column);
  };
  const components: MappingComponents = {
    compiler,
    context,
    logTables: new LogTables(),
    marksEveryCopy: settings.marksEveryCopy === true,
    ddl: new DdlEventActions(params?.ddl ?? [], isMapped, settings.acceptSchemaChange === true, log),
    mayHide: (table) =>
      privacy.mayCover(table) || (table ? compiler.rulesFor(table) : (params?.maps ?? [])).some(mayHideColumns),
  };
  return {
    selection: {
      table: isMapped,
      keepsChanges: (table) => compiler.keepsChanges(table),
      keepsOldRows: (table) => compiler.mappersOf(table).some(keepsOldRows),
      isNamed: (table) => compiler.isNamed(table),
      keys: (table) => compiler.declaredKeys(table),
      targetKey: (table) => compiler.mappersOf(table)[0]?.plan.outputs.sourceKey,
      copiesRows: (table) => copiesRows(compiler.mappersOf(table)),
      whyNotSliced: (table) => whyNotSliced(compiler.mappersOf(table)),
      fingerprint: (table) => compiler.fingerprint(table),
      fields: (table, formerNames) => privacy.fieldRules(table, formerNames),
      uses,
      text: params?.text,
      // A filter may read a column that is not replicated.
      column: (table, column) =>
        !privacy.maySkip(table, column) || compiler.rulesFor(table).some((rule) => rule.filters.length > 0),
    },
    protection: new MappingProtection(privacy, compiler, params?.maps ?? []),
    open: (stored, emit) => new MappingTransform(components, stored, emit).take,
  };
}

function keepsOldRows({ table, plan }: TableMapper): boolean {
  const mode = table.target?.mode;
  return (mode === 'softDelete' || mode === 'history') && !plan.rule.switches.ignoreTruncates;
}

function unfilledExceptions(place: string): FirnError {
  return new FirnError(
    'PARAMS_INVALID',
    'firn fills no exceptions table, so this one would stay empty whatever fails',
    {
      place,
      fix: 'Point whatever watches it at _FIRN.<name>_REJECTS, which firn rejects shows. Then remove the exceptions maps, or set firn.exceptions=rejects.',
    },
  );
}

function copiesRows([mapper, another]: readonly TableMapper[]): boolean {
  if (!mapper || another) return false;
  const { source, table, filters, outputs, rule } = mapper.plan;
  const keepsKey = String(outputs.sourceKey) === String(source.key);
  const keepsChanges = filters.isEmpty && !table.target?.diverges && !rule.switches.ignoreTruncates;
  return keepsKey && keepsChanges && outputs.list.every(({ expression }) => !expression);
}
