import type { Log } from '../../core/log.ts';
import { kafkaError } from './errors.ts';
import type { KafkaSettings } from './settings.ts';

export interface GapContext {
  readonly kafka: KafkaSettings;
  readonly log: Log;
}

/** Called when changes are missing from a partition or a topic. It throws, unless the user has allowed gaps. */
export function handleGap(
  { kafka, log }: GapContext,
  place: { readonly name: string },
  message: string,
  fix?: string,
): void {
  if (!kafka.allowGaps) throw kafkaError('KAFKA_GAP', message, { place: place.name, fix });
  log.warn({ code: 'KAFKA_GAP', place: place.name }, `${message}; going on, as firn.kafka.allowGaps is true`);
}

export function describeOutOfRange(offset: number, first: number, end: number): string {
  return offset < first
    ? `The records from offset ${offset} to ${first - 1} were removed before firn read them`
    : `The checkpoint is at offset ${offset}, but the log that had it has been cut back to ${end}`;
}
