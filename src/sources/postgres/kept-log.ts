import type { KeptLog } from '../../core/kept-log.ts';
import { type PostgresServer, PostgresSession } from './session.ts';
import { readSlot } from './slot.ts';

/** The log that the pipeline's slot holds. Undefined if there is no slot. */
export async function readKeptLog(server: PostgresServer, signal: AbortSignal): Promise<KeptLog | undefined> {
  const session = await PostgresSession.open(server, signal);
  try {
    const slot = await readSlot(session, server.slot);
    const [limit] = await session.query<{ bytes: number }>(
      "SELECT pg_size_bytes(current_setting('max_slot_wal_keep_size'))::float8 AS bytes",
    );
    return slot && { bytes: slot.heldBytes, limit: limit && limit.bytes >= 0 ? { bytes: limit.bytes } : undefined };
  } finally {
    session.close();
  }
}
