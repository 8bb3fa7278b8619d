import { clip, type Identity, type Row, type RowShape, type Rows } from './shape.ts';

export const KINDS = ['missing', 'extra', 'duplicated', 'differing'] as const;

export interface Difference {
  readonly kind: (typeof KINDS)[number];
  /** In a table with no key, the whole row. */
  readonly key: Readonly<Record<string, string | null>>;
  /** How many such rows each side has. */
  readonly copies: { readonly source: number; readonly target: number };
  readonly columns: readonly { column: string; source: string | null; target: string | null }[];
  readonly repaired?: boolean;
  /** Why a repair was not tried. */
  readonly unrepairable?: string;
}

/** The result of comparing some suspect rows again. Those that it does not name are equal. */
export interface Findings {
  readonly differences: readonly (Difference & { readonly identity: Identity })[];
  /** They changed while they were looked at. */
  readonly inFlight: readonly Identity[];
  /** Those in flight need not have changed: their table was being altered or copied. */
  readonly isBlind?: boolean;
  /** Their rows did not fit in the memory budget, so they must be compared in another round. */
  readonly deferred: readonly Identity[];
  /** The source has a value for them that the target's column cannot hold. */
  readonly unfit: readonly Identity[];
}

/** One side's rows with one identity. Only the first is kept. */
export interface RowCopies {
  readonly row: Row;
  copies: number;
}

/** Both sides' rows for some suspects, within a memory budget. */
export class SuspectRows {
  readonly source = new Map<Identity, RowCopies>();
  readonly target = new Map<Identity, RowCopies>();
  readonly deferred = new Set<Identity>();
  readonly #shape: RowShape;
  #bytesLeft: number;

  constructor(shape: RowShape, budget: number) {
    this.#shape = shape;
    this.#bytesLeft = budget;
  }

  /** Returns whether the row is the first with its identity, and was kept. */
  add(side: 'source' | 'target', identity: Identity, row: Row): boolean {
    const held = this[side].get(identity);
    if (held) {
      held.copies++;
      return false;
    }
    if (this.#bytesLeft < 0 && !this.source.has(identity)) this.deferred.add(identity);
    if (this.deferred.has(identity)) return false;
    this.#bytesLeft -= row.reduce((bytes, value) => bytes + 3 * (value?.length ?? 0) + 40, 200);
    this[side].set(identity, { row, copies: 1 });
    return true;
  }

  async addAll(side: 'source' | 'target', rows: Rows): Promise<void> {
    for await (const chunk of rows) for (const row of chunk) this.add(side, this.#shape.identity(row), row);
  }

  differenceOf(identity: Identity): Difference | undefined {
    const shape = this.#shape;
    const [source, target] = [this.source.get(identity), this.target.get(identity)];
    const either = source ?? target;
    if (!either) return undefined;
    const copies = { source: source?.copies ?? 0, target: target?.copies ?? 0 };
    const columns = shape.columns.flatMap(({ name }, index) => {
      const [expected, found] = [source?.row[index], target?.row[index]];
      if (!source || !target || expected === found) return [];
      return { column: name, source: clip(expected), target: clip(found) };
    });
    const kind = kindOf(copies, columns.length > 0, shape.key.length > 0);
    return kind && { kind, key: shape.label(either.row), copies, columns };
  }
}

/** Where the source itself has a key twice, the key cannot say which rows to compare, so it is always reported. */
function kindOf({ source, target }: Difference['copies'], differs: boolean, keyed: boolean) {
  if (source === 0) return 'extra';
  if (keyed && source > 1) return 'duplicated';
  if (source !== target) return source > target ? 'missing' : 'duplicated';
  return differs ? 'differing' : undefined;
}
