import { readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { isAlive } from '../../config/process.ts';
import type { Settings } from '../../config/settings.ts';

/** A scratch folder for this process alone. The members of a group may share `firn.dir`, so each has its own in it. */
export function scratchOf({ pipeline: { dir, name }, scale }: Settings, use: 'batches' | 'spill'): string {
  return scale.shared ? join(dir, `${name}@${process.pid}.${use}`) : join(dir, `${name}.${use}`);
}

export async function removeDeadMembersScratch({ pipeline: { dir, name } }: Settings): Promise<void> {
  for (const entry of await readdir(dir).catch(() => [])) {
    const [, owner, pid] = /^(.+)@(\d+)\.(?:batches|spill)$/.exec(entry) ?? [];
    if (owner === name && !isAlive(Number(pid))) await rm(join(dir, entry), { recursive: true, force: true });
  }
}
