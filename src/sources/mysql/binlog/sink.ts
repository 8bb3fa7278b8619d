import type { InvalidValue } from '../../../core/event.ts';
import { ImageWriter } from '../../../core/image.ts';

/** Adds the value stored in `data[start, end)` to a row, as canonical text. */
export type Codec = (sink: Sink, data: Buffer, start: number, end: number) => void;

/** Its text might not fit a JavaScript string, and no target holds it. */
export const LONGEST_VALUE = 2 ** 28 - 1024;

/** An image in the making, with the values that could not go into it. */
export class Sink extends ImageWriter {
  /** The cell that is being added. */
  column = 0;
  #invalidValues: InvalidValue[] | undefined;

  invalidValue(reason: string, original: string): void {
    this.null();
    this.#invalidValues ??= [];
    this.#invalidValues.push({ column: this.column, reason, original });
  }

  /** Those since the last call. */
  takeInvalidValues(): InvalidValue[] | undefined {
    const invalidValues = this.#invalidValues;
    this.#invalidValues = undefined;
    return invalidValues;
  }
}

/** Every reader fills it and finishes within one call, so that a thousand tables do not hold a buffer each. */
export const sink = new Sink();

export const verbatim: Codec = (row, data, start, end) => row.bytes(data, start, end);

/** For a codec that goes through a string. */
export function bounded(codec: Codec): Codec {
  return (row, data, start, end) => {
    if (end - start <= LONGEST_VALUE) codec(row, data, start, end);
    else row.invalidValue(`is ${end - start} bytes long`, data.toString('hex', start, start + 1024));
  };
}
