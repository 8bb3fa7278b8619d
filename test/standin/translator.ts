import { PythonWorker } from '../support/python.ts';
import type { Name } from './catalog.ts';
import { SnowflakeError } from './errors.ts';
import type { Column, SqlType } from './types.ts';

const SQLGLOT = 'sqlglot==30.41.0';
const CACHED_TRANSLATIONS = 1000;

export interface RowStatement {
  kind: 'query' | 'insert' | 'update' | 'delete' | 'merge';
  target: Name | null;
  sources: Name[];
}

export interface CreateTable {
  kind: 'create-table';
  name: Name;
  replace: boolean;
  ifNotExists: boolean;
  lifetime: 'TABLE' | 'TRANSIENT' | 'TEMPORARY';
  columns: Column[];
  like: Name | null;
  query: string | null;
}

export type ColumnChange =
  | { do: 'add'; definition: Column; ifNotExists: boolean }
  | { do: 'drop'; column: string; ifExists: boolean }
  | { do: 'rename'; column: string; to: string }
  | { do: 'retype'; column: string; type: SqlType }
  | { do: 'nullable'; column: string; nullable: boolean }
  | { do: 'drop-default' | 'set-default'; column: string };

export interface AlterTable {
  kind: 'alter-table';
  name: Name;
  ifExists: boolean;
  actions: (ColumnChange | { do: 'rename-table'; to: Name } | { do: 'swap'; to: Name })[];
}

export interface Binding {
  /** DuckDB SQL that can follow FROM. */
  relation: string;
  columns: Column[];
}

/** A part of a staged record that a COPY reads: as text if it is cast to a scalar at once, else as JSON. */
export interface StagedField {
  path: (string | number)[];
  scalar: boolean;
}

export interface Translation {
  sql: string;
  /** For a MERGE: a query that returns a row if the outcome would be nondeterministic. */
  duplicates: string | null;
  counts: ('INSERT' | 'UPDATE' | 'DELETE')[];
  fields: StagedField[];
}

export interface TranslationRequest {
  sql: string;
  sources: Binding[];
  target: Binding | null;
  /** The values of the CURRENT_ functions. */
  context: Record<string, string | null>;
  staged: boolean;
}

interface Answer {
  value?: unknown;
  code?: string;
  message: string;
}

/** One for the process, although each test file loads this module anew. */
const shared = globalThis as { firnTranslator?: { worker: Promise<PythonWorker>; cache: Map<string, Answer> } };

async function ask<Reply>(request: object): Promise<Reply> {
  shared.firnTranslator ??= {
    worker: PythonWorker.start(new URL('translator/main.py', import.meta.url), [SQLGLOT]),
    cache: new Map(),
  };
  const { worker, cache } = shared.firnTranslator;
  const key = JSON.stringify(request);
  const reply = cache.get(key) ?? (await (await worker).ask<Answer>(request));
  if (cache.size >= CACHED_TRANSLATIONS) cache.clear();
  cache.set(key, reply);
  if (reply.code) throw new SnowflakeError(reply.code, reply.message);
  return structuredClone(reply.value) as Reply;
}

export function describe(sql: string): Promise<RowStatement | CreateTable | AlterTable> {
  return ask({ operation: 'describe', sql });
}

export function translate(request: TranslationRequest): Promise<Translation> {
  return ask({ operation: 'translate', ...request });
}
