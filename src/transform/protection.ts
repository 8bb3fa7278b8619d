import { digestOf } from '../core/digest.ts';
import type { ColumnRule, ProtectingRule, Protection, StoredColumn } from '../core/protection.ts';
import { isColumnMatch, mayBeStoredAs } from '../core/spellings.ts';
import type { SourceName } from '../core/table.ts';
import { assignmentTo, columnsIn, copiesByDefault, isListed } from './column-use.ts';
import { outline } from './fingerprint.ts';
import type { MapCompiler } from './map-compiler.ts';
import { mappingStateKey } from './mapping-state.ts';
import { matches } from './names.ts';
import type { MapRule } from './params/rules.ts';
import { type Privacy, provenKey } from './privacy.ts';

/** Answers for the properties and the parameter file together, from names alone, before any table is read. */
export class MappingProtection implements Protection {
  readonly rules: readonly ProtectingRule[];
  readonly #privacy: Privacy;
  readonly #compiler: MapCompiler;

  constructor(privacy: Privacy, compiler: MapCompiler, maps: readonly MapRule[]) {
    this.rules = [...privacy.protectingRules, ...maps.flatMap(exceptionsOf)];
    this.#privacy = privacy;
    this.#compiler = compiler;
  }

  feeds(table: SourceName, destination: string): boolean {
    return this.#compiler.rulesInto(table, destination).length > 0;
  }

  namesBehind(table: SourceName, column: string): string[] {
    const columnMatches = this.#compiler.rulesFor(table).flatMap(({ columnMatch }) => columnMatch ?? []);
    const names = [
      ...this.#privacy.columnsSeenIn(table),
      ...this.rules.flatMap(({ spelled }) => spelled?.column ?? []),
    ];
    return names.filter(
      (name) => mayBeStoredAs(name, column) || columnMatches.some((match) => isColumnMatch(match, name, column)),
    );
  }

  ruleFor({ table, destination, name, inputs, isRetired, isDocument, isReplicats }: StoredColumn): ColumnRule {
    if (this.#compiler.addsColumn(table, name)) return {};
    const feeding = this.#compiler.rulesInto(table, destination);
    const [value] = feeding.flatMap((map) => assignmentTo(map, name) ?? []);
    if (value) {
      const reads = columnsIn(value).map(({ text }) => text);
      if (value.kind !== 'column')
        return { protection: 'computed', inputs: reads, formula: digestOf(JSON.stringify(outline(value)), 16) };
      const isHashed = this.#privacy.treatmentOf(table, value.text) === 'hash';
      return { protection: isHashed ? 'hashed' : undefined, inputs: reads };
    }
    // A table that is no longer filled answers to the MAPs that have taken its place.
    const maps = feeding.length > 0 ? feeding : this.#compiler.rulesFor(table);
    const treatmentOf = (column: string) => {
      const isExcepted = !isReplicats && maps.length > 0 && maps.every(({ except }) => isListed(except, column));
      return isExcepted ? 'exclude' : this.#privacy.treatmentOf(table, column);
    };
    const treatment = treatmentOf(name);
    if (treatment === 'exclude' || (!treatment && inputs?.some(treatmentOf))) return { protection: 'excluded', inputs };
    if (treatment === 'hash') return { protection: 'hashed' };
    const fields = isDocument ? this.#privacy.protectedFields(table).map(({ text }) => text) : [];
    if (fields.length > 0) return { protection: 'redacted', fields };
    const isUnlisted = !isRetired && feeding.length > 0 && !feeding.some((map) => copiesByDefault(map, name));
    return { protection: isUnlisted ? 'unlisted' : undefined, inputs };
  }
}

/** How a name in a MAP's COLSEXCEPT is known in state entries. It stays the same when the MAP moves in its file. */
export function exceptionId({ source }: MapRule, column: string): string {
  return `${source?.text} COLSEXCEPT ${column}`;
}

function exceptionsOf(map: MapRule): ProtectingRule[] {
  const { source, except = [] } = map;
  return except.map((name) => ({
    description: `${name.place}: COLSEXCEPT names ${name.text}`,
    stateKey: mappingStateKey(provenKey(exceptionId(map, name.text))),
    spelled: { table: source?.parts?.at(-1)?.text, column: name.text },
    coversTable: (table) => source !== undefined && matches(source, table),
    coversColumn: (_, column) => isListed([name], column),
  }));
}
