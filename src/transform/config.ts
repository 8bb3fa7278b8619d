import { refuse } from '../config/backend.ts';
import { pipeline } from '../config/pipeline.ts';
import { type Context, key, type Match, pattern, section } from '../config/section.ts';
import { choice, list, parsed, text } from '../config/values.ts';
import type { NamePart, ValueType } from '../core/table.ts';
import type { MappingSettings, NamePattern, TableRule } from './settings.ts';

const QUOTED = '"(?:[^"]|"")+"';
const PART = `(?:${QUOTED}|[^".,/\\s]+)`;
const MIN_KEY_LENGTH = 16;
/** The most parts in a rule for a field of a document. */
const DEEPEST_PATH = 100;

/** Cuts a list at its commas, unless any item is not of this shape. */
function items(given: string, shape: string): string[] | undefined {
  const found = [...given.matchAll(new RegExp(`\\s*(${shape})\\s*(?:,\\s*|$)`, 'gy'))];
  const isWhole = found.reduce((length, match) => length + match[0].length, 0) === given.length;
  return isWhole ? found.map((match) => match[1] as string) : undefined;
}

function partOf(given: string): NamePart {
  return given.startsWith('"') ? { text: given.slice(1, -1).replaceAll('""', '"'), verbatim: true } : { text: given };
}

function patternOf(given: string): NamePattern | undefined {
  if (!given.startsWith('/')) return { text: given, parts: (given.match(new RegExp(PART, 'g')) ?? []).map(partOf) };
  try {
    // Compiled alone first, as a stray parenthesis could pair up with the ones added here.
    return { text: given, regex: new RegExp(`^(?:${new RegExp(given.slice(1, -1)).source})$`, 'i') };
  } catch {
    return undefined;
  }
}

function patterns(shape: string, maxParts: number) {
  return parsed(`a comma list of ${shape} with *, or /regex/`, (given) => {
    const all = items(given, `/(?:[^/\\\\]|\\\\.)+/|${PART}(?:\\.${PART}){0,${maxParts - 1}}`)?.map(patternOf);
    return all?.every((each) => each !== undefined) ? all : undefined;
  });
}

const tables = patterns('schema.table', 3);
const columns = patterns('schema.table.column', DEEPEST_PATH);
const mode = choice('merge', 'softDelete', 'append', 'history');

const names = parsed('a comma list of column names, each once, or * for the whole row', (given) => {
  if (given === '*') return [];
  const all = items(given, `${QUOTED}|[^",\\s]+`);
  return all && new Set(all.map((each) => (each.startsWith('"') ? each : each.toUpperCase()))).size === all.length
    ? all.map(partOf)
    : undefined;
});

const name = parsed('one name, in double quotes if it holds a dot or a space', (given) =>
  new RegExp(`^${PART}$`).test(given) ? partOf(given) : undefined,
);

const template = parsed('one name, which may hold {catalog}, {schema} and {table}', (given) => {
  const fits = new RegExp(`^${PART}$`).test(given) && !/[{}*]/.test(given.replace(/\{(catalog|schema|table)\}/gi, ''));
  return fits ? partOf(given) : undefined;
});

const prefix = parsed('letters, digits and _', (given) => (/^\w+$/.test(given) ? given : undefined));

const PLAIN_TYPES: readonly (readonly [RegExp, ValueType])[] = [
  [/^bool(ean)?$/, { kind: 'boolean' }],
  [/^(int|integer|bigint)$/, { kind: 'integer', bits: 64 }],
  [/^(number|numeric|decimal)$/, { kind: 'number' }],
  [/^(float|double)$/, { kind: 'float' }],
  [/^(text|string|varchar)$/, { kind: 'text' }],
  [/^clob$/, { kind: 'text', lob: true }],
  [/^date$/, { kind: 'date' }],
  [/^time$/, { kind: 'time' }],
  [/^(timestamp|timestamp_ntz|datetime)$/, { kind: 'timestamp' }],
  [/^timestamp_?tz$/, { kind: 'timestamptz' }],
  [/^(json|variant)$/, { kind: 'json' }],
];

const type = parsed<ValueType>(
  'boolean, integer, decimal(p,s), number, float, text, clob, date, time, timestamp, timestamptz or json',
  (given) => {
    const word = given.toLowerCase().replaceAll(' ', '');
    const [, digits, fraction = '0'] = /^(?:number|numeric|decimal)\((\d+)(?:,(\d+))?\)$/.exec(word) ?? [];
    const [precision, scale] = [Number(digits), Number(fraction)];
    if (precision >= 1 && precision <= 38 && scale <= precision) return { kind: 'decimal', precision, scale };
    return PLAIN_TYPES.find(([spelling]) => spelling.test(word))?.[1];
  },
);

const TABLE = 'firn.table.<schema>.<table>';

const KEYS = {
  tables: key('firn.source.tables', tables, { defaultText: 'all', description: 'The tables to replicate.' }),
  excludeTables: key('firn.source.excludeTables', tables, {
    description: 'Tables to leave out, even if `firn.source.tables` includes them.',
  }),
  excludeColumns: key('firn.source.excludeColumns', columns, {
    description: 'Columns to leave out, or fields of documents.',
  }),
  hashColumns: key('firn.hash.columns', columns, {
    description: 'Columns, or fields of documents, whose values are replaced with a keyed hash.',
  }),
  hashKey: key('firn.hash.key', text, {
    secret: true,
    defaultText: 'required with `firn.hash.columns`',
    description: 'The secret key of that hash. Use 16 random characters or more.',
  }),
  params: key('firn.params', text, {
    path: true,
    description: 'A GoldenGate Replicat parameter file, whose MAP statements select, filter and transform the changes.',
  }),
  exceptions: key('firn.exceptions', choice('refuse', 'rejects'), {
    default: 'refuse',
    description:
      'firn fills no exceptions table, so it refuses a parameter file that maps one. `rejects` says that you watch the rejects table in its place.',
  }),
  conventions: key('firn.conventions', choice('firn', 'fivetran'), {
    default: 'firn',
    description:
      "Whose names and system columns the target's tables have. `fivetran` takes over Fivetran's tables, and makes new ones like them.",
  }),
  mode: key('firn.mode', mode, {
    default: 'merge',
    defaultText: '`merge`. With `firn.conventions=fivetran`, the mode that an existing table has, or else `softDelete`',
    description:
      'How changes are applied: `merge` keeps a table equal to the source, `softDelete` marks deleted rows, `append` logs every change, and `history` keeps every version of a row.',
  }),
  targetSchema: key('firn.targetSchema', template, {
    defaultText: "the source's schema",
    description: 'The schema of the target tables.',
  }),
  schemaPrefix: key('firn.schemaPrefix', prefix, {
    description:
      "Goes before the name of each schema, with `_` between the two, as Fivetran's destination schema prefix does.",
  }),
  targetTable: key('firn.targetTable', template, {
    defaultText: "the source's name",
    description: 'The name of each target table.',
  }),
  commitTimeColumn: key('firn.commitTimeColumn', name, {
    description: "Adds a column of this name, with the source commit time of the row's last change.",
  }),
  operationColumn: key('firn.operationColumn', name, {
    description: 'Adds a column of this name, with `INSERT`, `UPDATE` or `DELETE`. A copied row is an `INSERT`.',
  }),
  listedKeys: key('firn.source.listedKeys', choice('check', 'real'), {
    default: 'check',
    description:
      'Whether a key that GoldenGate lists is real, where all other columns may be LOBs. `check` stops at a second row with one key, as the table may have no key, and `real` says that no such table is keyless.',
  }),
  keysOf: pattern(`${TABLE}.keys`, names, {
    defaultText: "the source's key",
    description:
      'The columns that identify a row of this table. `*` says that it has no key, so equal rows are all kept.',
  }),
  modeOf: pattern(`${TABLE}.mode`, mode, {
    defaultText: '`firn.mode`',
    description: 'How the changes of this table are applied.',
  }),
  schemaOf: pattern(`${TABLE}.targetSchema`, template, {
    defaultText: '`firn.targetSchema`',
    description: 'The schema of this table in the target.',
  }),
  nameOf: pattern(`${TABLE}.targetTable`, template, {
    defaultText: '`firn.targetTable`',
    description: 'The name of this table in the target.',
  }),
  commitTimeOf: pattern(`${TABLE}.commitTimeColumn`, name, {
    defaultText: '`firn.commitTimeColumn`',
    description: 'Adds a column with the source commit time to this table.',
  }),
  operationOf: pattern(`${TABLE}.operationColumn`, name, {
    defaultText: '`firn.operationColumn`',
    description: 'Adds a column with the last operation to this table.',
  }),
  splitOf: pattern(`${TABLE}.splitAt`, list, {
    description:
      'Divides this table between shards by the first column of its key. It lists the first value of every shard but the first.',
  }),
  typeOf: pattern(`${TABLE}.type.<column>`, type, {
    defaultText: "the source's type",
    description: 'The type with which firn creates this column.',
  }),
};

function rules<T>(
  matches: readonly Match<T>[],
  options: (value: T, column: string) => Partial<TableRule>,
): TableRule[] {
  return matches.map(({ key: property, parts: [schema = '', table = '', column = ''], value }) => ({
    property,
    table: { text: `${schema}.${table}`, parts: [partOf(schema), partOf(table)] },
    ...options(value, column),
  }));
}

/** The properties with a rule that is longer than `catalog.schema.table.column`, and so can only name a field. */
export function propertiesWithPaths(settings: MappingSettings) {
  const hasPath = (name: 'excludeColumns' | 'hashColumns') =>
    settings[name]?.some(({ parts = [] }) => parts.length > 4);
  return (['excludeColumns', 'hashColumns'] as const).filter(hasPath).map((name) => KEYS[name]);
}

/** The settings that depend on whose conventions the tables follow. */
function underConventions(
  { conventions, schemaPrefix, mode, targetSchema }: MappingSettings & { readonly schemaPrefix?: string },
  context: Context,
): Pick<MappingSettings, 'conventions' | 'mode' | 'targetSchema'> {
  if (schemaPrefix && targetSchema) refuse(KEYS.schemaPrefix, { setting: KEYS.targetSchema.name }, context);
  const schema = schemaPrefix ? { text: `${schemaPrefix}_{schema}` } : targetSchema;
  if (conventions === 'firn') return { mode, targetSchema: schema };
  // With a forgotten prefix, firn would make new tables and leave Fivetran's to go stale.
  if (!schema) {
    const fix = `Set ${KEYS.schemaPrefix.name} to the connection's destination schema prefix. If it has none, set ${KEYS.targetSchema.name}={schema}.`;
    context.problem(KEYS.conventions, 'is set with no schema prefix', fix);
  }
  return { conventions, mode: context.has(KEYS.mode) ? mode : undefined, targetSchema: schema };
}

export const mapping = section('Tables and columns', KEYS, (values, context): MappingSettings => {
  const { keysOf, modeOf, schemaOf, nameOf, commitTimeOf, operationOf, splitOf, typeOf, ...general } = values;
  const { conventions, schemaPrefix, ...settings } = general;
  if (context.has(KEYS.hashColumns)) {
    context.require(KEYS.hashKey, 'Set it to a long random secret, such as the output of openssl rand -hex 32.');
  } else if (settings.hashKey) {
    context.problem(
      KEYS.hashKey,
      'is set, but no column is hashed',
      'Name the columns in firn.hash.columns, or remove it.',
    );
  }
  if (settings.hashKey && settings.hashKey.length < MIN_KEY_LENGTH) {
    context.warn(
      KEYS.hashKey,
      'is short enough to guess, and with it the hashed values',
      `Use ${MIN_KEY_LENGTH} characters or more.`,
    );
  }
  const tableRules = [
    ...rules(keysOf, (keys) => ({ keys })),
    ...rules(modeOf, (mode) => ({ mode })),
    ...rules(schemaOf, (targetSchema) => ({ targetSchema })),
    ...rules(nameOf, (targetTable) => ({ targetTable })),
    ...rules(commitTimeOf, (commitTimeColumn) => ({ commitTimeColumn })),
    ...rules(operationOf, (operationColumn) => ({ operationColumn })),
    ...rules(splitOf, (splitAt) => ({ splitAt })),
    ...rules(typeOf, (type, column) => ({ types: [{ column: partOf(column), type }] })),
  ];
  const { shard } = context.section(pipeline);
  return { ...settings, ...underConventions(general, context), tableRules, ...(shard && { shard }) };
});
