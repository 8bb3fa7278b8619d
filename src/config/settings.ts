import { resolve } from 'node:path';
import { FirnError } from '../core/error.ts';
import { monitor } from '../monitor/config.ts';
import { instantiation } from '../operations/initial-load/config.ts';
import { datastream } from '../sources/goldengate/datastream/config.ts';
import { kafka } from '../sources/kafka/config.ts';
import { mysql } from '../sources/mysql/config.ts';
import { postgres } from '../sources/postgres/config.ts';
import { duckdb } from '../targets/duckdb/config.ts';
import { catalog } from '../targets/iceberg/config.ts';
import { snowflake } from '../targets/snowflake/config.ts';
import { failover } from '../targets/snowflake/failover/config.ts';
import { iceberg } from '../targets/snowflake/iceberg-tables/config.ts';
import { delivery } from '../targets/snowflake/ingest/config.ts';
import { stage } from '../targets/snowflake/stage/config.ts';
import { streaming } from '../targets/snowflake/streaming/config.ts';
import { mapping } from '../transform/config.ts';
import { goldenGate } from './goldengate.ts';
import { pipeline } from './pipeline.ts';
import { readProperties } from './properties.ts';
import { type Notice, Reader } from './reader.ts';
import { scale } from './scale.ts';
import { secrets } from './secrets.ts';
import type { Key, Section } from './section.ts';
import { source } from './source.ts';
import { target } from './target.ts';

const SECTIONS = {
  pipeline,
  source,
  datastream,
  mapping,
  postgres,
  mysql,
  kafka,
  target,
  duckdb,
  snowflake,
  stage,
  iceberg,
  catalog,
  failover,
  streaming,
  delivery,
  instantiation,
  scale,
  monitor,
  secrets,
  goldenGate,
};

/** Every section, in the order of the reference of properties. */
export const ALL_SECTIONS: readonly Section<unknown>[] = Object.values(SECTIONS);

export const KNOWN_KEYS: readonly Key<unknown>[] = ALL_SECTIONS.flatMap(({ keys }) => Object.values(keys));

/** Each section's settings under its name. `snowflake` is defined exactly when it is the target. */
export type Settings = { readonly file: string } & {
  readonly [N in keyof typeof SECTIONS]: (typeof SECTIONS)[N] extends Section<infer T> ? Readonly<T> : never;
};

/** Every problem of a properties file at once, so that one round of editing mends them all. */
export class ConfigError extends FirnError {
  /** The problems, and the warnings that came with them. */
  readonly notices: readonly Notice[];

  constructor(file: string, notices: readonly Notice[]) {
    const problems = notices.filter(({ level }) => level === 'error');
    const only = problems.length === 1 ? problems[0] : undefined;
    const lines = problems.map(({ place, message, fix }) => `\n  ${place}: ${message}. ${fix}`);
    super('CONFIG_INVALID', only?.message ?? `The configuration has ${problems.length} problems:${lines.join('')}`, {
      place: only?.place ?? file,
      fix: only?.fix,
    });
    this.notices = notices;
  }
}

/** Also makes every secret in the file known to `scrub`. */
export function loadSettings(path: string): { settings: Settings; notices: readonly Notice[] } {
  const file = resolve(path);
  const reader = new Reader(file, readProperties(file));
  const sections = Object.entries(SECTIONS).map(([name, each]) => [name, reader.section<unknown>(each)]);
  reader.reportUnknown(KNOWN_KEYS);
  const { notices } = reader;
  if (notices.some(({ level }) => level === 'error')) throw new ConfigError(file, notices);
  return { settings: { file, ...Object.fromEntries(sections) }, notices };
}
