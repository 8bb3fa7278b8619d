import { type Charsets, canonicalName } from './charsets.ts';
import { typeOf } from './columns.ts';
import type { ColumnDefinition, TableMapColumn } from './events.ts';
import { TYPE } from './table-map.ts';

export const TYPE_NAMES: Readonly<Record<number, string>> = {
  [TYPE.tiny]: 'tinyint',
  [TYPE.short]: 'smallint',
  [TYPE.int24]: 'mediumint',
  [TYPE.long]: 'int',
  [TYPE.longlong]: 'bigint',
  [TYPE.float]: 'float',
  [TYPE.double]: 'double',
  [TYPE.year]: 'year',
  [TYPE.date]: 'date',
  [TYPE.time]: 'time',
  [TYPE.oldTime]: 'time',
  [TYPE.datetime]: 'datetime',
  [TYPE.oldDatetime]: 'datetime',
  [TYPE.timestamp]: 'timestamp',
  [TYPE.oldTimestamp]: 'timestamp',
  [TYPE.bit]: 'bit',
  [TYPE.json]: 'json',
  [TYPE.decimal]: 'decimal',
  [TYPE.enum]: 'enum',
  [TYPE.set]: 'set',
  [TYPE.vector]: 'vector',
};
const FIXED_BYTES: Readonly<Record<string, number>> = { uuid: 16, inet6: 16, inet4: 4 };

/** The most bytes in a character. */
export function maxBytesPerCharacter(charset: string | null): number {
  if (/^(utf8mb4|utf16(le)?|utf32|gb18030)$/.test(charset ?? '')) return 4;
  if (/^(utf8(mb3)?|ujis|eucjpms)$/.test(charset ?? '')) return 3;
  return /^(ucs2|big5|cp932|euckr|gb2312|gbk|sjis)$/.test(charset ?? '') ? 2 : 1;
}

/** A compressed VARCHAR counts the byte that says how it is compressed. */
export const capacityOf = ({ type, size }: TableMapColumn) => (type === TYPE.compressedVarchar ? size - 1 : size);
export const isBlob = ({ type }: TableMapColumn) => type === TYPE.blob || type === TYPE.compressedBlob;
export const isVarying = ({ type }: TableMapColumn) => type === TYPE.varchar || type === TYPE.compressedVarchar;

/** Whether a table map's column agrees with a definition, in type, size and sign. */
function matches(column: ColumnDefinition, mapped: TableMapColumn): boolean {
  const { family, name, size, scale, unsigned, labels } = typeOf(column);
  const sameName = TYPE_NAMES[mapped.type] === name;
  switch (family) {
    case 'integer':
      return sameName && unsigned === (mapped.unsigned ?? unsigned);
    case 'decimal':
    case 'bit':
    case 'time':
    case 'datetime':
    case 'timestamp':
      return sameName && size === mapped.size && scale === mapped.scale;
    case 'text':
    case 'binary':
      if (/(text|blob)$/.test(name)) return isBlob(mapped) && mapped.size === size;
      if (name.startsWith('var') ? !isVarying(mapped) : mapped.type !== TYPE.char) return false;
      return capacityOf(mapped) === size * maxBytesPerCharacter(column.charset);
    case 'enum':
      return sameName && mapped.size === (labels.length < 256 ? 1 : 2);
    case 'set':
      return sameName && mapped.size === (labels.length > 32 ? 8 : Math.ceil(labels.length / 8));
    case 'json':
      return sameName || (isBlob(mapped) && mapped.size === 4);
    case 'geometry':
      return mapped.type === TYPE.geometry;
    case 'vector':
      return sameName || (mapped.type === TYPE.varchar && mapped.size === 4 * size);
    case 'uuid':
    case 'inet4':
    case 'inet6':
      return mapped.type === TYPE.char && mapped.size === FIXED_BYTES[family];
    default:
      return sameName;
  }
}

/** Says how the log contradicts a definition, if it does. It compares all of the log's metadata except the labels. */
export async function describeMismatch(column: ColumnDefinition, mapped: TableMapColumn, charsets: Charsets) {
  if (mapped.name !== undefined && mapped.name.toLowerCase() !== column.name.toLowerCase()) {
    return `has ${mapped.name} in the place of ${column.name}`;
  }
  if (!matches(column, mapped)) return `has another type than ${column.type} for ${column.name}`;
  const { family } = typeOf(column);
  if (mapped.collation === undefined || (family !== 'text' && family !== 'binary')) return undefined;
  const logged = await charsets.nameOf(mapped.collation);
  const defined = canonicalName(column.charset ?? 'binary');
  return logged === defined ? undefined : `has ${column.name} in the character set ${logged}, not ${defined}`;
}

/** The labels of an ENUM or SET, where the log has them. One that is not valid text is undefined. */
export async function loggedLabels({ labels, collation }: TableMapColumn, charsets: Charsets) {
  if (!labels || collation === undefined) return undefined;
  const charset = await charsets.named(await charsets.nameOf(collation));
  return labels.map((label) => charset.decode(label));
}
