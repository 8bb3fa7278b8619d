import { valueClassOf } from './inference.ts';
import type { SettledTable } from './inferred-columns.ts';
import { type JsonIndex, NONE } from './json-index.ts';
import { MemberNames, Members } from './members.ts';
import type { ColumnBinding, RowTokens } from './row.ts';

/** Binds records to the columns of a settled table, if `InferredColumns` would learn nothing from them. */
export class SettledColumns {
  readonly binding: ColumnBinding;
  readonly #valueClasses: readonly number[];
  readonly #names: MemberNames;
  readonly #wholeRows: boolean;

  /** `wholeRows` is as in `FormatTraits`. */
  constructor({ table, valueClasses }: SettledTable, wholeRows: boolean) {
    const names = new MemberNames(table.columns.map((column) => column.name));
    const ids = [...table.columns.keys()];
    this.binding = { table, ids, converts: null, before: new Members(names), after: new Members(names) };
    this.#valueClasses = valueClasses;
    this.#names = names;
    this.#wholeRows = wholeRows;
  }

  /** False if the record shows a new or a dropped column, a new class of value, or the table's first whole row. */
  load(json: JsonIndex, rows: RowTokens): boolean {
    const { table, ids, before, after } = this.binding;
    const isWhole = this.#wholeRows ? rows.after !== NONE : rows.kind === 'insert';
    if (isWhole && table.shape === 'fragment') return false;
    before.load(json, rows.before);
    after.load(json, rows.after);
    if (this.#names.list.length > ids.length) return false;
    if (isWhole && this.#wholeRows && ids.some((id) => after.get(id) === NONE)) return false;
    return (!rows.before || this.#holdsKnownClasses(json, before)) && this.#holdsKnownClasses(json, after);
  }

  #holdsKnownClasses(json: JsonIndex, members: Members): boolean {
    const valueClasses = this.#valueClasses;
    for (let id = 0; id < valueClasses.length; id++) {
      if (valueClassOf(json, members.get(id)) & ~(valueClasses[id] as number)) return false;
    }
    return true;
  }
}
