/**
 * The server fails a whole COPY, or the stream for ever, on one character that Unicode lacks. So firn reads text in the
 * database's own encoding, and converts it value by value. The table of characters comes from the server, because no
 * library maps every encoding as PostgreSQL does.
 */
import { isAscii, isUtf8 } from 'node:buffer';
import type { PostgresSession } from './session.ts';

const LONGEST_CHARACTER = 4;

/** Every sequence of bytes beyond ASCII that could be a character. All multibyte encodings but UTF-8 are EUC. */
const CANDIDATES = `
  SELECT to_hex(byte) FROM generate_series(128, 255) byte WHERE getdatabaseencoding() !~ '^EUC'
  UNION ALL
  SELECT shift || to_hex(first) || to_hex(second)
  FROM unnest(CASE getdatabaseencoding() WHEN 'EUC_TW' THEN '{"",8ea1,8ea2,8ea3,8ea4,8ea5,8ea6,8ea7}'::text[]
      ELSE '{"",8f}' END) shift,
    (SELECT 142 UNION ALL SELECT generate_series(161, 254)) lead(first), generate_series(161, 254) second
  WHERE getdatabaseencoding() ~ '^EUC'`;

const CHARACTERS = `
  DO $$ DECLARE code text; converted text; known text[] := '{}'; total int := 0; BEGIN
    FOR code IN ${CANDIDATES} LOOP
      BEGIN
        converted := encode(convert(decode(code, 'hex'), getdatabaseencoding(), 'UTF8'), 'hex');
      EXCEPTION WHEN untranslatable_character OR character_not_in_repertoire THEN CONTINUE;
      END;
      total := total + 1;
      known[total] := code || ':' || converted;
    END LOOP;
    PERFORM set_config('firn.characters', array_to_string(known, ','), true);
  END $$;
  SELECT split_part(pair, ':', 1) AS code, split_part(pair, ':', 2) AS utf8
  FROM string_to_table(current_setting('firn.characters'), ',') pair`;

/** A database's encoding. */
export class Charset {
  /** As PostgreSQL spells it. */
  readonly name: string;
  /** By their bytes, read as a number. Absent for UTF8, and for SQL_ASCII, whose bytes firn takes for UTF-8. */
  readonly #characters: ReadonlyMap<number, string> | undefined;

  private constructor(name: string, characters?: ReadonlyMap<number, string>) {
    this.name = name;
    this.#characters = characters;
  }

  static async read(session: PostgresSession, name: string): Promise<Charset> {
    if (name === 'UTF8' || name === 'SQL_ASCII') return new Charset(name);
    const rows = await session.query<{ code: string; utf8: string }>(CHARACTERS);
    const pairs = rows.map(
      ({ code, utf8 }) => [Number.parseInt(code, 16), Buffer.from(utf8, 'hex').toString()] as const,
    );
    return new Charset(name, new Map(pairs));
  }

  /** The server has checked every value, so none needs a look. */
  get isUtf8(): boolean {
    return this.name === 'UTF8';
  }

  /** Undefined if the bytes are not text that Unicode can spell. */
  toUtf8(bytes: Buffer): Buffer | undefined {
    if (!this.#characters) return isUtf8(bytes) ? bytes : undefined;
    if (isAscii(bytes)) return bytes;
    let text = '';
    let code = 0;
    for (const byte of bytes) {
      code = code * 256 + byte;
      const character = code < 128 ? String.fromCharCode(code) : this.#characters.get(code);
      if (character !== undefined) {
        text += character;
        code = 0;
      } else if (code >= 256 ** LONGEST_CHARACTER) return undefined;
    }
    return code === 0 ? Buffer.from(text) : undefined;
  }
}

/** SQL for the bytes that COPY and the stream send for a value, in hexadecimal. A cast to text can spell it otherwise. */
export function sentBytesSql(value: string): string {
  return `CASE WHEN num_nulls(${value}) = 0 THEN encode(convert_to(format('%s', ${value}), getdatabaseencoding()), 'hex') END`;
}
