import type { Rejects } from './rejects.ts';

/** For each key whose rejects stay in the table, the reason. Null stands for the rejects that have no key. */
export type KeptReasons = ReadonlyMap<string | null, string>;

/** One way to bring a table's rejected changes into the target. */
export interface Remedy {
  /** Columns that it does not compare, and whose rejects it therefore cannot replay. */
  readonly uncompared?: readonly string[];
  keyed(keys: readonly string[]): Promise<KeptReasons>;
  keyless(): Promise<KeptReasons>;
}

export interface Replayed {
  readonly table: string;
  replayed: number;
  /** How many stay, by reason. */
  readonly kept: Record<string, number>;
}

const UNCOMPARED = 'its column is not compared, so no repair mends it; run firn resync, and delete it with firn sql';

export function refusal(reason: string): Remedy {
  return {
    keyed: async (keys) => new Map(keys.map((key) => [key, reason])),
    keyless: async () => new Map([[null, reason]]),
  };
}

/** A reject is removed only after its remedy has committed, so an interrupted replay can be run again. */
export async function replay(table: string, rejects: ReturnType<Rejects['replayable']>, remedy: Remedy) {
  const result: Replayed = { table, replayed: 0, kept: {} };
  const settle = async (counts: ReadonlyMap<string | null, number>, failures: KeptReasons) => {
    const uncomparedKeys = await rejects.keysIn(remedy.uncompared ?? [], [...counts.keys()]);
    const kept = new Map([...uncomparedKeys.map((key) => [key, UNCOMPARED] as const), ...failures]);
    await rejects.remove([...counts.keys()].filter((key) => !kept.has(key)));
    for (const [key, count] of counts) {
      const reason = kept.get(key);
      if (reason === undefined) result.replayed += count;
      else result.kept[reason] = (result.kept[reason] ?? 0) + count;
    }
  };
  for (let page = await rejects.keysAfter(''); page.size > 0; ) {
    const keys = [...page.keys()];
    await settle(page, await remedy.keyed(keys));
    page = await rejects.keysAfter(keys.at(-1) as string);
  }
  const keyless = await rejects.countKeyless();
  if (keyless > 0) await settle(new Map([[null, keyless]]), await remedy.keyless());
  return result;
}
