import type { Batch } from '../../core/batch.ts';
import type { Connection, SqlResult } from '../../core/connection.ts';
import type { Finding } from '../../core/finding.ts';
import { quote } from '../../sql/engine.ts';
import { recordsOf } from '../../sql/script.ts';

/** By their exact names. */
export interface Warehouses {
  readonly usual: string;
  readonly bulk: string;
}

/** A class of its own, so that a delivery which needs no warehouse can leave this finding out. */
export class MissingWarehouse implements Finding {
  readonly level = 'error';
  readonly subject = 'target';
  readonly message = 'the session has no warehouse';
  readonly fix: string;

  constructor(role: string | null | undefined) {
    this.fix = `Name one with warehouse= in the connection URL, and GRANT USAGE ON WAREHOUSE <name> TO ROLE ${role};`;
  }
}

/** Snowflake bills this much each time a warehouse resumes. */
export const MINIMUM_SECONDS = 60;
const SHORTEST_ROLL_SECONDS = 30;

/** Applies copies and catch-up on the second warehouse. A failure ends the session, so it needs no switching back. */
export async function onWarehouseFor<T>(
  batch: Batch,
  warehouses: Warehouses | undefined,
  session: Connection,
  apply: () => Promise<T>,
  stays = false,
): Promise<T> {
  if (!warehouses || !isBulk(batch)) return apply();
  await session.run(`USE WAREHOUSE ${quote(warehouses.bulk)}`);
  const result = await apply();
  if (!stays) await session.run(`USE WAREHOUSE ${quote(warehouses.usual)}`);
  return result;
}

function isBulk(batch: Batch): boolean {
  const copies = ({ kind }: { kind: string }) => kind === 'shadow' || kind === 'publish';
  return batch.full === true || batch.tables.some(({ counts, actions }) => counts.copied > 0 || actions.some(copies));
}

export function rollFindings(rollInterval: number): Finding[] {
  if (rollInterval >= SHORTEST_ROLL_SECONDS * 1000) return [];
  const message = `a batch every ${rollInterval / 1000} s keeps the warehouse running, and a merge may take longer than that`;
  return [warning(message, `Raise firn.batch.interval to ${SHORTEST_ROLL_SECONDS}s or more.`)];
}

/** Judges the result of SHOW WAREHOUSES, which needs no running warehouse. */
export function warehouseFindings(shown: SqlResult, rollInterval: number, bulk: string | undefined): Finding[] {
  const all = recordsOf(shown);
  const findings = all.flatMap((warehouse) => {
    if (warehouse.is_current === 'Y') return judge(warehouse, rollInterval / 1000);
    return bulk !== undefined && warehouse.name === bulk ? judge(warehouse, null) : [];
  });
  if (bulk === undefined || all.some(({ name }) => name === bulk)) return findings;
  const message = `warehouse ${bulk} does not exist, or the role cannot use it`;
  const fix = `Correct firn.snowflake.bulkWarehouse, or GRANT USAGE ON WAREHOUSE ${quote(bulk)} TO ROLE <role>;`;
  return [...findings, { level: 'error', subject: 'target', message, fix }];
}

/** `roll` is in seconds, and null for a warehouse that serves no steady flow. */
function judge(warehouse: ReturnType<typeof recordsOf>[number], roll: number | null): Finding[] {
  const name = `warehouse ${warehouse.name}`;
  const alter = (setting: string) => `ALTER WAREHOUSE ${quote(warehouse.name ?? '')} SET ${setting};`;
  const shorten = alter(`AUTO_SUSPEND = ${MINIMUM_SECONDS}`);
  const suspend = Number(warehouse.auto_suspend ?? 0);
  const findings: Finding[] = [];
  if (warehouse.auto_resume?.toLowerCase() === 'false') {
    findings.push(
      warning(`${name} does not resume by itself, so firn stops once it suspends`, alter('AUTO_RESUME = TRUE')),
    );
  }
  if (!(suspend > 0)) findings.push(warning(`${name} never suspends, so it is billed while firn is idle`, shorten));
  else if (roll !== null && suspend < roll && roll < MINIMUM_SECONDS) {
    const message = `${name} can suspend after ${suspend} s and resume every ${roll} s, and each resume is billed as ${MINIMUM_SECONDS} s`;
    findings.push(warning(message, shorten));
  } else if (roll !== null && suspend >= roll) {
    const message = `${name} suspends after ${suspend} s and a batch comes every ${roll} s, so steady changes keep it running`;
    const lengthen = 'Raise firn.batch.interval to 3m or more';
    const fix =
      suspend <= MINIMUM_SECONDS ? `${lengthen}.` : roll > MINIMUM_SECONDS ? shorten : `${lengthen}, and ${shorten}`;
    findings.push(warning(message, fix));
  }
  return findings;
}

function warning(message: string, fix: string): Finding {
  return { level: 'warning', subject: 'target', message, fix };
}
