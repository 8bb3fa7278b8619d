import { asFirnError } from '../../core/error.ts';
import type { Position } from '../../core/event.ts';
import type { Finding } from '../../core/finding.ts';
import type { Selection } from '../../core/source.ts';
import { PostgresCatalog } from './catalog.ts';
import { parsePosition } from './position.ts';
import { finding, readFacts, serverFindings, setupFindings, tableFindings, unsupported } from './preflight.ts';
import { requirePublication } from './publication.ts';
import { type PostgresServer, PostgresSession } from './session.ts';
import { readSlot, requireHistory, requireSlot } from './slot.ts';

/** Everything that `firn run` would meet, found without changing anything. */
export async function check(
  server: PostgresServer,
  selection: Selection,
  position: Position | null,
): Promise<Finding[]> {
  const found: Finding[] = [];
  const attempt = async (step: () => unknown) => {
    try {
      await step();
    } catch (thrown) {
      const { message, fix } = asFirnError(thrown);
      found.push(finding('error', message, fix));
    }
  };
  const ending = new AbortController();
  await attempt(async () => {
    const session = await PostgresSession.open(server, ending.signal);
    const facts = await readFacts(session);
    found.push(finding('ok', `connected to PostgreSQL ${facts.release} as ${facts.user}`), ...unsupported(facts));
    if (found.length > 1) return;

    const catalog = new PostgresCatalog(session, server.publication, selection);
    const [catalogSnapshot, slot] = [await catalog.readAll(), await readSlot(session, server.slot)];
    const stored = position === null ? undefined : parsePosition(position);
    const serverErrors = serverFindings(facts);
    found.push(...serverErrors, ...setupFindings(facts, catalogSnapshot, catalog, slot !== undefined));
    found.push(...tableFindings(catalogSnapshot, catalog));
    if (catalogSnapshot.tables.size > 0) found.push(finding('ok', `tables selected: ${catalogSnapshot.tables.size}`));
    if (stored || catalogSnapshot.publication)
      await attempt(() => requirePublication(server.publication, catalogSnapshot));
    if (serverErrors.length === 0) {
      await attempt(async () => {
        const replication = await PostgresSession.open(server, ending.signal, 'replication');
        if (stored) await requireHistory(replication, stored);
      });
    }
    // A running pipeline moves the slot on after the checkpoint was read, which is no gap.
    if (stored) await attempt(() => requireSlot(slot, server.slot, slot?.reader ? 2n ** 64n : stored.lsn));
    if (slot)
      found.push(finding('ok', `the slot ${server.slot} holds ${Math.ceil(slot.heldBytes / 2 ** 20)} MB of log`));
    if (slot && !stored) {
      const fix = 'Start with --begin earliest or --begin now, or drop it with firn teardown.';
      found.push(finding('warning', `the slot ${server.slot} exists, and the target has no checkpoint`, fix));
    }
    if (facts.keepsAnyAmount) {
      const message = 'max_slot_wal_keep_size is not set, so while firn is stopped its slot can fill the disk';
      found.push(
        finding('warning', message, "ALTER SYSTEM SET max_slot_wal_keep_size = '50GB'; SELECT pg_reload_conf();"),
      );
    }
  });
  ending.abort();
  return found;
}
