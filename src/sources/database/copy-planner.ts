import { concerning } from '../../core/error.ts';
import { qualifiedName, type Table } from '../../core/table.ts';
import type { ReadContext } from './context.ts';
import type { CopyLanes } from './copy-lanes.ts';
import type { OpenDatabase, TableCopy } from './driver.ts';
import type { Slicing } from './slices/driver.ts';
import type { SlicedCopies } from './slices/sliced-copies.ts';
import { SNAPSHOT_REASONS } from './table-state.ts';

export type CopyPlan =
  /** All its rows are read in the snapshot that it has. */
  | { readonly kind: 'whole'; readonly startedAt: number }
  /** None are read yet. It is handed over to `SlicedCopies`, which cuts it along these columns. */
  | { readonly kind: 'inSlices'; readonly key: readonly string[] }
  /**
   * None are read yet. It is large and cannot be sliced, or comes after such a table, so it begins again where no other
   * small table waits behind it.
   */
  | { readonly kind: 'inLargeLane' };

/** Decides how each table is copied, once its snapshot shows how large it is. */
export class CopyPlanner<Pos> {
  readonly #context: ReadContext;
  readonly #tables: OpenDatabase<Pos>['tables'];
  readonly #lanes: CopyLanes<Pos>;
  readonly #sliced: SlicedCopies<Pos> | undefined;
  readonly #plans = new WeakMap<TableCopy<Pos>, CopyPlan>();

  constructor(context: ReadContext, database: OpenDatabase<Pos>, lanes: CopyLanes<Pos>, sliced?: SlicedCopies<Pos>) {
    this.#context = context;
    this.#tables = database.tables;
    this.#lanes = lanes;
    this.#sliced = sliced;
  }

  /** Yields each copy with the readers that its plan calls for. */
  async *plan(copies: AsyncIterable<TableCopy<Pos>>): AsyncGenerator<TableCopy<Pos>> {
    for await (const copy of copies) {
      const slicing = this.#slicingOf(copy);
      const obstacle = slicing && 'obstacle' in slicing ? slicing.obstacle : undefined;
      const plan = this.#choose(copy, slicing);
      const planned = plan.kind === 'whole' ? this.#paced(copy) : await withoutReaders(copy);
      if (plan.kind === 'inLargeLane') this.#lanes.large.add(copy.tracked.key);
      else this.#announce(copy, obstacle);
      this.#plans.set(planned, plan);
      yield planned;
    }
  }

  /** For a copy that `plan` has yielded. */
  planOf(copy: TableCopy<Pos>): CopyPlan {
    return this.#plans.get(copy) as CopyPlan;
  }

  logStart(table: Table, reason: string): void {
    const { log } = this.#context;
    const name = qualifiedName(table);
    if (reason === SNAPSHOT_REASONS.new) log.info({ table: name }, `copying ${name}`);
    else log.warn({ table: name, reason }, `copying ${name} again: ${reason}`);
  }

  #choose(copy: TableCopy<Pos>, slicing: Slicing | undefined): CopyPlan {
    if (slicing && 'key' in slicing) return { kind: 'inSlices', key: slicing.key };
    const { large } = this.#lanes;
    const takesLong = slicing !== undefined || copy.comesAfter?.some((key) => large.has(key));
    if (takesLong && !large.has(copy.tracked.key)) return { kind: 'inLargeLane' };
    return { kind: 'whole', startedAt: this.#context.clock.now() };
  }

  /** Undefined for a small table, and in a dry run. */
  #slicingOf(copy: TableCopy<Pos>): Slicing | undefined {
    const { slicing } = copy;
    if (!slicing || !this.#sliced || this.#context.dryRun) return undefined;
    const obstacle = 'key' in slicing && this.#sliced.obstacleTo(copy, reasonFor(copy) === SNAPSHOT_REASONS.new);
    return obstacle ? { obstacle } : slicing;
  }

  /** Logs and reports the start of a copy. `obstacle` is why a large table is not sliced. */
  #announce(copy: TableCopy<Pos>, obstacle: string | undefined): void {
    const [name, reason] = [qualifiedName(copy.table), reasonFor(copy)];
    const warning = obstacle && `cannot resume if it is interrupted: ${obstacle}`;
    if (!isAbandoned(copy))
      this.#tables.markCopying(copy.tracked.key, warning ? `${reason}; its copy ${warning}` : reason);
    this.logStart(copy.table, reason);
    if (warning) this.#context.log.warn({ table: name }, `the copy of ${name} ${warning}`);
  }

  #paced(copy: TableCopy<Pos>): TableCopy<Pos> {
    return { ...copy, readers: copy.readers.map((reader) => this.#context.copyRate.pace(reader)) };
  }
}

/** It reads nothing from its snapshot, so it loses nothing if that has given way. */
async function withoutReaders<Pos>(copy: TableCopy<Pos>): Promise<TableCopy<Pos>> {
  await copy.release?.().catch((error) => {
    throw concerning(error, copy.table);
  });
  return { ...copy, readers: [], lockWatch: undefined };
}

export function reasonFor<Pos>({ recopyReason }: TableCopy<Pos>): string {
  return recopyReason ?? SNAPSHOT_REASONS.new;
}

export function isAbandoned<Pos>({ tracked, spool }: TableCopy<Pos>): boolean {
  return tracked.spool !== spool;
}
