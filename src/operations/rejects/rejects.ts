import type { Reject } from '../../core/batch.ts';
import type { Micros } from '../../core/event.ts';
import type { Target } from '../../core/target.ts';
import type { OwnTables } from '../../sql/own-tables.ts';

export interface StoredReject extends Reject {
  readonly batch: number;
  readonly rejectedAt: Micros;
}

export interface RejectFilter {
  readonly tables?: readonly string[];
  readonly kind?: string;
}

const KEYS_PER_PAGE = 500;
const REPLAYABLE = `"KIND" IN ('value', 'row')`;

/** A pipeline's rejects table. */
export class Rejects {
  readonly #target: Target;
  readonly #own: OwnTables;

  constructor(target: Target, own: OwnTables) {
    this.#target = target;
    this.#own = own;
  }

  /** The names in its TABLE_NAME column. */
  async tables(): Promise<string[]> {
    const rows = await this.#select('DISTINCT "TABLE_NAME"', ['"TABLE_NAME" IS NOT NULL'], 'ORDER BY "TABLE_NAME"');
    return rows.map(([name]) => name ?? '');
  }

  async count(filter: RejectFilter): Promise<number> {
    return Number((await this.#select('COUNT(*) AS "N"', this.#matching(filter)))[0]?.[0]);
  }

  /** Newest first. */
  list(filter: RejectFilter, limit: number): Promise<StoredReject[]> {
    return this.#read(this.#matching(filter), `ORDER BY "BATCH" DESC, "TABLE_NAME", "ROW_KEY", "PLACE" LIMIT ${limit}`);
  }

  /**
   * The bad values and orphaned changes of one table, up to `lastBatch`. Later ones may be caused by the replay itself.
   */
  replayable(table: string, lastBatch: number) {
    const scope = [REPLAYABLE, `"TABLE_NAME" = ${this.#own.text(table)}`, `"BATCH" <= ${lastBatch}`];
    const withKeys = (keys: readonly (string | null)[]) => {
      const among = `"ROW_KEY" IN (${keys.map((key) => this.#own.text(key))})`;
      return [...scope, keys[0] === null ? '"ROW_KEY" IS NULL' : among];
    };
    return {
      /** The next keys in order, with how many rejects each has. */
      keysAfter: async (last: string): Promise<Map<string, number>> => {
        const conditions = [...scope, `"ROW_KEY" > ${this.#own.text(last)}`];
        const order = `GROUP BY "ROW_KEY" ORDER BY "ROW_KEY" LIMIT ${KEYS_PER_PAGE}`;
        const rows = await this.#select('"ROW_KEY", COUNT(*) AS "N"', conditions, order);
        return new Map(rows.map(([key, count]) => [key ?? '', Number(count)]));
      },
      countKeyless: async () => Number((await this.#select('COUNT(*) AS "N"', withKeys([null])))[0]?.[0]),
      /** Those of `keys` that have a reject in one of the columns. */
      keysIn: async (columns: readonly string[], keys: readonly (string | null)[]) => {
        if (columns.length === 0) return [];
        const among = `"COLUMN_NAME" IN (${columns.map((name) => this.#own.text(name))})`;
        return (await this.#select('DISTINCT "ROW_KEY"', [...withKeys(keys), among])).map(([key = null]) => key);
      },
      of: (key: string) => this.#read(withKeys([key]), 'ORDER BY "BATCH"'),
      /** `[null]` removes those with no key. */
      remove: async (keys: readonly (string | null)[]): Promise<void> => {
        if (keys.length > 0)
          await this.#target.query(`DELETE FROM ${this.#own.sql('REJECTS')}${where(withKeys(keys))}`);
      },
    };
  }

  #matching({ tables, kind }: RejectFilter): string[] {
    return [
      ...(tables?.length ? [`"TABLE_NAME" IN (${tables.map((name) => this.#own.text(name))})`] : []),
      ...(kind ? [`"KIND" = ${this.#own.text(kind)}`] : []),
    ];
  }

  async #read(conditions: readonly string[], rest: string): Promise<StoredReject[]> {
    const time = `${this.#own.dialect.toMicros('"REJECTED_AT"')} AS "T"`;
    const columns = `"BATCH", ${time}, "KIND", "TABLE_NAME", "ROW_KEY", "COLUMN_NAME", "REASON", "ORIGINAL", "PLACE"`;
    return (await this.#select(columns, conditions, rest)).map(
      ([batch, at, kind, table = null, key = null, column = null, reason, original, place = null]) => ({
        batch: Number(batch),
        rejectedAt: Number(at),
        kind: kind as Reject['kind'],
        table,
        key,
        column,
        reason: reason ?? '',
        original: original ?? '',
        place,
      }),
    );
  }

  async #select(columns: string, conditions: readonly string[], rest = '') {
    return (await this.#target.query(`SELECT ${columns} FROM ${this.#own.sql('REJECTS')}${where(conditions)} ${rest}`))
      .rows;
  }
}

const where = (conditions: readonly string[]) => (conditions.length > 0 ? ` WHERE ${conditions.join(' AND ')}` : '');
