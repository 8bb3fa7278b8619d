import type { Settings } from '../config/settings.ts';
import type { State } from '../core/event.ts';
import type { Finding } from '../core/finding.ts';
import { silentLog } from '../core/log.ts';
import type { NamePart } from '../core/table.ts';
import type { Target } from '../core/target.ts';
import {
  displayName,
  type ExistingTable,
  OWN_SCHEMA,
  type TableName,
  type TargetTable,
  withoutRaw,
} from '../core/target-table.ts';
import { identity, targetName } from '../schema/names.ts';
import { storedTargetTables } from '../schema/schema-plan.ts';
import { quote } from '../sql/engine.ts';
import { matches } from '../transform/names.ts';
import { readParams } from '../transform/params/params.ts';
import type { MapRule, Params } from '../transform/params/rules.ts';
import { appendsRows } from '../transform/target-choice.ts';

const ANY: NamePart = { text: '*' };

/** For `firn check`: the key and columns that will be used in each existing table that a parameter file maps to. */
export async function describeExistingTables(settings: Settings, target: Target, state: State): Promise<Finding[]> {
  const params = paramsOf(settings);
  if (!params) return [];
  const filled = storedTargetTables(state).filter(({ sources }) => sources.length > 0);
  const seen = new Set(filled.map(({ name }) => identity(name, target.rules)));
  const messages = filled.map(describeFilled);
  for (const rule of params.maps) {
    for (const name of await tablesOf(rule, settings, target)) {
      const existing = seen.has(identity(name, target.rules)) ? null : await target.describe(name);
      if (existing) messages.push(describeUntouched(existing, rule, params, settings));
      seen.add(identity(name, target.rules));
    }
  }
  return messages.map((message) => ({ level: 'ok', subject: 'target', message }));
}

/** A file with mistakes is reported by the check of the mapping. */
function paramsOf({ mapping }: Settings): Params | undefined {
  try {
    return mapping.params === undefined ? undefined : readParams(mapping.params, silentLog);
  } catch {
    return undefined;
  }
}

/** The tables that a MAP's TARGET may stand for. */
async function tablesOf(rule: MapRule, { mapping }: Settings, target: Target): Promise<TableName[]> {
  const { rules } = target;
  const expand = (given: NamePart | undefined, template: NamePart | undefined, source: NamePart = ANY): NamePart => {
    const part = given && given.text !== '*' ? given : template;
    return part ? { ...part, text: part.text.replace(/\{\w+\}/g, '*') } : source;
  };
  const login = rule.target.length === 1 && rules.loginSchema ? { text: rules.loginSchema, verbatim: true } : undefined;
  const schema = expand(rule.target.at(-2), mapping.targetSchema ?? login, rule.source?.parts?.at(-2));
  const name = expand(rule.target.at(-1), mapping.targetTable, rule.source?.parts?.at(-1));
  const spell = ({ text, verbatim }: NamePart) =>
    targetName(verbatim || rules.ignoresCase ? text : text.toUpperCase(), verbatim, rules);
  const catalog = rule.target.at(-3);
  const named = catalog && rules.database !== null && !catalog.text.includes('*') ? spell(catalog) : undefined;
  const database = named === rules.database ? undefined : named;
  if (!/[*?]/.test(schema.text + name.text)) return [{ database, schema: spell(schema), name: spell(name) }];

  const prefix = rules.database === null ? '' : `${quote(database ?? rules.database)}.`;
  const sql = `SELECT table_schema, table_name FROM ${prefix}information_schema.tables WHERE table_type = 'BASE TABLE' ORDER BY 1, 2`;
  const tables = (await target.query(sql)).rows.map(([schema, name]) => ({
    database,
    schema: String(schema),
    name: String(name),
  }));
  return tables.filter((table) => table.schema !== OWN_SCHEMA && matches({ text: '', parts: [schema, name] }, table));
}

function describeFilled(targetTable: TargetTable): string {
  const { name, key, mappedColumns } = targetTable;
  const keyNames = withoutRaw(targetTable, key).map((ordinal) => mappedColumns[ordinal]?.name);
  const columns = mappedColumns.filter(({ state }) => !state).map((column) => column.name);
  return `${displayName(name)}: ${key.length ? `key (${keyNames.join(', ')})` : 'no key'}; columns ${columns.join(', ')}`;
}

function describeUntouched(table: ExistingTable, rule: MapRule, params: Params, settings: Settings): string {
  const columns = table.columns.filter(({ generated }) => generated !== 'virtual').map(({ name }) => name);
  const adds = params.ddl.some(({ autoSchema, include }) => autoSchema && include);
  const others = adds ? 'and those that AUTOSCHEMA adds' : 'and no other column of the source';
  return `${displayName(table.name)} is taken over: ${keyOf(table, rule, settings)}; columns ${columns.join(', ')}, ${others}`;
}

function keyOf({ primaryKey }: ExistingTable, rule: MapRule, { mapping }: Settings): string {
  const spelled = (names: readonly NamePart[]) => names.map(({ text }) => text).join(', ');
  if (appendsRows(rule.switches)) return 'no key, as every change is inserted';
  if (rule.keys) return `key (${spelled(rule.keys)}), from KEYCOLS`;
  const own = primaryKey.length
    ? `key (${primaryKey.join(', ')}), its primary key`
    : "the source's key, as it has no primary key";
  const properties = (mapping.tableRules ?? []).flatMap(({ keys, property }) => (keys ? property : []));
  return properties.length ? `${own}, unless ${properties.join(' or ')} applies` : own;
}
