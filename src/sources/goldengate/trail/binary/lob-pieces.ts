import { RecordFault } from '../../../formats/fault.ts';
import { trailError } from '../errors.ts';
import type { TableDefinition } from './definitions.ts';
import { BIG } from './tokens.ts';
import { lobLikelihoodOf } from './values.ts';

const ROUTE =
  'Exclude the LOB columns, or have GoldenGate write this table as JSON: give Extract TRANLOGOPTIONS FETCHPARTIALLOB, ' +
  'run a File Writer handler with gg.handler.<name>.format=json, and set firn.source.path to its folder.';

/**
 * Throws unless a piece of a LOB must be of a column that is left out. A piece's layout is not public, so that is known
 * only if every column that could be a LOB is left out.
 */
export function requireUnusedLob(piece: Buffer, { columns, used }: TableDefinition): void {
  const indexesOf = (likelihood: ReturnType<typeof lobLikelihoodOf>) =>
    columns.flatMap((column, index) => (lobLikelihoodOf(column) === likelihood ? [index] : []));
  const [likely, possible] = [indexesOf('likely'), indexesOf('possible')];
  // Entries of a row begin with their column's index, so a piece that seems to name a column makes it a suspect too.
  const named = piece.length < 2 ? [] : [BIG.u16(piece, 0), BIG.other.u16(piece, 0)];
  const suspects = [...likely, ...possible.filter((index) => likely.length === 0 || named.includes(index))];
  const wanted = suspects.filter((index) => used[index]).map((index) => columns[index]?.name);
  if (suspects.length > 0 && wanted.length === 0) return;
  const which = wanted.length > 0 ? `, which may be of ${wanted.join(' or ')}` : '';
  throw new RecordFault(`firn cannot read a piece of a LOB${which}`, trailError.kind('TRAIL_UNSUPPORTED'), ROUTE);
}
