import { appendFileSync } from 'node:fs';
import type { ShopChange } from './shop.ts';

/** Writes changes as GoldenGate's JSON formatter does. */
export class TrailWriter {
  changes = 0;
  readonly #file: string;
  #offset = 0;
  #transactions = 0;

  constructor(file: string) {
    this.#file = file;
  }

  append(transactions: readonly (readonly ShopChange[])[]): void {
    appendFileSync(this.#file, transactions.map((changes) => this.#lines(changes)).join(''));
  }

  #lines(changes: readonly ShopChange[]): string {
    const now = `${new Date().toISOString().slice(0, -1)}000`;
    const xid = String(++this.#transactions);
    const lines = changes.map(({ table, before, after }, i) => {
      const record = {
        table: `shop.${table}`,
        op_type: before ? (after ? 'U' : 'D') : 'I',
        op_ts: now.replace('T', ' '),
        current_ts: now,
        pos: String(this.#offset).padStart(20, '0'),
        xid,
        txind: changes.length === 1 ? 'WHOLE' : i === 0 ? 'BEGIN' : i === changes.length - 1 ? 'END' : 'MIDDLE',
        primary_keys: ['id'],
        before,
        after,
      };
      const line = `${JSON.stringify(record)}\n`;
      this.#offset += Buffer.byteLength(line);
      return line;
    });
    this.changes += changes.length;
    return lines.join('');
  }
}
