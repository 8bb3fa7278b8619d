import type { InvalidValue } from '../../../core/event.ts';
import { ImageWriter } from '../../../core/image.ts';
import { DigitBuffer } from './digit-buffer.ts';

/** Adds the value stored in `data[start, end)` to a row, as canonical text. */
export type Converter = (row: RowWriter, data: Buffer, start: number, end: number) => void;

/** The hexadecimal text of a longer value might not fit a JavaScript string, and no target could hold it. */
const LONGEST_VALUE = 2 ** 28 - 1024;

/** Builds row images, and collects the values that could not go into them. */
export class RowWriter extends ImageWriter {
  /** The index of the cell that is being added. */
  column = 0;
  /** Scratch space for the text of a number or a time. */
  readonly digits = new DigitBuffer();
  #invalidValues: InvalidValue[] | undefined;

  /** Adds the text in `digits` as a value. */
  addDigits({ bytes, length }: DigitBuffer): void {
    this.bytes(bytes, 0, length);
  }

  /** Adds NULL in place of a value that has no canonical text, and records why. `original` is all of it. */
  invalidValue(reason: string, original: string): void {
    this.#addInvalid({ column: this.column, reason, original, exact: true });
  }

  /** Like `invalidValue`, where `hint` does not determine the value. */
  lostValue(reason: string, hint: string): void {
    this.#addInvalid({ column: this.column, reason, original: hint });
  }

  /** Adds NULL in place of a value that no cell can hold. `hint` is its beginning. */
  tooLarge(bytes: number, hint: string): void {
    this.#addInvalid({ column: this.column, reason: `is ${bytes} bytes long`, original: hint, isTooLarge: true });
  }

  #addInvalid(invalid: InvalidValue): void {
    this.null();
    this.#invalidValues ??= [];
    this.#invalidValues.push(invalid);
  }

  /** The invalid values since the last call. */
  takeInvalidValues(): InvalidValue[] | undefined {
    const invalidValues = this.#invalidValues;
    this.#invalidValues = undefined;
    return invalidValues;
  }
}

export const verbatim: Converter = (row, data, start, end) => row.bytes(data, start, end);

/** Guards a converter that builds a string: a value that is too long for one becomes an invalid value. */
export function lengthLimited(converter: Converter): Converter {
  return (row, data, start, end) => {
    if (end - start <= LONGEST_VALUE) converter(row, data, start, end);
    else row.tooLarge(end - start, data.toString('hex', start, start + 1024));
  };
}
