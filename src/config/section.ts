import type { z } from 'zod';
import { goldenGateNamesOf } from './spellings.ts';

/**
 * Parses a property's text. An issue's message completes "the value ...", as in "must be true or false".
 * The type's description is what the reference of properties shows for it.
 */
export type ValueType<T> = z.ZodType<T, string>;

export interface KeyOptions {
  /** One or two sentences for the reference of properties, in Markdown. */
  readonly description: string;
  /** What the reference shows as the default, where that is not a fixed value. */
  readonly defaultText?: string;
  /** Other names with the same meaning. By default they are those that `spellings.ts` gives. */
  readonly aliases?: readonly string[];
  /** Never shown. `url`: never shown either, but only its passwords are scrubbed from other text. */
  readonly secret?: boolean | 'url';
  /** Of a backend's key: the value that asks for nothing, and is therefore accepted with any other backend. */
  readonly neutral?: string;
  /** Made absolute, starting at the folder of the properties file. */
  readonly path?: boolean;
}

export interface Key<T> extends KeyOptions {
  /** Each `<part>` stands for one dot-free piece of the key, and a final `*` for any rest. */
  readonly name: string;
  readonly type: ValueType<unknown>;
  readonly default?: string;
  /** Turns the properties that matched into what the section sees. */
  readonly gather: (matches: readonly Match<unknown>[]) => T;
}

export interface Match<T> {
  /** The key as the user typed it. */
  readonly key: string;
  /** What stood for each `<part>` or `*`, in the user's letter case. */
  readonly parts: readonly string[];
  readonly value: T;
}

/** One property. An empty value counts as absent, and so does an invalid one once it has been reported. */
export function key<T>(name: string, type: ValueType<T>, options: KeyOptions & { default: string }): Key<T>;
export function key<T>(name: string, type: ValueType<T>, options: KeyOptions): Key<T | undefined>;
export function key<T>(name: string, type: ValueType<T>, options: KeyOptions): Key<T | undefined> {
  return {
    name,
    type,
    aliases: goldenGateNamesOf(name),
    ...options,
    gather: (matches) => matches.at(-1)?.value as T | undefined,
  };
}

/** A family of properties, such as `firn.table.<schema>.<table>.keys`, in the file's order. */
export function pattern<T>(name: string, type: ValueType<T>, options: KeyOptions): Key<readonly Match<T>[]> {
  return { name, type, ...options, gather: (matches) => matches as readonly Match<T>[] };
}

/** A declared key, or a key as the user typed it. */
export type Subject = Key<unknown> | string;

export interface Context {
  /** The absolute path of the properties file. */
  readonly file: string;
  /** A key's value, or its default. */
  get<V>(key: Key<V>): V;
  /** Returns a function that gives the value with its references filled in anew, or the last one that could be. */
  rereader<V>(key: Key<V>): () => V;
  /** Another section's settings. */
  section<T>(section: Section<T>): T;
  /** Whether the file gives the key a value, valid or not. */
  has(subject: Subject): boolean;
  /** The keys in the file that match, as typed, even those with no value. A name may end in `*`. */
  keysOf(subject: Subject): string[];
  /** Makes a path absolute, starting at the folder of the properties file. */
  resolve(path: string): string;
  /** Records a problem, unless the file gives the key a value. */
  require(key: Key<unknown>, fix: string): void;
  /**
   * Records a problem. Go on to find the rest: the settings are then discarded, so any stopgap value will do.
   * The message follows the key's name, as in "is required", and has no full stop.
   */
  problem(subject: Subject, message: string, fix: string): void;
  warn(subject: Subject, message: string, fix?: string): void;
  note(subject: Subject, message: string): void;
}

type Keys = Readonly<Record<string, Key<unknown>>>;
export type Values<K extends Keys> = { readonly [N in keyof K]: K[N] extends Key<infer T> ? T : never };

/** One area of the configuration. To add one, write its file and name it in its connector or in `settings.ts`. */
export interface Section<T> {
  /** Its heading in the reference of properties. */
  readonly title: string;
  readonly keys: Keys;
  readonly read: (context: Context) => T;
}

export function section<K extends Keys, T>(
  title: string,
  keys: K,
  build: (values: Values<K>, context: Context) => T,
): Section<T> {
  return {
    title,
    keys,
    read(context) {
      const values = Object.fromEntries(Object.entries(keys).map(([name, each]) => [name, context.get(each)]));
      return build(values as Values<K>, context);
    },
  };
}

/** Sections, each under the name that its settings get. */
export type Sections = Readonly<Record<string, Section<unknown>>>;
export type SettingsOf<S extends Sections> = { readonly [N in keyof S]: ReturnType<S[N]['read']> };

export function readSections<S extends Sections>(sections: S, context: Context): SettingsOf<S> {
  const entries = Object.entries(sections).map(([name, each]) => [name, context.section(each)]);
  return Object.fromEntries(entries);
}

export function keysIn(sections: Sections): Key<unknown>[] {
  return Object.values(sections).flatMap(({ keys }) => Object.values(keys));
}
