import { FirnError } from '../core/error.ts';
import { type Column, type NamePart, qualifiedName, type Table, type ValueType } from '../core/table.ts';
import { compile, type Expression } from './expression/compiler.ts';
import { COMMIT_TIME, OPERATION } from './expression/environment.ts';
import type { ColumnName, Syntax } from './expression/syntax.ts';
import { type Surroundings, TEXT } from './expression/term.ts';
import { indexOfName } from './names.ts';
import type { MapRule } from './params/rules.ts';
import { isNearMiss, type Privacy } from './privacy.ts';
import { respeller } from './respelling.ts';
import type { TableOptions, TableRule } from './settings.ts';
import type { Warn } from './warnings.ts';

/** A column of the target: a source column, copied or hashed, or an expression. */
export type Output =
  | { readonly column: Column; readonly from: number; readonly hashed?: boolean; readonly expression?: undefined }
  | {
      readonly column: Column;
      readonly expression: Expression;
      readonly from?: undefined;
      readonly hashed?: undefined;
    };

/** All that the properties say about one table. */
export interface Options extends TableOptions {
  readonly keys?: readonly ColumnName[];
  readonly types: readonly (NonNullable<TableRule['types']>[number] & { readonly place: string })[];
}

export interface Context extends Surroundings {
  readonly privacy: Privacy;
  readonly warn: Warn;
}

export function mismatch(place: string, message: string, fix?: string): FirnError {
  return new FirnError('MAPPING_MISMATCH', message, { place, fix });
}

/** Works out the target's columns and key from one version of a source table and the rules for it. */
export class Outputs {
  readonly list: Output[] = [];
  /** Indexes into `list`. */
  readonly key: readonly number[] | undefined;
  /** The source columns that the key is made from. */
  readonly sourceKey: readonly number[] | undefined;
  readonly keyEnforced: boolean;
  /** Source columns whose values may be written nowhere. */
  readonly hidden = new Set<number>();
  readonly #table: Table;
  readonly #rule: MapRule;
  readonly #context: Context;
  /** Outputs that COLMAP names. */
  readonly #assigned = new Set<number>();

  /** `keyless`: every change becomes a row of its own, so the source's key plays no part. */
  constructor(table: Table, rule: MapRule, options: Options, keyless: boolean, context: Context) {
    this.#table = table;
    this.#rule = rule;
    this.#context = context;
    this.#addDefaults();
    for (const { column, value } of rule.assignments) this.#assign(column, value);

    // A table that is known only from a truncate has no columns to find a key among.
    const declared = table.columns.length > 0 ? (rule.keys ?? options.keys) : undefined;
    this.key = keyless
      ? []
      : (declared?.map((name) => this.#declaredKey(name)) ?? table.key?.map((index) => this.#keyFrom(index)));
    const keyOutputs = this.key?.map((index) => this.list[index] as Output);
    this.sourceKey = keyless
      ? (declared?.map((name) => indexOfName(table.columns, name)).filter((index) => index >= 0) ?? table.key)
      : keyOutputs?.flatMap((output) => output.expression?.reads ?? (output.from as number));
    const sameKey =
      table.key?.length === this.key?.length &&
      table.key?.every((index) => keyOutputs?.some(({ from }) => from === index));
    this.keyEnforced = table.keyEnforced && !keyless && sameKey === true;

    this.#addChangeColumns(options, keyless || options.mode === 'append');
    for (const [at, { column, type, place }] of options.types.entries()) {
      const index = this.#indexOf(column);
      // An overruled type would still respell the values.
      const isOverruled =
        index >= 0 && options.types.slice(at + 1).some((next) => this.#indexOf(next.column) === index);
      if (!isOverruled) this.#retype({ ...column, place }, type);
    }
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

  /** Updates and deletes may leave columns out, so a table known only from those can lack one that exists. */
  #find(name: ColumnName): number {
    const index = indexOfName(this.#table.columns, name);
    if (index >= 0) return index;
    if (this.#table.shape === 'fragment') return this.#table.columns.length;
    throw this.#lacks(name);
  }

  #lacks(name: ColumnName): FirnError {
    const near = this.#table.columns.find((column) => isNearMiss(column.name, name.text));
    const hint = near ? `: did you mean ${near.name}?` : name.verbatim ? ' (a string goes in single quotes)' : '';
    return mismatch(name.place, `${qualifiedName(this.#table)} has no column ${name.text}${hint}`);
  }

  #addDefaults(): void {
    const { only, except = [], useDefaults, source } = this.#rule;
    const { columns } = this.#table;
    const named = (names: readonly ColumnName[], index: number) =>
      names.some((name) => indexOfName(columns, name) === index);
    const isForOneTable = !/[*?]/.test(source?.parts?.at(-1)?.text ?? '*');
    for (const name of [...(only ?? []), ...except]) {
      if (indexOfName(columns, name) >= 0) continue;
      const near = columns.some(
        (column, index) => isNearMiss(column.name, name.text) && !named([...(only ?? []), ...except], index),
      );
      if (isForOneTable && (near || this.#table.shape !== 'fragment')) throw this.#lacks(name);
      if (near) this.#context.warn(this.#table, `${name.place}: ${this.#lacks(name).message}`);
    }
    for (const [index, column] of columns.entries()) {
      const treatment = this.#context.privacy.treatmentOf(this.#table, column.name);
      const left = !useDefaults || named(except, index) || (only && !named(only, index));
      if (treatment || left) this.hidden.add(index);
      if (!left && treatment !== 'exclude') this.list.push(this.#copy(index, column));
    }
  }

  #copy(from: number, name: Pick<Column, 'name' | 'id' | 'verbatim'>): Output {
    const source = this.#table.columns[from] as Column;
    const hashed = this.#context.privacy.treatmentOf(this.#table, source.name) === 'hash';
    if (!hashed && name === source) return { column: source, from };
    const typed = hashed ? { type: TEXT } : { type: source.type, inferred: source.inferred };
    return { column: { name: name.name, id: name.id, verbatim: name.verbatim, ...typed }, from, hashed };
  }

  #assign(target: ColumnName, value: Syntax): void {
    const { columns } = this.#table;
    const namesake = columns[indexOfName(columns, target)];
    const name = { name: namesake?.name ?? target.text, id: namesake?.id, verbatim: target.verbatim };
    const expression = this.compile(value);
    const from =
      value.kind === 'column' && (expression.reads[0] as number) < columns.length ? expression.reads[0] : undefined;
    const sources = expression.reads.flatMap((index) => columns[index] ?? []);
    for (const source of sources) {
      const treatment = this.#context.privacy.treatmentOf(this.#table, source.name);
      if (treatment === 'exclude' || (treatment === 'hash' && from === undefined)) {
        const state = treatment === 'hash' ? 'hashed' : 'excluded';
        throw mismatch(target.place, `COLMAP computes ${target.text} from ${source.name}, which is ${state}`);
      }
    }
    const inferred = sources.length < expression.reads.length || sources.some((source) => source.inferred) || undefined;
    const output =
      from === undefined
        ? { column: { ...name, type: expression.type, inferred }, expression }
        : this.#copy(from, name);
    const taken = this.#indexOf(target);
    const index = taken < 0 ? this.list.length : taken;
    this.list[index] = output;
    this.#assigned.add(index);
    if (namesake && from !== columns.indexOf(namesake)) this.hidden.add(columns.indexOf(namesake));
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
    if (!this.#context.privacy.treatmentOf(this.#table, name.text)) throw this.#lacks(name);
    throw this.#leavesOutKey(name.text);
  }

  #keyFrom(source: number): number {
    const { name } = this.#table.columns[source] as Column;
    const namesake = this.#indexOf({ text: name, verbatim: true });
    const renamed = [...this.#assigned].find((index) => this.list[index]?.from === source);
    if (namesake >= 0 && (renamed === undefined || this.#assigned.has(namesake))) {
      const { from, expression } = this.list[namesake] as Output;
      if (from !== undefined || expression.reads.length > 0 || expression.volatile) return namesake;
    }
    if (renamed === undefined) throw this.#leavesOutKey(name);
    if (namesake >= 0 && this.list[namesake]?.from === source) {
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

  #addChangeColumns({ commitTimeColumn, operationColumn }: Options, insertsOnly: boolean): void {
    const wanted = [
      { name: commitTimeColumn, term: COMMIT_TIME, place: 'firn.commitTimeColumn' },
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

  #retype(name: ColumnName, type: ValueType): void {
    const index = this.#indexOf(name);
    const output = this.list[index];
    if (!output) {
      if (this.#table.shape === 'fragment' || /\*/.test(name.place) || indexOfName(this.#table.columns, name) >= 0)
        return;
      throw this.#lacks(name);
    }
    if (output.hashed && type.kind !== 'text')
      throw mismatch(name.place, `${name.text} is hashed, so its type is text`);
    const column = { ...output.column, type, inferred: undefined };
    const respell = output.hashed ? undefined : respeller(output.column.type, type);
    if (!respell) {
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
      return typeof value === 'string' ? respell(value) : value;
    };
    this.list[index] = { column, expression: { ...inner, type, evaluate } };
  }
}
