import { conventionsOf } from '../core/conventions.ts';
import type { SourceName, TargetChoice } from '../core/table.ts';
import { destinationOf } from './target-choice.ts';

/** The target names that the source's tables have by the conventions, so that `log1` never takes the `LOG_1` of `log_1`. */
export class ExactNames {
  readonly #destinations = new Set<string>();

  add(table: SourceName, choice: TargetChoice): void {
    const text = conventionsOf(choice).spell(choice.name?.text ?? table.name);
    this.#destinations.add(destinationOf(table, { ...choice, name: { text } }));
  }

  /** See `TargetChoice.otherSpellings`. */
  otherSpellings(table: SourceName, choice: TargetChoice): string[] {
    const all = choice.name?.verbatim ? [] : conventionsOf(choice).otherSpellings(choice.name?.text ?? table.name);
    return all.filter((text) => !this.#destinations.has(destinationOf(table, { ...choice, name: { text } })));
  }
}
