import { FirnError } from '../core/error.ts';
import type { ImageWriter } from '../core/image.ts';
import { type Column, type NamePart, qualifiedName, type Table, type ValueType } from '../core/table.ts';
import { compile, type Expression } from './expression/compiler.ts';
import { commitTimeTerm, OPERATION } from './expression/environment.ts';
import type { ColumnName, Syntax } from './expression/syntax.ts';
import { type PipelineEnvironment, TEXT } from './expression/term.ts';
import { indexOfName } from './names.ts';
import type { MapRule } from './params/rules.ts';
import { isNearMiss, type Privacy } from './privacy.ts';
import type { TableOptions, TableRule } from './settings.ts';
import { textConverter } from './text-conversion.ts';
import type { Warn } from './warnings.ts';

const UNKNOWN: ValueType = { kind: 'unknown' };

/** A column of the target: a source column, copied or hashed, or an expression. */
export type OutputColumn =
  | { readonly column: Column; readonly from: number; readonly hashed?: boolean; readonly expression?: undefined }
  | {
      readonly column: Column;
      readonly expression: Expression;
      readonly from?: undefined;
      readonly hashed?: undefined;
    };

/** All that the properties say about one table. */
export interface ResolvedTableOptions extends TableOptions {
  readonly keys?: readonly ColumnName[];
  readonly types: readonly (NonNullable<TableRule['types']>[number] & { readonly place: string })[];
}

/** What all tables of one mapping share. */
export interface MappingContext extends PipelineEnvironment {
  readonly privacy: Privacy;
  readonly warn: Warn;
  /** Shared by all tables, so that a table costs no buffer of its own. Finish each image before emitting an event. */
  readonly writer: ImageWriter;
}

export function mismatch(place: string, message: string, fix?: string): FirnError {
  return new FirnError('MAPPING_MISMATCH', message, { place, fix });
}

/** Works out the target's columns and key from one version of a source table and the rules for it. */
export class OutputColumns {
  readonly list: OutputColumn[] = [];
  /** Indexes into `list`. */
  readonly key: readonly number[] | undefined;
  /** The source columns that the key is made from. */
  readonly sourceKey: readonly number[] | undefined;
  readonly keyEnforced: boolean;
  /** Source columns whose values may be written nowhere. */
  readonly hidden = new Set<number>();
  readonly #table: Table;
  readonly #rule: MapRule;
  readonly #context: MappingContext;
  /** Outputs that COLMAP names. */
  readonly #assigned = new Set<number>();

  /** `keyless`: every change becomes a row of its own, so the source's key plays no part. */
  constructor(table: Table, rule: MapRule, options: ResolvedTableOptions, keyless: boolean, context: MappingContext) {
    this.#table = table;
    this.#rule = rule;
    this.#context = context;
    this.#addDefaults();
    for (const { column, value } of rule.assignments) this.#assign(column, value);

    // A table that is known only from a truncate or from DDL has no columns to find a key among.
    const declared = table.columns.length > 0 && !table.ddl ? (rule.keys ?? options.keys) : undefined;
    this.key = keyless
      ? []
      : (declared?.map((name) => this.#declaredKey(name)) ?? table.key?.map((index) => this.#keyFrom(index)));
    const keyOutputs = this.key?.map((index) => this.list[index] as OutputColumn);
    this.sourceKey = keyless
      ? (declared?.map((name) => indexOfName(table.columns, name)).filter((index) => index >= 0) ?? table.key)
      : keyOutputs?.flatMap((output) => output.expression?.reads ?? (output.from as number));
    const sameKey =
      table.key?.length === this.key?.length &&
      table.key?.every((index) => keyOutputs?.some(({ from }) => from === index));
    this.keyEnforced = table.keyEnforced && !keyless && sameKey === true;

    if (!table.ddl) this.#addChangeColumns(options, keyless || options.mode === 'append');
    this.#applyTypes(options.types);
    if (this.list.length === 0 && table.shape !== 'fragment' && table.columns.length > 0) {
      throw mismatch(rule.place, `no column of ${qualifiedName(table)} is left`, 'Exclude the table instead.');
    }
  }

  compile(syntax: Syntax): Expression {
    const { columns } = this.#table;
    const { now, group } = this.#context;
    return compile(syntax, {
      columns,
      key: this.sourceKey ?? this.#table.key,
      now,
      group,
      find: (name) => this.#find(name),
    });
  }

  /**
   * The index of a source column. A table that is known only from updates and deletes may have columns that firn has
   * not seen yet. Those get an index past the last column, which reads as missing.
   */
  #find(name: ColumnName): number {
    const index = indexOfName(this.#table.columns, name);
    if (index >= 0) return index;
    if (this.#table.shape === 'fragment') return this.#table.columns.length;
    throw this.#noSuchColumn(name);
  }

  #noSuchColumn(name: ColumnName): FirnError {
    const near = this.#table.columns.find((column) => isNearMiss(column.name, name.text));
    const hint = near ? `: did you mean ${near.name}?` : name.verbatim ? ' (a string goes in single quotes)' : '';
    return mismatch(name.place, `${qualifiedName(this.#table)} has no column ${name.text}${hint}`);
  }

  /** Adds the source columns that keep their own names: all but those left out by COLS, COLSEXCEPT or an exclusion. */
  #addDefaults(): void {
    const { only, except = [], useDefaults } = this.#rule;
    if (!this.#table.ddl) this.#checkListedColumns([...(only ?? []), ...except]);
    for (const [index, column] of this.#table.columns.entries()) {
      const treatment = this.#context.privacy.treatmentOf(this.#table, column.name);
      const isLeftOut = !useDefaults || this.#isListed(except, index) || (only && !this.#isListed(only, index));
      if (treatment || isLeftOut) this.hidden.add(index);
      if (!isLeftOut && treatment !== 'exclude') this.list.push(this.#copy(index, column));
    }
  }

  /** An unknown name is an error in a MAP for one table. Under a wildcard it may belong to another table. */
  #checkListedColumns(names: readonly ColumnName[]): void {
    const { columns, shape } = this.#table;
    const isForOneTable = !/[*?]/.test(this.#rule.source?.parts?.at(-1)?.text ?? '*');
    for (const name of names) {
      if (indexOfName(columns, name) >= 0) continue;
      const looksMisspelt = columns.some(
        (column, index) => isNearMiss(column.name, name.text) && !this.#isListed(names, index),
      );
      if (isForOneTable && (looksMisspelt || shape !== 'fragment')) throw this.#noSuchColumn(name);
      if (looksMisspelt) this.#context.warn(this.#table, `${name.place}: ${this.#noSuchColumn(name).message}`);
    }
  }

  #isListed(names: readonly ColumnName[], column: number): boolean {
    return names.some((name) => indexOfName(this.#table.columns, name) === column);
  }

  #copy(from: number, name: Pick<Column, 'name' | 'id' | 'verbatim'>): OutputColumn {
    const source = this.#table.columns[from] as Column;
    const hashed = this.#context.privacy.treatmentOf(this.#table, source.name) === 'hash';
    if (!hashed && name === source) return { column: source, from };
    const typed = hashed
      ? { type: TEXT }
      : { type: source.type, inferred: source.inferred, charWidth: source.charWidth };
    return {
      column: { name: name.name, id: name.id, verbatim: name.verbatim, convertedTo: source.convertedTo, ...typed },
      from,
      hashed,
    };
  }

  /** Applies one `target = value` of COLMAP. */
  #assign(target: ColumnName, value: Syntax): void {
    const { columns } = this.#table;
    const sameName = columns[indexOfName(columns, target)];
    const name = { name: sameName?.name ?? target.text, id: sameName?.id, verbatim: target.verbatim };
    const expression = this.compile(value);
    const from =
      value.kind === 'column' && (expression.reads[0] as number) < columns.length ? expression.reads[0] : undefined;
    const sources = expression.reads.flatMap((index) => columns[index] ?? []);
    for (const source of sources) this.#checkMayRead(source, target, from !== undefined);
    const inferred = sources.length < expression.reads.length || sources.some((source) => source.inferred) || undefined;
    const { ddl } = this.#table;
    if (ddl && sources.length === 0 && !sameName && indexOfName(ddl.dropped ?? [], target) < 0) return;
    // DDL names only some of an expression's inputs, which is too little to tell its type.
    const type = ddl && sources.length < expression.reads.length ? UNKNOWN : expression.type;
    const convertedTo = sources.some((source) => source.convertedTo) ? UNKNOWN : undefined;
    const output =
      from === undefined ? { column: { ...name, type, inferred, convertedTo }, expression } : this.#copy(from, name);
    const taken = this.#indexOf(target);
    const index = taken < 0 ? this.list.length : taken;
    this.list[index] = output;
    this.#assigned.add(index);
    if (sameName && from !== columns.indexOf(sameName)) this.hidden.add(columns.indexOf(sameName));
  }

  /** COLMAP may copy a hashed column, which stays hashed. Any other use of a protected column would reveal it. */
  #checkMayRead(source: Column, target: ColumnName, isPlainCopy: boolean): void {
    const treatment = this.#context.privacy.treatmentOf(this.#table, source.name);
    if (!treatment || (treatment === 'hash' && isPlainCopy)) return;
    const state = treatment === 'hash' ? 'hashed' : 'excluded';
    throw mismatch(target.place, `COLMAP computes ${target.text} from ${source.name}, which is ${state}`);
  }

  #indexOf(name: NamePart): number {
    return indexOfName(
      this.list.map(({ column }) => column),
      name,
    );
  }

  /** KEYCOLS names the target's columns, and a property the source's. Either is understood. */
  #declaredKey(name: ColumnName): number {
    const output = this.#indexOf(name);
    if (output >= 0) return output;
    const source = indexOfName(this.#table.columns, name);
    if (source >= 0) return this.#keyFrom(source);
    if (!this.#context.privacy.treatmentOf(this.#table, name.text)) throw this.#noSuchColumn(name);
    throw this.#leavesOutKey(name.text);
  }

  /** The output column that takes the place of a key column of the source. */
  #keyFrom(source: number): number {
    const { name } = this.#table.columns[source] as Column;
    const sameName = this.#indexOf({ text: name, verbatim: true });
    const renamed = [...this.#assigned].find((index) => this.list[index]?.from === source);
    if (sameName >= 0 && (renamed === undefined || this.#assigned.has(sameName))) {
      const { from, expression } = this.list[sameName] as OutputColumn;
      if (from !== undefined || expression.reads.length > 0 || expression.volatile) return sameName;
    }
    if (renamed === undefined) throw this.#leavesOutKey(name);
    if (sameName >= 0 && this.list[sameName]?.from === source) {
      const key = this.list[renamed]?.column.name;
      this.#context.warn(
        this.#table,
        `COLMAP copies the key column ${name} to ${key}, so rows are matched by ${key}; KEYCOLS can say otherwise`,
      );
    }
    return renamed;
  }

  #leavesOutKey(name: string): FirnError {
    const excluded = this.#context.privacy.treatmentOf(this.#table, name) === 'exclude';
    const fix = excluded
      ? 'Hash the column with firn.hash.columns instead, or declare another key.'
      : 'Map the column, or name another key with KEYCOLS.';
    const place = excluded ? 'firn.source.excludeColumns' : this.#rule.place;
    return mismatch(place, `${name} is part of the key of ${qualifiedName(this.#table)}, and cannot be left out`, fix);
  }

  #addChangeColumns({ commitTimeColumn, operationColumn }: ResolvedTableOptions, insertsOnly: boolean): void {
    const wanted = [
      { name: commitTimeColumn, term: commitTimeTerm(), place: 'firn.commitTimeColumn' },
      { name: operationColumn, term: OPERATION, place: 'firn.operationColumn' },
    ];
    for (const { name, term, place } of wanted) {
      if (!name) continue;
      if (this.#indexOf(name) >= 0)
        throw mismatch(place, `${qualifiedName(this.#table)} already has a column ${name.text}`);
      if (this.key?.length === 0 && !insertsOnly) {
        this.#context.warn(
          this.#table,
          `${name.text} is not added: with no key, rows are found by all of their columns`,
        );
      } else {
        const column = { name: name.text, verbatim: name.verbatim, type: term.type };
        this.list.push({ column, expression: { ...term, reads: [], volatile: true } });
      }
    }
  }

  /** Only the last type given for a column is applied, because an earlier one would also convert its values. */
  #applyTypes(types: ResolvedTableOptions['types']): void {
    for (const [at, { column, type, place }] of types.entries()) {
      const index = this.#indexOf(column);
      const isOverridden = index >= 0 && types.slice(at + 1).some((next) => this.#indexOf(next.column) === index);
      if (!isOverridden) this.#retype({ ...column, place }, type);
    }
  }

  #retype(name: ColumnName, type: ValueType): void {
    const index = this.#indexOf(name);
    const output = this.list[index];
    if (!output) {
      if (this.#table.shape === 'fragment' || /\*/.test(name.place) || indexOfName(this.#table.columns, name) >= 0)
        return;
      throw this.#noSuchColumn(name);
    }
    if (output.hashed && type.kind !== 'text')
      throw mismatch(name.place, `${name.text} is hashed, so its type is text`);
    const column = { ...output.column, type, inferred: undefined };
    const convert = output.hashed ? undefined : textConverter(output.column.type, type);
    if (!convert) {
      this.list[index] = { ...output, column };
      return;
    }
    const from = output.from as number;
    const inner: Expression = output.expression ?? {
      type,
      reads: [from],
      volatile: false,
      evaluate: (row) => row.value(from),
    };
    const evaluate: Expression['evaluate'] = (row) => {
      const value = inner.evaluate(row);
      return typeof value === 'string' ? convert(value) : value;
    };
    this.list[index] = { column, expression: { ...inner, type, evaluate } };
  }
}
