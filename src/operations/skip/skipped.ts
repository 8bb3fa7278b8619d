import { FirnError } from '../../core/error.ts';
import { type Change, placeOf, type SourceEvent } from '../../core/event.ts';
import { cellsOf, type Image } from '../../core/image.ts';

const REASON = 'skipped by firn skip';

/** Where an event that can be skipped came from. Definitions and copies cannot be: later rows depend on them. */
export function skippablePlace(event: SourceEvent): string | undefined {
  if (event.kind === 'badRecord') return event.error.place ?? '';
  if (event.kind === 'ddl') return event.place;
  return 'after' in event && event.kind !== 'copy' ? placeOf(event) : undefined;
}

/**
 * The reject for an event that the mapping has passed on, and so holds no excluded or unhashed value. With `refusal`
 * the event is the source's own, and none of its content is kept.
 */
export function recordSkipped(event: SourceEvent, refusal?: FirnError): SourceEvent {
  const place = skippablePlace(event);
  if (place === undefined) return event;
  const table = 'table' in event ? event.table : undefined;
  const record = (reason: string, raw: string): SourceEvent => {
    return { kind: 'badRecord', error: new FirnError('USAGE', reason, { place }), raw, table, ordered: 'skip' };
  };
  if (refusal) return record(`${REASON}: ${refusal.message}`, '');
  if (event.kind === 'badRecord') return record(`${REASON}: ${event.error.message}`, event.raw);
  // A statement may quote a value, as in a default.
  return 'after' in event ? record(REASON, spell(event)) : record(`${REASON}: a DDL statement`, '');
}

function spell({ kind, table, before, after }: Change): string {
  const named = (image: Image | null) =>
    image && Object.fromEntries(cellsOf(image).map((cell, index) => [table.columns[index]?.name, cell]));
  return JSON.stringify({ operation: kind, before: named(before), after: named(after) });
}
