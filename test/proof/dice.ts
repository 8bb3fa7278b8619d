import { createHash } from 'node:crypto';

/** Seeded random numbers. Each name has its own sequence, so an extra draw from one leaves the others unchanged. */
export class Dice {
  readonly #name: string;
  #draws = 0;

  constructor(...name: (string | number)[]) {
    this.#name = name.join(' ');
  }

  /** From 0 to `bound - 1`. */
  below(bound: number): number {
    return (
      createHash('md5')
        .update(`${this.#name} ${this.#draws++}`)
        .digest()
        .readUInt32LE() % bound
    );
  }

  oneIn(odds: number): boolean {
    return this.below(odds) === 0;
  }

  pick<const T>(choices: readonly T[]): T {
    return choices[this.below(choices.length)] as T;
  }
}
