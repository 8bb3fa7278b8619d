import { crc32 } from 'node:zlib';
import fc from 'fast-check';
import { FirnError } from '../../../../src/core/error.ts';

/** Makes an event's length and checksum right again, so that damage reaches the code behind them. */
export function resealed(event: Buffer): Buffer {
  event.writeUInt32LE(event.length, 9);
  event.writeUInt32LE(crc32(event.subarray(0, -4)), event.length - 4);
  return event;
}

const byte = fc.oneof(fc.constantFrom(0, 1, 0x7f, 0x80, 0xfb, 0xfc, 0xfd, 0xfe, 0xff), fc.nat(255));
const damage = fc.record({
  victim: fc.nat(),
  edits: fc.array(fc.tuple(fc.nat(), byte, fc.constantFrom(1, 1, 1, 4)), { minLength: 1, maxLength: 3 }),
  cut: fc.option(fc.nat(), { freq: 2 }),
});

/** Reads damaged copies of a log, whose first event is left whole. Counts the outcomes, and rethrows any uncoded. */
export async function fuzz(log: Buffer[], runs: number, read: (events: Buffer[]) => Promise<unknown>) {
  const outcomes: Record<string, number> = {};
  for (const { victim, edits, cut } of fc.sample(fc.noBias(damage), { seed: 8, numRuns: runs })) {
    const index = 1 + (victim % (log.length - 1));
    const whole = log[index] as Buffer;
    const event = Buffer.from(cut === null || cut % 3 ? whole : whole.subarray(0, 23 + (cut % (whole.length - 22))));
    for (const [at, value, length] of edits)
      event
        .subarray(at % event.length)
        .subarray(0, length)
        .fill(value);
    const outcome = await read(log.with(index, resealed(event))).then(
      () => 'read',
      (error) => {
        // A reader's own slip, such as a TypeError, must not hide behind the code for a corrupt log.
        if (!(error instanceof FirnError) || error.cause instanceof TypeError) throw error;
        return error.code;
      },
    );
    outcomes[outcome] = (outcomes[outcome] ?? 0) + 1;
  }
  return outcomes;
}
