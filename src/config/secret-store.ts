import { createCipheriv, createDecipheriv, randomBytes, scryptSync } from 'node:crypto';
import * as fs from 'node:fs';
import { dirname } from 'node:path';
import { z } from 'zod';
import { FirnError, messageOf } from '../core/error.ts';
import { keepSecret } from '../core/secrets.ts';
import { reasonOf } from './properties.ts';

/** Version 1: scrypt with the cost below, then AES-256-GCM over the entries as JSON. Any change needs a new version. */
const VERSION = 1;
const COST = { N: 16_384, r: 8, p: 1 };
const CIPHER = 'aes-256-gcm';
const FORMAT = 'firn secret store';
const SHORTEST_KEY = 16;

/** As in GoldenGate's credential store. */
export const DEFAULT_DOMAIN = 'OracleGoldenGate';

const bytes = z.base64().transform((text) => Buffer.from(text, 'base64'));
const HEADER = z.object({ format: z.literal(FORMAT), version: z.int().positive() });
const ENVELOPE = z.object({ salt: bytes, nonce: bytes, tag: bytes, entries: bytes });
const ENTRY = z.object({ alias: z.string(), domain: z.string(), user: z.string().optional(), password: z.string() });

export type Entry = z.infer<typeof ENTRY>;
export type EntryName = Pick<Entry, 'alias' | 'domain'>;

export interface StorePaths {
  readonly store: string;
  readonly keyFile: string;
}

export function isNamed({ alias, domain }: EntryName): (entry: EntryName) => boolean {
  return (entry) =>
    entry.alias.toLowerCase() === alias.toLowerCase() && entry.domain.toLowerCase() === domain.toLowerCase();
}

/** A store that does not exist has no entries. */
export function readEntries({ store, keyFile }: StorePaths): Entry[] {
  const envelope = readEnvelope(store);
  if (!envelope) return [];
  const key = scryptSync(readKey(keyFile), envelope.salt, 32, COST);
  try {
    const decipher = createDecipheriv(CIPHER, key, envelope.nonce, { authTagLength: 16 });
    decipher.setAAD(Buffer.from(`${FORMAT} ${VERSION}`)).setAuthTag(envelope.tag);
    const text = Buffer.concat([decipher.update(envelope.entries), decipher.final()]).toString();
    return z.array(ENTRY).parse(JSON.parse(text));
  } catch {
    throw unreadable(store, `the key in ${keyFile} does not open it, or it has been altered`);
  }
}

/**
 * Replaces the store in one rename, so that a reader or a crash finds the old entries or the new. The new file is made
 * before the old is read, and exclusively, so that of two commands at once neither loses the other's entry.
 */
export function changeEntries(paths: StorePaths, change: (entries: Entry[]) => Entry[]): void {
  const exists = fs.existsSync(paths.store);
  const store = exists ? fs.realpathSync(paths.store) : paths.store;
  const draft = `${store}.lock`;
  let file: number | undefined;
  try {
    fs.mkdirSync(dirname(store), { recursive: true, mode: 0o700 });
    file = fs.openSync(draft, 'wx', 0o600);
    const entries = change(readEntries(paths));
    if (!fs.existsSync(paths.keyFile)) createKey(paths.keyFile);
    fs.writeFileSync(file, seal(entries, readKey(paths.keyFile)));
    if (exists) keepAccess(file, fs.statSync(store));
    fs.fsyncSync(file);
    fs.renameSync(draft, store);
  } catch (error) {
    if (file !== undefined) fs.rmSync(draft, { force: true });
    if (error instanceof FirnError) throw error;
    const isLocked = file === undefined && fs.existsSync(draft);
    throw new FirnError('SECRET_STORE_NOT_WRITTEN', `Cannot write the secret store: ${messageOf(error)}`, {
      place: store,
      fix: isLocked ? `If no other firn secret is running, remove ${draft}.` : undefined,
    });
  } finally {
    if (file !== undefined) fs.closeSync(file);
  }
}

/** A change made as root must not lock the service's user out. */
function keepAccess(file: number, { mode, uid, gid }: fs.Stats): void {
  const made = fs.fstatSync(file);
  if (made.uid !== uid || made.gid !== gid) fs.fchownSync(file, uid, gid);
  fs.fchmodSync(file, mode & 0o777);
}

function seal(entries: readonly Entry[], secret: string): string {
  const [salt, nonce] = [randomBytes(16), randomBytes(12)];
  const cipher = createCipheriv(CIPHER, scryptSync(secret, salt, 32, COST), nonce);
  cipher.setAAD(Buffer.from(`${FORMAT} ${VERSION}`));
  const sealed = Buffer.concat([cipher.update(JSON.stringify(entries)), cipher.final()]);
  const parts = Object.entries({ salt, nonce, tag: cipher.getAuthTag(), entries: sealed });
  const encoded = Object.fromEntries(parts.map(([name, part]) => [name, part.toString('base64')]));
  return `${JSON.stringify({ format: FORMAT, version: VERSION, ...encoded }, null, 2)}\n`;
}

function readEnvelope(store: string): z.infer<typeof ENVELOPE> | null {
  let content: unknown;
  try {
    content = JSON.parse(fs.readFileSync(store, 'utf8').trim());
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return null;
    // The parser's message would quote the file, which may be some other file of secrets.
    if (!(error instanceof SyntaxError)) throw unreadable(store, reasonOf(error));
  }
  const version = HEADER.safeParse(content).data?.version;
  if (version === undefined) throw unreadable(store, 'it is not a store that firn wrote');
  if (version > VERSION) {
    const message = `The secret store has format ${version}, and this release reads up to ${VERSION}`;
    throw new FirnError('SECRET_STORE_NEWER', message, { place: store });
  }
  const envelope = ENVELOPE.safeParse(content).data;
  if (!envelope) throw unreadable(store, 'it has been altered');
  return envelope;
}

function createKey(keyFile: string): void {
  fs.mkdirSync(dirname(keyFile), { recursive: true, mode: 0o700 });
  fs.writeFileSync(keyFile, `${randomBytes(32).toString('base64')}\n`, { flag: 'wx', mode: 0o600, flush: true });
}

function readKey(keyFile: string): string {
  let secret: string;
  try {
    secret = fs.readFileSync(keyFile, 'utf8').trim();
  } catch (error) {
    const message = `The secret store needs the key file ${keyFile}, but ${reasonOf(error)}`;
    throw new FirnError('SECRET_KEY_UNUSABLE', message, { place: keyFile });
  }
  if (secret.length < SHORTEST_KEY) {
    throw new FirnError('SECRET_KEY_UNUSABLE', `The key in ${keyFile} has fewer than ${SHORTEST_KEY} characters`, {
      place: keyFile,
      fix: 'Restore the key. For a new store, remove the file and let firn make one.',
    });
  }
  keepSecret(secret);
  return secret;
}

function unreadable(store: string, why: string): FirnError {
  return new FirnError('SECRET_STORE_UNREADABLE', `Cannot open the secret store ${store}: ${why}`, { place: store });
}
