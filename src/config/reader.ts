import { dirname } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { keepSecret, scrub } from '../core/secrets.ts';
import type { Property } from './properties.ts';
import { expand, isLiteral, resolvePath, ValueProblem, type Wallet } from './reference.ts';
import { secrets } from './secrets.ts';
import type { Context, Key, Match, Section, Subject } from './section.ts';
import { goldenGateNamesOf } from './spellings.ts';
import { intendedKey } from './suggestions.ts';

export interface Notice {
  readonly level: 'info' | 'warning' | 'error';
  /** `file:line`, or the file alone for a key that it lacks. */
  readonly place: string;
  readonly message: string;
  readonly fix?: string;
}

/** Other text on the left of a line may be a piece of a pasted secret, so it is never repeated. */
const KEY_SHAPE = /^[A-Za-z][\w-]{0,19}(\.[^\s.]*)+$/;
/** Each is compared with every known key, and so many mean that this is some other file. */
const MAX_UNKNOWN = 500;

/** Reads sections from one file's properties, and gathers everything there is to say about them. */
export class Reader implements Context {
  readonly file: string;
  readonly #properties = new Map<string, Property>();
  readonly #notices: (Notice & { line: number })[] = [];
  readonly #sections = new Map<Section<unknown>, unknown>();
  readonly #values = new Map<Key<unknown>, unknown>();

  constructor(file: string, properties: readonly Property[]) {
    this.file = file;
    for (const property of properties) {
      if (property.flaw) {
        this.#add('error', property, property.flaw.message, property.flaw.fix);
        continue;
      }
      const earlier = this.#properties.get(property.key.toLowerCase());
      if (earlier && earlier.value !== property.value && KEY_SHAPE.test(property.key)) {
        this.#add('warning', property, `${property.key} replaces the value on line ${earlier.line}`, 'Remove one.');
      }
      this.#properties.delete(property.key.toLowerCase());
      this.#properties.set(property.key.toLowerCase(), property);
    }
  }

  /** In the file's order. Scrubbed only now, when every secret in the file is known. */
  get notices(): Notice[] {
    return this.#notices
      .toSorted((a, b) => a.line - b.line)
      .map(({ level, place, message, fix }) => ({ level, place, message: scrub(message), fix: fix && scrub(fix) }));
  }

  section<T>(section: Section<T>): T {
    if (!this.#sections.has(section)) this.#sections.set(section, section.read(this));
    return this.#sections.get(section) as T;
  }

  has(subject: Subject): boolean {
    return this.#find(subject).some(({ property }) => property.value !== '');
  }

  keysOf(subject: Subject): string[] {
    return this.#find(typeof subject === 'string' ? { name: subject } : subject).map(({ property }) => property.key);
  }

  resolve(path: string): string {
    return resolvePath(path, dirname(this.file));
  }

  require(key: Key<unknown>, fix: string): void {
    if (!this.has(key)) this.problem(key, 'is required', fix);
  }

  problem(subject: Subject, message: string, fix: string): void {
    this.#report('error', subject, message, fix);
  }

  warn(subject: Subject, message: string, fix?: string): void {
    this.#report('warning', subject, message, fix);
  }

  note(subject: Subject, message: string): void {
    this.#report('info', subject, message);
  }

  reportUnknown(keys: readonly Key<unknown>[]): void {
    const known = new Set(keys.flatMap((key) => this.#find(key).map(({ property }) => property)));
    const names = keys.flatMap(({ name, aliases = [] }) => [name, ...aliases]);
    const unknown = [...this.#properties.values()].filter((property) => !known.has(property));
    if (unknown.length > MAX_UNKNOWN) {
      const message = `${unknown.length} lines hold no key that firn knows`;
      this.#add(
        'error',
        undefined,
        message,
        'Check that this is the properties file, and remove what is not for firn.',
      );
      return;
    }
    for (const property of unknown) {
      if (!KEY_SHAPE.test(property.key)) {
        const isOurs = /firn|gg\./i.test(`${property.key} ${property.value.slice(0, 5)}`);
        const fix = 'Write it as key=value, with nothing before the key, or begin it with #.';
        this.#add(isOurs ? 'error' : 'warning', property, 'this line holds no key that firn knows', fix);
        continue;
      }
      const { name, sure } = intendedKey(property.key, names);
      const fix = name ? `Did you mean ${name}?` : 'Remove it, or see docs/reference/properties.md.';
      if (sure || /^firn\./i.test(property.key)) this.problem(property.key, 'is unknown', fix);
      else this.warn(property.key, 'is unknown, and has no effect', 'Remove it, or see docs/reference/properties.md.');
    }
  }

  get<V>(key: Key<V>): V {
    if (!this.#values.has(key)) {
      const matches = this.#find(key).flatMap(({ property, parts }) => this.#parse(key, property, parts));
      this.#requireAgreement(key, matches);
      if (matches.length === 0 && key.default !== undefined) {
        const value = key.type.parse(key.path ? this.resolve(key.default) : key.default);
        matches.push({ key: key.name, parts: [], value });
      }
      this.#values.set(key, key.gather(matches));
    }
    return this.#values.get(key) as V;
  }

  rereader<V>(key: Key<V>): () => V {
    let value = this.get(key);
    const properties = [...this.#properties.values()];
    if (this.#find(key).every(({ property }) => isLiteral(property.value))) return () => value;
    return () => {
      // A file that is being replaced may be absent or empty for a moment.
      value = new Reader(this.file, properties).get(key) ?? value;
      return value;
    };
  }

  #requireAgreement({ name, aliases = [] }: Key<unknown>, matches: readonly Match<unknown>[]): void {
    const own = matches.find(({ key }) => key.toLowerCase() === name.toLowerCase());
    const other = own && aliases.length > 0 && matches.find(({ value }) => !isDeepStrictEqual(value, own.value));
    if (other) this.problem(own.key, `and ${other.key} are one setting, with different values`, 'Remove one.');
  }

  #parse(key: Key<unknown>, property: Property, parts: readonly string[]): Match<unknown>[] {
    const keepsBackslash = key.path || key.secret === 'url' || /^firn\./i.test(property.key);
    if (!keepsBackslash && property.losesBackslash) {
      this.warn(property.key, 'has a backslash, which the file format drops', 'Write \\\\ to keep it.');
    }
    try {
      const written = keepsBackslash ? property.literal : property.value;
      if (written === '') return [];
      if (key.secret === 'url') keepUrlSecrets(written);
      // The store's own place is a path, so no path can come from it.
      const wallet: Wallet = { lookUp: (...entry) => this.section(secrets).lookUp(...entry) };
      const text = expand(written, dirname(this.file), key.secret, key.path ? undefined : wallet);
      if (key.secret === 'url' ? hasPlainPassword(written) : key.secret && isLiteral(written)) {
        const fix = `Keep it with firn secret and write \${secret:alias}, or use \${env:NAME} or \${file:PATH}.`;
        this.warn(property.key, 'holds a secret in plain text', fix);
      }
      if (text === '') throw new ValueProblem('is filled in with empty text', 'Give it a value, or remove the line.');
      if (key.secret === 'url') keepUrlSecrets(text);
      else if (key.secret) keepSecret(text);
      const result = key.type.safeParse(key.path ? this.resolve(text) : text);
      if (result.success) return [{ key: property.key, parts, value: result.data }];
      // Text that was filled in from elsewhere may be a secret under the wrong key.
      const shown = key.secret ? 'has a value firn cannot use' : `cannot be ${JSON.stringify(written.slice(0, 200))}`;
      const hint = /\s#/.test(written) ? ' A comment needs a line of its own.' : '';
      for (const issue of result.error.issues) this.problem(property.key, shown, `The value ${issue.message}.${hint}`);
    } catch (error) {
      if (!(error instanceof ValueProblem)) throw error;
      this.problem(property.key, error.message, error.fix);
    }
    return [];
  }

  /** Aliases come first, so that the current name has the last word. */
  #find(subject: string | Pick<Key<unknown>, 'name' | 'aliases'>): { property: Property; parts: string[] }[] {
    if (typeof subject === 'string') {
      const property = this.#properties.get(subject.toLowerCase());
      return property ? [{ property, parts: [] }] : [];
    }
    return [...(subject.aliases ?? goldenGateNamesOf(subject.name)), subject.name].flatMap((name) => {
      if (!/[<*]/.test(name)) return this.#find(name);
      const source = name.replaceAll('.', '\\.').replace(/<\w+>/g, '([^.]+)').replace(/\*$/, '(.+)');
      const shape = new RegExp(`^${source}$`, 'i');
      return [...this.#properties.values()].flatMap((property) => {
        const match = shape.exec(property.key);
        return match ? [{ property, parts: match.slice(1) }] : [];
      });
    });
  }

  #report(level: Notice['level'], subject: Subject, message: string, fix?: string): void {
    const property = this.#find(subject).at(-1)?.property;
    const name = property?.key ?? (typeof subject === 'string' ? subject : subject.name);
    this.#add(level, property, `${name} ${message}`, fix);
  }

  #add(level: Notice['level'], property: Property | undefined, message: string, fix?: string): void {
    const place = property ? `${this.file}:${property.line}` : this.file;
    this.#notices.push({ level, place, message, fix, line: property?.line ?? Number.MAX_SAFE_INTEGER });
  }
}

const SECRET_PARAMETER = /[?&;][\w.]*(?:password|pwd|secret|token|passcode|base64)=([^&]+)/gi;

function hasPlainPassword(url: string): boolean {
  // A reference has colons and slashes of its own.
  const masked = url.replace(/\$\{[^}]*\}/g, '\0');
  const found = [/:\/\/[^:/@?]*:([^/?]+)@/.exec(masked), ...masked.matchAll(SECRET_PARAMETER)];
  return found.some((match) => match?.[1] !== undefined && !match[1].includes('\0') && isLiteral(match[1]));
}

/** Reads loosely on purpose: the password of a URL that does not parse is still a password. */
function keepUrlSecrets(url: string): void {
  const found = [/:\/\/[^:/@?]*:(.+)@/.exec(url)?.[1], ...[...url.matchAll(SECRET_PARAMETER)].map((match) => match[1])];
  for (const secret of found) {
    if (!secret || /^(\$\{|ORACLEWALLET)/i.test(secret) || /^<.*>$/.test(secret)) continue;
    keepSecret(secret);
    keepSecret(percentDecoded(secret));
  }
}

/** A `%` that begins no valid escape stands for itself. */
export function percentDecoded(text: string): string {
  return text.replace(/(%[0-9a-f]{2})+/gi, (escapes) => Buffer.from(escapes.replaceAll('%', ''), 'hex').toString());
}
