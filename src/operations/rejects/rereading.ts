import type { TargetTable } from '../../core/target-table.ts';
import { ComparedTable, type Sides } from '../verify/compared-table.ts';
import { examine, hasPassed } from '../verify/comparison.ts';
import { checkpointOf } from '../verify/recheck.ts';
import { isPaused, PAUSED, type VerifyOptions, verifyTable } from '../verify/verification.ts';
import { type Remedy, refusal } from './replay.ts';

const STILL_BAD_VALUE = 'a value at the source still does not fit its column';
const CHANGING = 'the row keeps changing; replay again later';

/** Replays by repairing the rejects' rows from the source as it is now, which can never bring back an older value. */
export async function rereading(sides: Sides, targetTable: TargetTable, options: VerifyOptions): Promise<Remedy> {
  const { state } = await checkpointOf(sides.target);
  if (isPaused(targetTable, state)) return refusal(PAUSED);
  const { shape, exemption, uncompared } = await ComparedTable.of(sides, state, { targetTable: targetTable.id });
  if (exemption) return refusal(exemption);
  const identityOf = (key: string) => {
    const values: Record<string, string | null> = JSON.parse(key);
    const row = shape.columns.map(({ name }, index) => shape.normalize(index, values[name]));
    return shape.key.length > 0 && shape.key.every((index) => row[index] !== undefined)
      ? shape.identity(row)
      : undefined;
  };
  let tableRepair: Promise<string | undefined> | undefined;
  /** Rejects that name no row, or one by an earlier key, are settled by a repair of the whole table. */
  const repairAll = () => {
    tableRepair ??= verifyTable(sides, targetTable, options).then((report) => {
      if (hasPassed(report)) return report.inFlight > 0 ? CHANGING : undefined;
      return report.reason ?? (report.badValues > 0 ? STILL_BAD_VALUE : 'the table still differs; see firn verify');
    });
    return tableRepair;
  };
  return {
    uncompared,
    async keyed(keys) {
      const identities = keys.map(identityOf);
      const suspects = new Set(identities.filter((identity) => identity !== undefined));
      const reasons = new Map<string, string>();
      const look = (some: readonly string[]) =>
        options.recheck({ targetTable: targetTable.id, suspects: some, repair: true, waitMs: options.waitMs });
      for await (const { differences, inFlight, unfit } of examine(suspects, look, options.looks)) {
        for (const identity of inFlight) reasons.set(identity, CHANGING);
        for (const { identity, unrepairable } of differences)
          if (unrepairable) reasons.set(identity, unfit.includes(identity) ? STILL_BAD_VALUE : unrepairable);
      }
      const kept = new Map<string, string>();
      for (const [index, identity] of identities.entries()) {
        const reason = identity === undefined ? await repairAll() : reasons.get(identity);
        if (reason) kept.set(keys[index] as string, reason);
      }
      return kept;
    },
    async keyless() {
      const reason = await repairAll();
      return new Map(reason ? [[null, reason]] : []);
    },
  };
}
