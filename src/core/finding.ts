import { asFirnError } from './error.ts';

/** One line of `firn check`. */
export interface Finding {
  readonly level: 'ok' | 'warning' | 'error';
  /** What was looked at: `configuration`, `source`, `stage`, `target`, `cost` or `deep`. */
  readonly subject: string;
  readonly message: string;
  readonly fix?: string;
}

/** Gathers the findings about one subject. */
export class Findings {
  readonly all: Finding[] = [];
  readonly #subject: string;

  constructor(subject: string) {
    this.#subject = subject;
  }

  add(level: Finding['level'], message: string, fix?: string): void {
    this.all.push({ level, subject: this.#subject, message, fix });
  }

  /** Adds what was thrown, as an error. */
  report(thrown: unknown): void {
    const { message, place, fix } = asFirnError(thrown);
    this.add('error', place ? `${message} (${place})` : message, fix);
  }
}
