import { trailError } from './errors.ts';

/** How the files of GoldenGate's other formatters begin. */
const OPENINGS: readonly (readonly [RegExp, string])[] = [
  [/^Obj./s, 'Avro'],
  [/^PAR1/, 'Parquet'],
  [/^ORC/, 'ORC'],
  [/^\s*<(\?xml|operation)/, 'XML'],
  [/^"?[IUDT]"?[^\w "]/, 'delimited text'],
];

/** Throws if a file's first bytes show that another formatter than the JSON one wrote it. */
export function refuseOtherFormat(head: Buffer, path: string): void {
  const opening = head.toString('latin1', 0, 64);
  const [, format] = OPENINGS.find(([pattern]) => pattern.test(opening)) ?? [];
  if (format === undefined) return;
  const fix = "In GoldenGate's properties, set gg.handler.<name>.format=json, and have it write the files again.";
  throw trailError('TRAIL_FORMAT', `The file holds ${format}, and firn reads GoldenGate's JSON`, { place: path, fix });
}
