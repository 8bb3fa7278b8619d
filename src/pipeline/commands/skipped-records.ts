import { FirnError } from '../../core/error.ts';
import { type BadRecord, type Change, type Ddl, placeOf, type SourceEvent } from '../../core/event.ts';
import { cellsOf, type Image } from '../../core/image.ts';

const REASON = 'skipped by firn skip';

export type SkippableRecord = Change | BadRecord | Ddl;

/** Definitions and copied rows cannot be skipped, since later rows depend on them. */
export function isSkippable(event: SourceEvent): event is SkippableRecord {
  return 'after' in event ? event.kind !== 'copy' : event.kind === 'badRecord' || event.kind === 'ddl';
}

export function placeOfRecord(record: SkippableRecord): string {
  if (record.kind === 'badRecord') return record.error.place ?? '';
  return record.kind === 'ddl' ? record.place : placeOf(record);
}

/**
 * The reject for an event that the mapping has passed on, and so holds no excluded or unhashed value. With `refusal`
 * the event is the source's own, and none of its content is kept.
 */
export function asReject(event: SourceEvent, refusal?: FirnError): SourceEvent {
  if (!isSkippable(event)) return event;
  const place = placeOfRecord(event);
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
