import type { NamePart, Table } from '../core/table.ts';
import type { Target } from '../core/target.ts';
import type { ExistingTable, TableName } from '../core/target-table.ts';
import type { SchemaPlan } from './schema-plan.ts';

type Reader = Pick<Target, 'rules' | 'describe' | 'listTables'>;

const MISSES_BEFORE_LISTING = 3;

/** Finds the table that someone else has made for a source table, so that firn never makes a second beside it. */
export class ExistingTables {
  readonly #plan: SchemaPlan;
  readonly #target: Reader;
  /** The tables of each schema that has been looked at for this batch. */
  readonly #listings = new Map<string, readonly string[]>();
  /** How many tables this batch has looked for in vain. */
  #misses = 0;

  constructor(plan: SchemaPlan, target: Reader) {
    this.#plan = plan;
    this.#target = target;
  }

  /** The table called `name`, or else one that firn does not fill, whose name differs only in case or by convention. */
  async find(name: TableName, table: Table): Promise<ExistingTable | null> {
    if (this.#plan.isVacated(name)) return null;
    const exact = (await this.#mayExist(name)) ? await this.#target.describe(name) : null;
    if (exact) return exact;
    this.#misses++;
    for await (const other of this.#namesakes(name, table)) {
      const isFree = !this.#plan.named(other) && !this.#plan.isVacated(other);
      const existing = isFree && (await this.#target.describe(other));
      if (existing) return existing;
    }
    return null;
  }

  /** A listing is kept for one batch, so that it is no older than the batch's other answers. */
  endBatch(): void {
    this.#listings.clear();
    this.#misses = 0;
  }

  /** Once many tables turn out to be new, the listing answers for the rest, which saves a statement for each. */
  async #mayExist({ database, schema, name }: TableName): Promise<boolean> {
    if (this.#misses < MISSES_BEFORE_LISTING || !this.#target.listTables) return true;
    return (await this.#list({ database, schema })).some((each) => each.toUpperCase() === name.toUpperCase());
  }

  async *#namesakes(name: TableName, table: Table): AsyncGenerator<TableName> {
    const choice = table.target ?? {};
    const others = choice.otherSpellings ?? [];
    const { ignoresCase } = this.#target.rules;
    if (ignoresCase && others.length === 0) return;
    const cases = (text: string, part: NamePart | undefined) =>
      part?.verbatim || ignoresCase ? [text] : [...new Set([text, text.toUpperCase()])];
    const isSame = (found: string, wanted: string) =>
      choice.name?.verbatim ? found === wanted : found.toUpperCase() === wanted.toUpperCase();
    for (const database of name.database === undefined ? [undefined] : cases(name.database, choice.database)) {
      for (const schema of cases(name.schema, choice.schema)) {
        const listing = await this.#list({ database, schema });
        for (const wanted of [name.name, ...others]) {
          for (const found of listing.filter((each) => isSame(each, wanted))) yield { database, schema, name: found };
        }
      }
    }
  }

  /** Sorted, so that of several namesakes the one in upper case comes first. */
  async #list(schema: Omit<TableName, 'name'>): Promise<readonly string[]> {
    const key = JSON.stringify(schema);
    const listing = this.#listings.get(key) ?? ((await this.#target.listTables?.(schema)) ?? []).toSorted();
    this.#listings.set(key, listing);
    return listing;
  }
}
