import type { Action, Counts, Publish, Segment, Shadow, ShadowRows, TableWork } from '../core/batch.ts';
import type { TargetTable } from '../core/target-table.ts';
import { KeyedFold } from './keyed.ts';
import type { Fold } from './segment.ts';
import { CopiedRows } from './unkeyed.ts';

/** A copy from its start to its publication, which may be many batches later. */
export interface Copy {
  /** It gets wider if the table gains a raw column during the copy. */
  shadow: Shadow;
  /** What earlier batches put in the shadow table. */
  shadowRows: number;
  /** See `Publish.revisions`. */
  revisions?: number;
  readonly holes: Set<number>;
}

/** Holds a fold until it is sealed, and then its segment. A fold whose changes cancel out leaves no segment. */
interface Part {
  readonly kind: 'part';
  fold: Fold | CopiedRows | null;
  segment: Segment | null;
}

type PendingPublish = Omit<Publish, 'segments'> & { readonly parts: readonly Part[] };
type Step = Part | PendingPublish | Extract<Action, { kind: 'truncate' | 'fill' | 'rekey' }>;

const segmentsIn = (parts: readonly Part[]) => parts.flatMap(({ segment }) => (segment ? [segment] : []));

/** Counts the segments into the copy, and returns the action that stores them. */
function addToShadow(copy: Copy, segments: readonly Segment[]): ShadowRows {
  const first = copy.shadowRows === 0;
  const formerWidth = copy.shadow.width;
  for (const { form, width, rows, holes } of segments) {
    if (width > copy.shadow.width) copy.shadow = { ...copy.shadow, width };
    copy.shadowRows += rows;
    if (form === 'keyed') copy.revisions = (copy.revisions ?? 0) + rows;
    for (const ordinal of holes) copy.holes.add(ordinal);
  }
  return { kind: 'shadow', shadow: copy.shadow, first, segments, formerWidth: first ? undefined : formerWidth };
}

/** Copied rows load side by side, but a revision comes after the rows before it, and before those after it. */
function inRuns(segments: readonly Segment[]): Segment[][] {
  const runs: Segment[][] = [];
  for (const segment of segments) {
    const run = runs.at(-1);
    if (run && segment.form !== 'keyed' && run[0]?.form !== 'keyed') run.push(segment);
    else runs.push([segment]);
  }
  return runs;
}

/** One table's share of the batch being built: folds and whole-table actions, in source order. */
export class TableBuilder {
  readonly counts: Counts = { inserts: 0, updates: 0, deletes: 0, truncates: 0, copied: 0, rejects: 0 };
  #steps: Step[] = [];
  #open: { readonly rules: string; readonly fold: Fold } | null = null;
  readonly #copies = new Map<Copy, Part[]>();

  /** The open fold if it was made under the same `rules`; otherwise a new one, which is applied after it. */
  fold<F extends Fold>(rules: string, create: () => F): F {
    if (this.#open?.rules !== rules) {
      this.#open = { rules, fold: create() };
      this.#steps.push({ kind: 'part', fold: this.#open.fold, segment: null });
    }
    return this.#open.fold as F;
  }

  copied(copy: Copy, width: number, create: () => CopiedRows): CopiedRows {
    const parts = this.#copies.get(copy) ?? [];
    const last = parts.at(-1)?.fold;
    if (last instanceof CopiedRows && last.width === width && !last.isFull) return last;
    const fold = create();
    this.#copies.set(copy, [...parts, { kind: 'part', fold, segment: null }]);
    return fold;
  }

  /** The files of the copy to which rows can still be added. A revision must come after the rows before it. */
  unsealedFiles(copy: Copy): CopiedRows[] {
    const folds = (this.#copies.get(copy) ?? []).map(({ fold }) => fold);
    return folds.slice(folds.findLastIndex((fold) => !(fold instanceof CopiedRows)) + 1) as CopiedRows[];
  }

  /** The copy's open fold of revisions if it was made for the same `key`; otherwise a new one. */
  revisions(copy: Copy, key: readonly number[], create: () => KeyedFold): KeyedFold {
    const parts = this.#copies.get(copy) ?? [];
    const last = parts.at(-1)?.fold;
    if (last instanceof KeyedFold && last.key === key) return last;
    const fold = create();
    this.#copies.set(copy, [...parts, { kind: 'part', fold, segment: null }]);
    return fold;
  }

  abandon(copy: Copy): void {
    this.#copies.delete(copy);
  }

  publish(copy: Copy, how: Pick<Publish, 'key' | 'replaces' | 'checksKey' | 'time'>, erases: boolean): void {
    const shadow = copy.shadowRows > 0 ? copy.shadow : null;
    const parts = this.#copies.get(copy) ?? [];
    this.#copies.delete(copy);
    this.act(
      {
        kind: 'publish',
        ...how,
        shadow,
        shadowRows: copy.shadowRows,
        revisions: copy.revisions,
        holes: [...copy.holes],
        parts,
      },
      erases,
    );
  }

  /** `erases`: the action removes every row, so the changes before it need not be applied. */
  act(step: Exclude<Step, Part>, erases: boolean): void {
    if (erases) this.#steps = this.#steps.filter(({ kind }) => kind === 'publish');
    this.#steps.push(step);
    this.#open = null;
  }

  async seal(write: (fold: Fold | CopiedRows) => Promise<Segment>): Promise<void> {
    const inSteps = this.#steps.flatMap((step) => (step.kind === 'part' ? [step] : 'parts' in step ? step.parts : []));
    this.#open = null;
    for (const part of [...inSteps, ...[...this.#copies.values()].flat()]) {
      const { fold } = part;
      part.fold = null;
      if (fold && !fold.empty) part.segment = await write(fold);
    }
  }

  /** Call it once, after the last `seal`. */
  finish(targetTable: TargetTable): TableWork {
    const actions = this.#steps.flatMap((step): Action[] => {
      if (step.kind === 'part') return segmentsIn([step]).map((segment) => ({ kind: 'apply', segment }));
      if (step.kind !== 'publish') return [step];
      const { parts, ...publish } = step;
      const segments = segmentsIn(parts);
      if (segments.some(({ form }) => form === 'keyed')) throw new Error('a revision came in the batch of its publish');
      return [{ ...publish, segments }];
    });
    for (const [copy, parts] of this.#copies) {
      for (const segments of inRuns(segmentsIn(parts))) actions.push(addToShadow(copy, segments));
    }
    return { targetTable, actions, counts: this.counts };
  }
}
