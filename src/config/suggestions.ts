import { distance } from 'fastest-levenshtein';

const LONG_WORD = 12;

/** The known name that is most like `given`, in any letter case, and how many edits lie between them. */
export function nearest(given: string, names: readonly string[]): { name: string; edits: number } {
  let best = { name: '', edits: Number.POSITIVE_INFINITY };
  for (const name of names) {
    const edits = distance(given.toLowerCase(), name.toLowerCase());
    if (edits < best.edits) best = { name, edits };
  }
  return best;
}

/** The known key that `given` was most likely meant to be, if any is near, and whether it is near enough to be sure. */
export function intendedKey(given: string, declared: readonly string[]): { name?: string; sure: boolean } {
  const pieces = given.split('.');
  const word = pieces.at(-1)?.toLowerCase() ?? '';
  // A short open-ended family such as `jvm.*` would be a near miss of almost anything.
  const names = declared.filter((name) => !/^\w+\.\*$/.test(name)).map((name) => fill(name, pieces));
  const { name, edits } = nearest(given, names);
  if (edits <= (word.length >= LONG_WORD ? 3 : given.length > 7 ? 2 : 1)) return { name, sure: true };
  // The right word under the wrong prefix, such as a handler's key given to the event handler.
  const misplaced = declared.filter((each) => each.toLowerCase().endsWith(`.${word}`));
  if (misplaced.length === 0) return { name: edits <= given.length / 4 ? name : undefined, sure: false };
  return { name: nearest(given, misplaced).name, sure: word.length >= LONG_WORD };
}

/** Puts the user's own pieces in the place of a pattern's `<part>` and `*`. */
function fill(name: string, pieces: readonly string[]): string {
  return name
    .split('.')
    .map((piece, i) => (piece === '*' ? pieces.slice(i).join('.') : piece.startsWith('<') ? pieces[i] : piece) || piece)
    .join('.');
}
