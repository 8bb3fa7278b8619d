import { placeOf, type SourceEvent, type Transaction } from '../../../../core/event.ts';
import type { Image } from '../../../../core/image.ts';
import type { Selection } from '../../../../core/source.ts';
import type { Table } from '../../../../core/table.ts';
import { parseDdl } from './ddl.ts';
import type { TableDefinition, TableDefinitions } from './definitions.ts';
import { ImageReader } from './images.ts';
import type { TrailRecord } from './record.ts';
import { unsupported } from './tokens.ts';
import { decodeText } from './values.ts';

export interface Origin {
  readonly transaction: Transaction;
  readonly file: string;
  readonly offset: number;
}

/** Turns change and DDL records into events. */
export class ChangeDecoder {
  readonly images = new ImageReader();
  readonly #definitions: TableDefinitions;
  readonly #selection: Selection;
  /** With GETUPDATEBEFORES an update's before image is a record of its own, just ahead of the update. */
  #heldBefore: { readonly table: Table; readonly transaction: Transaction; readonly image: Image | null } | undefined;

  constructor(definitions: TableDefinitions, selection: Selection) {
    this.#definitions = definitions;
    this.#selection = selection;
  }

  change(record: TrailRecord, definition: TableDefinition, { transaction, file, offset }: Origin): SourceEvent[] {
    const held = this.#heldBefore;
    this.#heldBefore = undefined;
    if (!definition.wanted) return [];
    if (record.unsupportedFeature) throw unsupported(record.unsupportedFeature);
    const { table } = definition;
    const { kind, before: own, after } = this.images.read(record, definition);
    if (kind === 'update' && !after) {
      this.#heldBefore = { table, transaction, image: own };
      return [];
    }
    const pairs = kind === 'update' && held?.table === table && held.transaction === transaction;
    const before = own ?? (pairs ? held.image : null);
    const tokens = record.user && this.#userTokens(record.user);
    return [{ kind, table, before, after, transaction, file, offset, invalidValues: undefined, tokens }];
  }

  /** Where DDL is captured, a TRUNCATE TABLE arrives as DDL and as nothing else. */
  ddl(record: TrailRecord, origin: Origin): SourceEvent[] {
    if (record.unsupportedFeature) throw unsupported(record.unsupportedFeature);
    const { statement, object, effect } = parseDdl(this.#text(record.data));
    const ddl = { kind: 'ddl', statement, object, place: placeOf(origin) } as const;
    if (!effect) return [ddl];
    if (!object) throw unsupported('DDL that removes rows and does not name its table');
    const known = this.#definitions.named(object);
    const table: Table = known[0] ?? { ...object, columns: [], key: undefined, keyEnforced: false, shape: 'fragment' };
    if (![table, ...known].some((candidate) => this.#selection.table(candidate))) return [ddl];
    if (effect === 'partition') throw unsupported(`which rows this removes: ${statement.slice(0, 200)}`);
    if (known.length > 1) throw unsupported(`which catalog's table this empties: ${statement.slice(0, 200)}`);
    return [ddl, { kind: 'truncate', table, before: null, after: null, ...origin }];
  }

  #userTokens(bytes: Buffer): Map<string, string> {
    const parts = bytes.toString('latin1').split('\0');
    const text = (index: number) => this.#text(Buffer.from(parts[index] ?? '', 'latin1'));
    const tokens = new Map<string, string>();
    for (let index = 0; index + 1 < parts.length; index += 2) tokens.set(text(index), text(index + 1));
    return tokens;
  }

  #text(bytes: Buffer): string {
    const end = bytes.indexOf(0);
    return decodeText(bytes.subarray(0, end < 0 ? undefined : end), this.#definitions.encoding, 'A statement or token');
  }
}
