import { isUtf8 } from 'node:buffer';

/** A file is not UTF-8. The message completes a sentence about the file, and never quotes its content. */
export class NotUtf8Error extends Error {
  constructor(line: number) {
    super(`it is not UTF-8 at line ${line} (it may be Windows-1252, UTF-16 or binary); save it as UTF-8`);
  }
}

/**
 * Decodes a text file as UTF-8, and drops its byte-order mark. No other encoding is tried: a wrong guess would change
 * the names of tables and columns, and a rule that excludes one would then miss it.
 */
export function decodeUtf8(bytes: Buffer): string {
  // NUL is valid UTF-8, but no text has it. Without this, ASCII saved as UTF-16 would be accepted.
  if (bytes.includes(0)) throw new NotUtf8Error(firstBadLine(bytes));
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    throw new NotUtf8Error(firstBadLine(bytes));
  }
}

/** A file with a token or SSH keys, without the white space that an editor leaves around it and at the ends of its lines. */
export function decodeCredential(bytes: Buffer): string {
  const text = decodeUtf8(bytes).trim();
  if (!text) throw new Error('it is empty');
  const lines = text.split(/\r\n?|\n/);
  return lines.map((line) => line.trimEnd()).join('\n');
}

function firstBadLine(bytes: Buffer): number {
  const lines = bytes.toString('latin1').split(/\r\n?|\n/);
  return 1 + lines.findIndex((line) => line.includes('\0') || !isUtf8(Buffer.from(line, 'latin1')));
}

/**
 * `É` can be saved as one character or as `E` and an accent. Both look the same, so both name the same thing. This
 * returns the text as it is and in each of those forms.
 */
export function unicodeForms(text: string): string[] {
  return [...new Set([text, text.normalize('NFC'), text.normalize('NFD')])];
}
