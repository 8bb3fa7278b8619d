import { type Action, type Batch, type Counts, REJECT_FIELDS } from '../../../core/batch.ts';
import type { Connection } from '../../../core/connection.ts';
import { timestampOf } from '../../../core/event.ts';
import type { StepTimes } from '../../../core/target.ts';
import type { TableName, TargetTable } from '../../../core/target-table.ts';
import type { Dialect } from '../../../sql/engine.ts';
import { logColumnsOf } from '../../../sql/log-columns.ts';
import { TableSql } from '../../../sql/plan/table-sql.ts';
import { beginsCopy, type Lane, type Leg, legOf, type Step } from './lane.ts';
import { inParallel, type Lanes } from './lanes.ts';
import { Lines } from './lines.ts';
import type { IngestOptions } from './options.ts';
import type { Writer } from './outlet.ts';

/** In the place of a layout's id. */
export const REJECTS = 'rejects';

/** One table's share of a batch. */
export interface Load {
  readonly targetTable: TargetTable;
  readonly actions: readonly Action[];
  readonly counts?: Readonly<Counts>;
  readonly constants?: Readonly<Record<string, string>>;
}

/** A batch's tables, and its rejects as one more. */
export function loadsOf(batch: Batch, rejects: TableName, number: number, now: number): Load[] {
  if (batch.rejects.length === 0) return [...batch.tables];
  const mappedColumns = REJECT_FIELDS.map((name) => ({ name, type: { kind: 'other', sql: '' } as const, owned: true }));
  const rest = { wanted: '', sources: [], extras: [], complete: true, key: [], primaryKey: [] };
  const load: Load = {
    targetTable: { ...rest, id: REJECTS, name: rejects, mode: 'append', mappedColumns },
    actions: batch.rejects.map((segment) => ({ kind: 'apply', segment })),
    constants: { BATCH: String(number), REJECTED_AT: timestampOf(now * 1000) },
  };
  return [...batch.tables, load];
}

export function statementOf(dialect: Dialect, targetTable: TargetTable, step: Exclude<Step, { kind: 'send' }>): string {
  const table = new TableSql(dialect, targetTable);
  if (step.kind === 'empty') return `TRUNCATE TABLE ${table.name}`;
  const { name, column } = table.at(step.ordinal);
  const sequence = logColumnsOf(targetTable)?.sequence;
  const only = sequence === undefined ? '' : ` WHERE ${table.at(sequence).name} <= ${step.upTo}`;
  return `UPDATE ${table.name} SET ${name} = ${table.constant(step.value, column)}${only}`;
}

interface Part {
  readonly lane: Lane;
  readonly writer: Writer;
  readonly targetTable: TargetTable;
  readonly lines: Lines;
  readonly leg: Leg;
}

/** Rows on their way to several tables. In order: `plan`, store the lanes, `send`. */
export class Shipment {
  readonly #session: Connection;
  readonly #options: IngestOptions;
  readonly #parts: Part[] = [];

  private constructor(session: Connection, options: IngestOptions) {
    this.#session = session;
    this.#options = options;
  }

  /** Opens the channels, numbers the rows, and notes in each lane how far it may get. */
  static async plan(
    session: Connection,
    options: IngestOptions,
    lanes: Lanes,
    loads: readonly Load[],
  ): Promise<Shipment> {
    const { outlet, mapping, clock } = options;
    const shipment = new Shipment(session, options);
    const busy = loads.filter(({ actions }) => actions.length > 0);
    await inParallel(busy, outlet.lanes, async ({ targetTable, actions, constants }) => {
      const isRejects = targetTable.id === REJECTS;
      const [lane, writer] = await lanes.open(session, targetTable, isRejects || beginsCopy(actions[0]));
      // Rejects come from copies too, so a replay need not repeat them. Better one twice than one lost.
      if (isRejects) lane.rows = Math.max(lane.rows, lane.reach);
      const leg = legOf(lane, targetTable, actions, mapping);
      shipment.#parts.push({ lane, writer, targetTable, leg, lines: new Lines(targetTable, constants) });
      Object.assign(lane, { reach: Math.max(lane.reach, leg.rows), phase: leg.meanwhile, mapping });
      if (leg.rows > lane.held) lane.sentAt = clock.now();
    });
    return shipment;
  }

  get empty(): boolean {
    return this.#parts.length === 0;
  }

  /** Counts the rows as before the checkpoint's position. The next write of the lanes must be that checkpoint. */
  pass(): void {
    for (const { lane, leg } of this.#parts) Object.assign(lane, { rows: leg.rows, phase: leg.phase });
  }

  /** Resolves when every table has its rows. */
  async send(times: StepTimes): Promise<void> {
    const { outlet, clock } = this.#options;
    const started = clock.now();
    await inParallel(this.#parts, outlet.lanes, (part) => this.#send(part));
    const sent = clock.now();
    await inParallel(this.#parts, outlet.lanes, async ({ lane, writer, leg }) => {
      await writer.settle();
      if (leg.rows <= lane.held || !leg.steps.some(({ kind }) => kind === 'send')) return;
      Object.assign(lane, { held: leg.rows, hasToken: writer.token !== undefined });
    });
    times.upload += sent - started;
    times.load += clock.now() - sent;
  }

  async #send({ lane, writer, targetTable, lines, leg }: Part): Promise<void> {
    const { outlet, engine } = this.#options;
    for (const step of leg.steps) {
      if (step.kind === 'send') {
        for await (const chunk of lines.chunks(step.segment, step.after, lane.held, outlet.chunkBytes))
          await writer.send(chunk);
        continue;
      }
      await writer.settle();
      await this.#session.run(statementOf(engine.dialect, targetTable, step));
      await this.#session.run('COMMIT');
    }
  }
}
