import { CONVENTIONS } from './conventions.ts';
import type { ColumnMatch } from './table.ts';
import { RAW_SUFFIX } from './target-table.ts';

/** What firn adds to a name that is refused or taken, and then to that of a raw column. */
const OWN_SUFFIXES = new RegExp(`(_|_[0-9A-F]{8})?(${RAW_SUFFIX})?$`);

/** Whether COLMATCH pairs a source column with a target column. */
export function isColumnMatch({ names, prefixes, suffixes }: ColumnMatch, source: string, target: string): boolean {
  const stemOf = (name: string) => {
    const start = prefixes.find((prefix) => name.startsWith(prefix))?.length ?? 0;
    return name.slice(start, name.length - (suffixes.find((suffix) => name.endsWith(suffix))?.length ?? 0));
  };
  const [from, to] = [source.toUpperCase(), target.toUpperCase()];
  return names.some((pair) => pair.source === from && pair.target === to) || stemOf(from) === stemOf(to);
}

/** Whether firn or another tool, under any conventions, may have stored a source column in a column of that name. */
export function mayBeStoredAs(source: string, target: string): boolean {
  const names = [target.toUpperCase(), target.toUpperCase().replace(OWN_SUFFIXES, '')];
  return Object.values(CONVENTIONS)
    .flatMap(({ spell, otherSpellings }) => [spell(source), ...otherSpellings(source)])
    .some((spelling) => names.includes(spelling.toUpperCase()));
}
