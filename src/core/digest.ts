import { createHash } from 'node:crypto';

/** The start of a text's SHA-256, in lower-case hexadecimal. Stored names are made from it, so it must never change. */
export function digestOf(text: string, length: number): string {
  return createHash('sha256').update(text).digest('hex').slice(0, length);
}
