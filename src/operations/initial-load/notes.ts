import type { Batch } from '../../core/batch.ts';
import type { Clock } from '../../core/clock.ts';
import type { Micros, Notes } from '../../core/event.ts';
import type { Checkpoint, Target } from '../../core/target.ts';

export const LOAD_NOTE = 'instantiation:load';
export const FOLLOWS_NOTE = 'instantiation:follows';

/** What an initial load keeps about itself. It commits with the rows, so it is the truth that the register repeats. */
export interface LoadNote {
  readonly csn: string | null;
  readonly completedAt: Micros | null;
}

export function loadNoteOf(notes: Notes): LoadNote | undefined {
  const text = notes.get(LOAD_NOTE);
  return text === undefined ? undefined : JSON.parse(text);
}

/** The notes that a batch sets, before its DDL or with its rows. */
export function notesSetBy(batch: Batch): Notes {
  return new Map([...batch.schema.intent, ...batch.notes].filter((note): note is [string, string] => note[1] !== null));
}

/** Commits notes behind the fence, with no rows and the position as it is. */
export async function storeNotes(target: Target, held: Checkpoint, notes: Notes, clock: Clock): Promise<Checkpoint> {
  const { position, sourceTime } = held;
  const nothing = { folder: '', changes: 0, place: null, tables: [], rejects: [] };
  const schema = { before: [], intent: new Map(), after: [] };
  await target.apply({ ...nothing, id: clock.uniqueId(), position, sourceTime, schema, notes });
  return { ...held, batches: held.batches + 1, notes: new Map([...held.notes, ...notes]) };
}
