import { createHash } from 'node:crypto';
import type { NamePart, Table } from '../core/table.ts';
import type { Syntax } from './expression/syntax.ts';
import type { ResolvedTableOptions } from './output-columns.ts';
import type { MapRule } from './params/rules.ts';
import { allColumns, type Privacy } from './privacy.ts';
import { targetChoice } from './target-choice.ts';

/**
 * A digest of the settings that decide a table's rows in the target. It leaves out where and how a rule is written, and
 * switches such as HANDLECOLLISIONS, because changing those does not make existing rows wrong. The digest is stored, so
 * the JSON that goes into it must not change.
 */
export function fingerprintOf(
  table: Table,
  rules: readonly MapRule[],
  options: ResolvedTableOptions,
  privacy: Privacy,
): string {
  const treatments = allColumns(table).map(({ name }) => privacy.treatmentOf(table, name));
  const maps = rules.map((rule) => {
    const { database, schema = { text: table.schema ?? '' }, name, mode } = targetChoice(table, rule, options);
    return {
      destination: [database, schema, name ?? { text: table.name }].map(spelling),
      isLog: mode === 'append',
      keys: (rule.keys ?? options.keys)?.map(spelling),
      filters: filterOutline(rule),
      ...columnOutline(rule),
    };
  });
  const added = [options.commitTimeColumn, options.operationColumn].map(spelling);
  const secret = treatments.includes('hash') ? privacy.hash('the fingerprint of a mapping') : null;
  return createHash('sha256').update(JSON.stringify({ maps, added, treatments, secret })).digest('hex').slice(0, 32);
}

export function filterOutline(rule: MapRule): unknown[] {
  return rule.filters.map(({ condition, only }) => [outline(condition), only]);
}

export function columnOutline(rule: MapRule): object {
  return {
    useDefaults: rule.useDefaults,
    only: rule.only?.map(spelling).sort(),
    except: rule.except?.map(spelling).sort(),
    computed: rule.assignments.map(({ column, value }) => [spelling(column), outline(value)]),
  };
}

function spelling(name: NamePart | undefined): string | undefined {
  return name?.verbatim ? name.text : name?.text.toUpperCase();
}

export function outline(syntax: Syntax): unknown[] {
  if (syntax.kind === 'call') return [syntax.text, ...syntax.args.map(outline)];
  return [syntax.kind, syntax.kind === 'column' ? spelling(syntax) : syntax.text];
}
