import type { TargetContext } from '../../config/connector.ts';
import { systemClock as clock } from '../../core/clock.ts';
import type { Target } from '../../core/target.ts';
import type { Engine } from '../../sql/engine.ts';
import { SqlTarget } from '../../sql/sql-target.ts';
import { DuckDbFile } from './connection.ts';
import { LARGE_ROWS } from './dialect.ts';
import { duckdbEngine } from './engine.ts';
import { LargeRows } from './large-rows.ts';

export function openDuckDb(config: { readonly path: string; readonly memory: number }, context: TargetContext): Target {
  const { pipeline, scale, deleteInsert, batchRetention, spill, log } = context;
  const options = { ...config, spill, number: pipeline.number, log };
  const file = new DuckDbFile(options);
  const plain = duckdbEngine(options, file);
  const largeRows = new LargeRows(plain, file, config.memory);
  const rules = { ...plain.dialect.rules, largeRows: { ...LARGE_ROWS, batchBytes: largeRows.batchBytes } };
  const dialect = { ...plain.dialect, rules };
  const engine: Engine = { ...plain, dialect, largeRows, connect: (access) => largeRows.connect(access) };
  return new SqlTarget(engine, { name: pipeline.name, deleteInsert, retention: batchRetention, ...scale, clock, log });
}
