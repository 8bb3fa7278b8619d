/**
 * Orders renames so that each name is given up before it is taken. Where they form a cycle, the first goes first.
 * `takesNameOf` says whether one rename's new name is the other's old name.
 */
export function inRenameOrder<Rename>(
  renames: readonly Rename[],
  takesNameOf: (rename: Rename, other: Rename) => boolean,
): Rename[] {
  const waiting = [...renames];
  const ordered: Rename[] = [];
  while (waiting.length > 0) {
    const free = waiting.findIndex((rename) => !waiting.some((other) => takesNameOf(rename, other)));
    ordered.push(...waiting.splice(Math.max(free, 0), 1));
  }
  return ordered;
}
