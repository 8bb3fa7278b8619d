import type { SourceName } from '../../../core/table.ts';
import type { JsonDecoder } from '../../formats/json-decoder.ts';
import { PredecodedDebezium, predecodeDebeziumJob } from './debezium-predecoded.ts';
import { type Predecoded, PredecodedGoldenGate } from './predecoded.ts';
import { predecodeJob } from './predecoder.ts';
import { hasSeveralThreads, type Predecode, type ThreadSettings } from './read-ahead.ts';

// How a worker is asked to decode a chunk of JSON. Each function gives undefined if none of the tables is settled.

export function goldenGatePredecode(
  names: readonly SourceName[],
  decoder: JsonDecoder,
  { workers, timeZone }: ThreadSettings,
): Predecode<Predecoded> | undefined {
  const tables = names.flatMap((name) => decoder.settled(name) ?? []);
  if (tables.length === 0) return undefined;
  return async (bytes) =>
    new PredecodedGoldenGate(bytes, tables, await workers.run(predecodeJob, { bytes, tables, timeZone }));
}

export function debeziumPredecode(
  names: readonly SourceName[],
  decoder: JsonDecoder,
  { workers, placeholder, schemaless }: ThreadSettings,
): Predecode<Predecoded> | undefined {
  const described = names.flatMap((name) => decoder.describeDebezium(name) ?? []);
  // Decoding these records is most of the work, so a lone worker would only take the main thread's place.
  if (described.length === 0 || !hasSeveralThreads(workers)) return undefined;
  const input = { tables: described.map(({ settled }) => settled), placeholder, schemaless };
  return async (bytes) =>
    new PredecodedDebezium(described, await workers.run(predecodeDebeziumJob, { ...input, bytes }));
}
