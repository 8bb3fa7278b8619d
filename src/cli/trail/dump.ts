import { pipeline } from 'node:stream/promises';
import type { FirnError } from '../../core/error.ts';
import { type Change, type SourceEvent, timestampOf } from '../../core/event.ts';
import { cellsOf, type Image } from '../../core/image.ts';
import { qualifiedName, type Table, type ValueType } from '../../core/table.ts';
import { visible } from '../../core/visible.ts';
import type { Break, Inspection } from '../../sources/goldengate/trail/inspection.ts';
import { describeTrailPosition, parseTrailPosition } from '../../sources/goldengate/trail/position.ts';

/** What `--json` prints for an event, and its line of text. */
type Entry = readonly [fields: object, text: () => string];

/** Prints all that can be read, and then throws the first fault, if there was one. */
export async function dump(inspection: Inspection, json: boolean): Promise<void> {
  let fault: FirnError | undefined;
  const shown = new WeakSet<Table>();
  let open = false;

  function* entriesOf(event: SourceEvent | Break): Generator<Entry> {
    if (event.kind === 'commit') {
      const position = event.position && describeTrailPosition(parseTrailPosition(event.position));
      if (open) yield [{ kind: 'commit', position }, () => `commit   ${position}`];
    } else if (event.kind === 'abort') {
      yield [{ kind: 'abort' }, () => 'abort    Extract restarted, and writes any open transaction again'];
    } else if (event.kind === 'ddl') {
      const { statement, place } = event;
      yield [{ kind: 'ddl', statement, place }, () => `ddl      ${JSON.stringify(statement)}`];
    } else if (event.kind === 'badRecord' || event.kind === 'break') {
      const { code, message, place } = event.error;
      fault ??= event.error;
      yield [{ kind: 'error', code, message, place }, () => `error    ${place}: ${message}`];
    } else if ('after' in event) {
      if (!shown.has(event.table)) yield tableEntry(event.table);
      shown.add(event.table);
      yield changeEntry(event);
    }
    open = event.kind !== 'commit' && event.kind !== 'abort';
  }

  async function* chunks(): AsyncGenerator<string> {
    const line = ([fields, text]: Entry) => `${json ? JSON.stringify(fields) : visible(text())}\n`;
    for await (const events of inspection.events()) {
      yield events.flatMap((event) => Array.from(entriesOf(event), line)).join('');
    }
    for (const message of inspection.warnings) yield line([{ kind: 'warning', message }, () => `warning  ${message}`]);
    const what = inspection.unfinished;
    if (what) yield line([{ kind: 'unfinished', what }, () => `The trail ends in the middle of a ${what}.`]);
  }

  // A reader such as `head` may leave early.
  await pipeline(chunks, process.stdout, { end: false }).catch((error) => {
    if (error.code !== 'EPIPE') throw error;
  });
  if (fault) throw fault;
}

function tableEntry(table: Table): Entry {
  const name = qualifiedName(table);
  const columns = table.columns.map((column) => ({ name: column.name, type: typeText(column.type) }));
  const key = table.key?.map((index) => columns[index]?.name) ?? null;
  const list = columns.map((column) => `${column.name} ${column.type}`).join(', ');
  const keyText = key === null ? 'key not stated' : key.length === 0 ? 'no key' : `key (${key.join(', ')})`;
  return [{ kind: 'table', table: name, columns, key }, () => `table    ${name} (${list}), ${keyText}`];
}

function changeEntry({ kind, table, transaction, file, offset, tokens, invalidValues, ...images }: Change): Entry {
  const [before, after] = [rowOf(table, images.before), rowOf(table, images.after)];
  const { id: xid, csn } = transaction;
  const time = transaction.time === null ? null : timestampOf(transaction.time);
  const badValues = invalidValues?.map(({ column, reason }) => ({ column: table.columns[column]?.name, reason }));
  const name = qualifiedName(table);
  const extras = { tokens: tokens && Object.fromEntries(tokens), badValues };
  const text = () => {
    const rows = [before, after].flatMap((row) => (row ? [JSON.stringify(row)] : [])).join(' -> ');
    const about = [`offset ${offset}`, time, csn && `CSN ${csn}`, badValues && JSON.stringify(badValues)];
    return `${kind.padEnd(8)} ${name} ${rows}  (${about.filter(Boolean).join(', ')})`;
  };
  return [{ kind, table: name, before, after, time, xid, csn, file, offset, ...extras }, text];
}

/** A missing cell is undefined, so JSON leaves it out. */
function rowOf(table: Table, image: Image | null): object | null {
  if (!image) return null;
  const cells = cellsOf(image);
  return Object.fromEntries(table.columns.map(({ name }, index) => [name, cells[index]]));
}

function typeText(type: ValueType): string {
  return type.kind === 'decimal' ? `decimal(${type.precision},${type.scale})` : type.kind;
}
