import { isAscii } from 'node:buffer';
import { placeOf, type SourceEvent, type Transaction } from '../../../../core/event.ts';
import type { Image } from '../../../../core/image.ts';
import type { Selection } from '../../../../core/source.ts';
import { qualifiedName, type Table } from '../../../../core/table.ts';
import { ddlEvent } from '../../../formats/ddl/statement.ts';
import type { Images } from '../packed-images.ts';
import { type DdlRecord, parseDdl } from './ddl.ts';
import type { TableDefinition, TableDefinitions } from './definitions.ts';
import { ImageReader } from './images.ts';
import { requireUnusedLob } from './lob-pieces.ts';
import { OPERATION, type TrailRecord } from './record.ts';
import { decodeText, validText } from './text.ts';
import { unsupported } from './tokens.ts';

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

  /** `predecoded` are the record's images, if a worker has read them. */
  change(record: TrailRecord, definition: TableDefinition, origin: Origin, predecoded?: Images): SourceEvent[] {
    const { transaction, file, offset } = origin;
    const held = this.#heldBefore;
    this.#heldBefore = undefined;
    if (!definition.wanted) return [];
    if (record.operation === OPERATION.lobPiece) {
      requireUnusedLob(record.data, definition);
      return [];
    }
    if (record.unsupportedFeature) throw unsupported(record.unsupportedFeature);
    const { table } = definition;
    const { kind, before: own, after } = predecoded ?? this.images.read(record, definition.readers);
    if (kind === 'update' && !after) {
      this.#heldBefore = { table, transaction, image: own };
      return [];
    }
    const pairs = kind === 'update' && held?.table === table && held.transaction === transaction;
    const before = own ?? (pairs ? held.image : null);
    const tokens = record.user && this.#userTokens(record.user);
    return [
      {
        kind,
        table,
        before,
        after,
        transaction,
        file,
        offset,
        invalidValues: undefined,
        invalidBefore: undefined,
        tokens,
      },
    ];
  }

  /** Where DDL is captured, a TRUNCATE TABLE arrives as DDL and as nothing else. */
  ddl(record: TrailRecord, origin: Origin): SourceEvent[] {
    if (record.unsupportedFeature) throw unsupported(record.unsupportedFeature);
    const { statement, object } = this.#parseDdl(record.data);
    // The record names no catalog, so that is taken from the table's definition.
    const known = object ? this.#definitions.named(object).map(({ catalog }) => ({ catalog, ...object })) : [];
    const { transaction } = origin;
    const ddl = ddlEvent({ statement, object: known[0] ?? object, place: placeOf(origin), transaction });
    if (known.length > 1 && ddl.actions?.length && known.some((table) => this.#selection.table(table)))
      throw unsupported(`which catalog's table this changes: ${statement.slice(0, 200)}`);
    return [ddl];
  }

  /** A statement on a table that is left out need not be valid text. */
  #parseDdl(data: Buffer): DdlRecord {
    const rough = parseDdl(data.toString('latin1'));
    const isLeftOut =
      rough.object && isAscii(Buffer.from(qualifiedName(rough.object))) && !this.#selection.table(rough.object);
    return isLeftOut && validText(data, this.#definitions.encoding) === undefined ? rough : parseDdl(this.#text(data));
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
