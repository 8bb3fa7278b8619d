import { isAscii, isUtf8 } from 'node:buffer';
import iconv from 'iconv-lite';
import type { BadCharacters } from '../../../../core/trail-text.ts';
import { RecordFault } from '../../../formats/fault.ts';
import { damageOf } from '../charset.ts';

const CHARSET_FIX = 'Set firn.source.charset to the character set of the source, such as windows-1252.';
const LONGEST_CHARACTER = 4;

/** Undefined if the bytes are not valid. In a character set that is not known, only ASCII is, and a NUL suggests UTF-16. */
export function validText(bytes: Buffer, encoding: string | undefined): string | undefined {
  if (encoding === undefined) return isAscii(bytes) && !bytes.includes(0) ? bytes.toString() : undefined;
  if (encoding === 'utf8') return isUtf8(bytes) ? bytes.toString() : undefined;
  if (encoding.startsWith('utf16') && bytes.length % 2 === 1) return undefined;
  const decoded = iconv.decode(bytes, encoding as iconv.Encoding, { stripBOM: false });
  return damageOf(encoding).test(decoded) ? undefined : decoded;
}

export function decodeText(bytes: Buffer, encoding: string | undefined, what: string): string {
  const text = validText(bytes, encoding);
  if (text !== undefined) return text;
  const problem = encoding ? `is not valid ${encoding}` : 'is not ASCII, and firn does not know its character set';
  throw new RecordFault(`${what} ${problem}`, 'RECORD_INVALID', CHARSET_FIX);
}

/** Decodes a value that has invalid bytes, as REPLACEBADCHAR asks. */
export function repairedText(bytes: Buffer, encoding: string, repair: BadCharacters): string | null {
  if (repair.kind === 'null') return null;
  const unit = encoding.startsWith('utf16') ? 2 : 1;
  const escaped = (at: number) => `${unit === 2 ? '\\u' : '\\x'}${bytes.toString('hex', at, at + unit).toUpperCase()}`;
  let text = '';
  for (let at = 0; at < bytes.length; ) {
    const character = characterAt(bytes, at, encoding);
    text += character?.text ?? (repair.kind === 'replace' ? repair.text : escaped(at));
    at += character?.length ?? unit;
  }
  return text;
}

function characterAt(bytes: Buffer, at: number, encoding: string): { text: string; length: number } | undefined {
  for (let length = 1; length <= LONGEST_CHARACTER; length++) {
    const text = validText(bytes.subarray(at, at + length), encoding);
    if (text) return { text, length };
  }
  return undefined;
}
