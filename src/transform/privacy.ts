import { createHmac, createSecretKey, type KeyObject } from 'node:crypto';
import { distance } from 'fastest-levenshtein';
import { digestOf } from '../core/digest.ts';
import { FirnError } from '../core/error.ts';
import type { FieldRules, ProtectingRule, Treatment } from '../core/protection.ts';
import { type Column, isDocument, qualifiedName, type SourceName, type Table } from '../core/table.ts';
import { type FieldPattern, fieldPatternsOf } from './field-rules.ts';
import { type MappingState, mappingStateKey } from './mapping-state.ts';
import { isLiteral, matches } from './names.ts';
import type { MappingSettings, NamePattern } from './settings.ts';
import type { Warn } from './warnings.ts';

const PROPERTY = { exclude: 'firn.source.excludeColumns', hash: 'firn.hash.columns' } as const;

export function isNearMiss(a: string, b: string): boolean {
  return distance(a.toUpperCase(), b.toUpperCase()) <= (Math.min(a.length, b.length) > 5 ? 2 : 1);
}

interface Rule {
  readonly pattern: NamePattern;
  readonly treatment: Treatment;
}

function describeRule({ pattern, treatment }: Rule): string {
  return `${PROPERTY[treatment]} names ${pattern.text}`;
}

function rulesOf({ excludeColumns = [], hashColumns = [] }: MappingSettings): Rule[] {
  return [
    ...excludeColumns.map((pattern) => ({ pattern, treatment: 'exclude' as const })),
    ...hashColumns.map((pattern) => ({ pattern, treatment: 'hash' as const })),
  ];
}

/** The key of the state entry which says that a rule has matched a column, so that it is no typo. */
export function provenKey(rule: string): string {
  return `proven:${rule}`;
}

/** Decides which columns are excluded or hashed, and checks that a typo or a rename has not left one unprotected. */
export class Privacy {
  readonly #rules: readonly Rule[];
  readonly #key: KeyObject | undefined;
  readonly #warn: Warn;
  /** By table, the excluded columns that a source asked about, and so may have left out of its definition. */
  readonly #unread = new Map<string, Set<string>>();
  /** By table, every column that `checkSpelling` has seen. */
  readonly #seen = new Map<string, ReadonlySet<string>>();
  /** The rules whose table the source has been seen to have. */
  readonly #found = new Set<NamePattern>();

  constructor(settings: MappingSettings, warn: Warn) {
    this.#rules = rulesOf(settings);
    if (settings.hashColumns?.length && !settings.hashKey)
      throw new FirnError('CONFIG_INVALID', `${PROPERTY.hash} needs firn.hash.key`);
    this.#key = settings.hashKey ? createSecretKey(Buffer.from(settings.hashKey)) : undefined;
    this.#warn = warn;
  }

  get protectingRules(): ProtectingRule[] {
    return this.#rules.map((rule) => {
      const { pattern } = rule;
      const [column, table] = pattern.parts?.toReversed() ?? [];
      return {
        description: describeRule(rule),
        stateKey: mappingStateKey(provenKey(pattern.text)),
        spelled: column && { table: table?.text, column: column.text },
        coversTable: (name) => matches(tablePart(pattern), name),
        coversColumn: (name, other) => matches(pattern, name, other),
        fieldsIn(name) {
          const fields = fieldPatternsOf(pattern, name);
          return fields.length > 0 ? (path) => fields.some((field) => field.covers(path)) : undefined;
        },
      };
    });
  }

  /** Records that the source has this table, whether or not it is replicated. */
  notice(table: SourceName): void {
    for (const { pattern } of this.#rules)
      if (pattern.parts && matches(tablePart(pattern), table)) this.#found.add(pattern);
  }

  columnsSeenIn(table: SourceName): Iterable<string> {
    return this.#seen.get(qualifiedName(table)) ?? [];
  }

  treatmentOf(table: SourceName, column: string): Treatment | undefined {
    return this.#rules.find(({ pattern }) => matches(pattern, table, column))?.treatment;
  }

  /** The fields of a table's documents that the rules name, with the excluded ones first. */
  protectedFields(...names: readonly SourceName[]): (FieldPattern & { readonly treatment: Treatment })[] {
    return this.#rules.flatMap(({ pattern, treatment }) =>
      names.flatMap((name) => fieldPatternsOf(pattern, name)).map((field) => ({ ...field, treatment })),
    );
  }

  /** See `Selection.fields`. */
  fieldRules(table: SourceName, formerNames: readonly SourceName[]): FieldRules | undefined {
    const fields = this.protectedFields(table, ...formerNames);
    if (fields.length === 0) return undefined;
    // A hash stands for the key, so that a new key changes the digest.
    const spelled = fields.map(({ text, treatment }) => (treatment === 'hash' ? this.hash(text) : text));
    return {
      digest: digestOf(JSON.stringify([...new Set(spelled)].sort()), 32),
      treatmentOf: (path) => fields.find((field) => field.covers(path))?.treatment,
      hash: (value) => this.hash(value),
      hashesColumn: (column) => this.treatmentOf(table, column) === 'hash',
    };
  }

  hash(value: string | Uint8Array): string {
    return createHmac('sha256', this.#key as KeyObject)
      .update(value)
      .digest('hex');
  }

  /** Whether a source may leave the column unread. */
  maySkip(table: SourceName, column: string): boolean {
    if (this.treatmentOf(table, column) !== 'exclude') return false;
    const name = qualifiedName(table);
    this.#unread.set(name, (this.#unread.get(name) ?? new Set<string>()).add(column));
    return true;
  }

  /** Whether any rule could apply to a table, whatever its columns are. */
  mayCover(table: SourceName | undefined): boolean {
    return this.#rules.some(({ pattern }) => !table || !pattern.parts || matches(tablePart(pattern), table));
  }

  /** A misspelt rule matches nothing, and so would let its column through. Call `checkRenames` first. */
  checkSpelling(table: Table, state: MappingState): void {
    // No definition lists the fields of documents, so `surveyRules` looks for them in the documents themselves.
    if (table.columns.some(({ type }) => isDocument(type))) return;
    const names = [...allColumns(table).map(({ name }) => name), ...(this.#unread.get(qualifiedName(table)) ?? [])];
    this.#seen.set(qualifiedName(table), new Set([...this.columnsSeenIn(table), ...names]));
    const everMatched = this.#rulesEverMatched(table, state);
    for (const rule of this.#rules) {
      const { pattern } = rule;
      if (!pattern.parts) continue;
      this.#checkTableName(rule, table, names, state);
      const isMatched = names.some((name) => matches(pattern, table, name));
      if (isMatched) state.set(provenKey(pattern.text), 'true');
      if (isMatched || !isLiteral(pattern, 1)) continue;
      if (everMatched.includes(pattern.text)) {
        this.#warn(table, `${describeRule(rule)}, which has since been dropped or renamed, so the rule can be removed`);
      } else this.#reportUnmatched(rule, table, names, state.get(provenKey(pattern.text)) !== null);
    }
  }

  /**
   * A rule names a column that the table lacks. That is an error if it names this very table, or if it nearly matches
   * and has never matched anywhere. Otherwise it is at most a warning.
   */
  #reportUnmatched(rule: Rule, table: Table, names: readonly string[], hasMatched: boolean): void {
    const { pattern, treatment } = rule;
    const parts = pattern.parts ?? [];
    const near = names.find((name) => isNearMiss(name, parts.at(-1)?.text ?? '') && !this.treatmentOf(table, name));
    const coversTable = matches(tablePart(pattern), table);
    const namesTable = coversTable && parts.length > 1 && isLiteral(pattern, 2);
    if (namesTable && (near || table.shape !== 'fragment')) {
      const hint = near ? `: did you mean ${near}?` : '';
      const message = `${describeRule(rule)}, but ${qualifiedName(table)} has no such column${hint}`;
      throw new FirnError('MAPPING_MISMATCH', message, { place: PROPERTY[treatment] });
    }
    const nearInFull = [table.catalog, table.schema, table.name, near].slice(-parts.length).join('.');
    if (near && (coversTable || isNearMiss(nearInFull, pattern.text))) {
      if (!hasMatched && (coversTable || !this.#found.has(pattern))) {
        const message = `${describeRule(rule)}, which no table so far has had: did you mean ${qualifiedName(table)}.${near}?`;
        const fix = 'Correct the name. If the rule does mean another column, write it as a /regular expression/.';
        throw new FirnError('MAPPING_MISMATCH', message, { place: PROPERTY[treatment], fix });
      }
      this.#warn(
        table,
        `${describeRule(rule)}, which does not match this table's column ${near}, so its values are replicated`,
      );
    } else if (namesTable && names.length > 0) {
      this.#warn(table, `${describeRule(rule)}, and no change so far has had that column`);
    }
  }

  /** Throws if a rule's table has never been seen, while this table has nearly that name and has the rule's column. */
  #checkTableName({ pattern, treatment }: Rule, table: Table, names: readonly string[], state: MappingState): void {
    if ((pattern.parts?.length ?? 0) < 2 || !isLiteral(tablePart(pattern), 1)) return;
    const key = `found:${pattern.text}`;
    if (matches(tablePart(pattern), table)) state.set(key, 'true');
    if (this.#found.has(pattern) || state.get(key) || !resembles(pattern, table)) return;
    const column = { text: pattern.text, parts: pattern.parts?.slice(-1) ?? [] };
    const exposed = names.find((name) => matches(column, table, name) && !this.treatmentOf(table, name));
    if (exposed === undefined) return;
    const message = `${PROPERTY[treatment]} names ${pattern.text}, whose table firn has not seen: did you mean ${qualifiedName(table)}.${exposed}?`;
    const fix = 'Correct the name. If the rule does mean another table, write it as a /regular expression/.';
    throw new FirnError('MAPPING_MISMATCH', message, { place: PROPERTY[treatment], fix });
  }

  /**
   * Throws if a protected column or its table was renamed so that no rule matches it. Old names are kept in a state
   * entry.
   */
  checkRenames(table: Table, state: MappingState): void {
    if (this.#rules.length === 0) return;
    this.#checkFormerNames(table);
    if (table.id === undefined || table.ddl) return;
    const key = `private:${table.id}`;
    const was: (SourceName & { columns: Record<string, string> }) | null = JSON.parse(state.get(key) ?? 'null');
    const oldNames = new Map(Object.entries(was?.columns ?? {}));
    const columns: Record<string, string> = {};
    for (const { id, name } of allColumns(table)) {
      const oldName = oldNames.get(id ?? name);
      const treatment = was && oldName !== undefined && this.treatmentOf(was, oldName);
      if (this.treatmentOf(table, name)) columns[id ?? name] = name;
      else if (treatment)
        throw unprotected(`${qualifiedName(was)}.${oldName}`, `${qualifiedName(table)}.${name}`, treatment);
    }
    const { catalog, schema, name } = table;
    if (Object.keys(columns).length > 0) state.set(key, JSON.stringify({ catalog, schema, name, columns }));
  }

  /** The same check, for the names that a trail's DDL has changed. */
  #checkFormerNames(table: Table): void {
    for (const { name, formerNames = [] } of table.columns) {
      if (!(table.formerNames || formerNames.length > 0) || this.treatmentOf(table, name)) continue;
      for (const oldTable of [table, ...(table.formerNames ?? [])]) {
        for (const oldName of [name, ...formerNames]) {
          const treatment = this.treatmentOf(oldTable, oldName);
          if (treatment)
            throw unprotected(`${qualifiedName(oldTable)}.${oldName}`, `${qualifiedName(table)}.${name}`, treatment);
        }
      }
    }
  }

  /** The rules that have ever matched a column of the table. None without column ids, as a rename then looks like a drop. */
  #rulesEverMatched(table: Table, state: MappingState): string[] {
    const columns = allColumns(table);
    if (table.id === undefined || columns.some(({ id }) => id === undefined)) return [];
    const key = `matched:${table.id}`;
    const matching = this.#rules.filter(({ pattern }) => columns.some(({ name }) => matches(pattern, table, name)));
    const earlier: string[] = JSON.parse(state.get(key) ?? '[]');
    const everMatched = [...new Set([...earlier, ...matching.map(({ pattern }) => pattern.text)])];
    if (everMatched.length > 0) state.set(key, JSON.stringify(everMatched));
    return everMatched;
  }
}

function unprotected(was: string, now: string, treatment: Treatment): FirnError {
  const message = `${was} is now ${now}, which ${PROPERTY[treatment]} does not match`;
  const fix = `Add the new name to ${PROPERTY[treatment]}, or remove the old one to replicate the column's values.`;
  return new FirnError('MAPPING_MISMATCH', message, { place: PROPERTY[treatment], fix });
}

/** The table's columns, including those that the source does not read. */
export function allColumns(table: Table): Pick<Column, 'id' | 'name'>[] {
  return [...table.columns, ...(table.unread ?? [])];
}

/** Whether the table has the name that a rule gives, or nearly, in whatever schema. */
function resembles(pattern: NamePattern, table: SourceName): boolean {
  const name = pattern.parts?.at(-2)?.text;
  return name !== undefined && isNearMiss(name, table.name);
}

function tablePart(pattern: NamePattern): NamePattern {
  return { text: pattern.text, parts: pattern.parts?.slice(0, -1) ?? [] };
}
