import { closeSync, openSync, readSync } from 'node:fs';
import { Properties } from 'properties-file/parser';
import { FirnError, messageOf } from '../core/error.ts';
import { decodeUtf8, NotUtf8Error } from '../core/text.ts';

export interface Property {
  readonly key: string;
  readonly line: number;
  /** The value as Java reads it. */
  readonly value: string;
  /** The value with the backslashes kept that a Windows path or a regular expression needs. */
  readonly literal: string;
  /** Java would silently drop a backslash from the value. */
  readonly losesBackslash: boolean;
  /** Why the line cannot be what its writer meant. */
  readonly flaw?: { readonly message: string; readonly fix: string };
}

const MAX_BYTES = 1 << 20;
const MAX_KEY_LENGTH = 1000;
const BAD_UNICODE_ESCAPE = /\\(\\|u(?![0-9a-fA-F]{4}))/g;
const ANOTHER_PROPERTY = /^\s*(firn|gg)\.[\w.]+\s*=/i;

export function readProperties(file: string): Property[] {
  // Java refuses `C:\users` outright. Doubling that backslash lets the rest of the file be checked.
  const content = contentOf(file).replace(BAD_UNICODE_ESCAPE, (all, next) => (next === 'u' ? '\\\\u' : all));
  return new Properties(content).getProperties().flatMap((node) => {
    const key = node.key.trim();
    // An editor can leave a line of no-break spaces, or a DOS end-of-file mark.
    if (!node.value.trim() && (key === '' || key === '\x1a')) return [];
    const property = {
      key,
      line: node.startingLineNumber,
      value: node.value.trim(),
      literal: node.escapedValue.replace(/\\(?:u([0-9a-fA-F]{4})|([\\:= #!]))/g, unescaped).trim(),
      losesBackslash: /\\[^tnrfu:= #!]/.test(node.escapedValue.replaceAll('\\\\', '')),
    };
    return [
      { ...property, flaw: flawOf(key, node.rawLines, node.separatorChar !== undefined || property.value !== '') },
    ];
  });
}

function unescaped(_: string, code: string | undefined, character: string): string {
  return code ? String.fromCharCode(Number.parseInt(code, 16)) : character;
}

function flawOf(key: string, lines: readonly string[], hasValue: boolean): Property['flaw'] {
  if (!hasValue) return { message: 'this line is not key=value', fix: 'Complete it, or begin it with #.' };
  if (key.length > MAX_KEY_LENGTH) {
    return { message: `this line's key is longer than ${MAX_KEY_LENGTH} characters`, fix: 'Write it as key=value.' };
  }
  if (lines.slice(1).some((line) => ANOTHER_PROPERTY.test(line))) {
    return {
      message: 'a backslash ends this line, which makes the next property a part of its value',
      fix: 'Remove the backslash.',
    };
  }
  return undefined;
}

function contentOf(file: string): string {
  try {
    return readText(file).replace(/\r\n?/g, '\n');
  } catch (cause) {
    const message = `Cannot read the properties file: ${reasonOf(cause)}`;
    const fix = cause instanceof NotUtf8Error ? 'Save the file as UTF-8.' : undefined;
    throw new FirnError('CONFIG_UNREADABLE', message, { place: file, fix, cause });
  }
}

/** Reads a UTF-8 file of at most 1 MB. Pass a failure to `reasonOf` for its message. */
export function readText(file: string): string {
  // Read up to the limit, as a pipe or a device has no size to ask for.
  const buffer = Buffer.allocUnsafe(MAX_BYTES + 1);
  const handle = openSync(file, 'r');
  let length = 0;
  try {
    let count: number;
    do {
      count = readSync(handle, buffer, length, buffer.length - length, null);
      length += count;
    } while (count > 0);
  } finally {
    closeSync(handle);
  }
  if (length > MAX_BYTES) throw new Error(`it is larger than ${MAX_BYTES >> 20} MB`);
  return decodeUtf8(buffer.subarray(0, length));
}

/** Why a file could not be read, in words that complete a sentence about it. */
export function reasonOf(error: unknown): string {
  const code = (error as NodeJS.ErrnoException).code ?? messageOf(error);
  return { ENOENT: 'it does not exist', EACCES: 'permission denied', EISDIR: 'it is a folder' }[code] ?? code;
}
