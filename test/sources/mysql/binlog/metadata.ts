import type { Charsets } from '../../../../src/sources/mysql/binlog/charsets.ts';
import {
  capacityOf,
  isBlob,
  isVarying,
  loggedLabels,
  maxBytesPerCharacter,
  TYPE_NAMES,
} from '../../../../src/sources/mysql/binlog/column-match.ts';
import { BLOB_PREFIXES } from '../../../../src/sources/mysql/binlog/columns.ts';
import type { ColumnDefinition, TableMap, TableMapColumn } from '../../../../src/sources/mysql/binlog/events.ts';
import { TYPE } from '../../../../src/sources/mysql/binlog/table-map.ts';

const GEOMETRIES = ['geometry', 'point', 'linestring', 'polygon', 'multipoint', 'multilinestring', 'multipolygon'];

/** Undefined unless the metadata is full. MariaDB logs its UUID, INET and JSON types as the types that store them. */
export async function definitionsOf(map: TableMap, charsets: Charsets): Promise<ColumnDefinition[] | undefined> {
  const definitions: ColumnDefinition[] = [];
  for (const column of map.columns) {
    if (column.name === undefined) return undefined;
    const charset = column.collation === undefined ? 'binary' : await charsets.nameOf(column.collation);
    const type = spell(column, charset, await loggedLabels(column, charsets));
    definitions.push({ name: column.name, type, charset: charset === 'binary' ? null : charset });
  }
  return definitions;
}

function spell(column: TableMapColumn, charset: string, labels: (string | undefined)[] | undefined): string {
  const { type, size, scale, unsigned, geometry = 0 } = column;
  const name = TYPE_NAMES[type];
  const sign = unsigned && type !== TYPE.year ? ' unsigned' : '';
  if (labels) return `${name}(${labels.map((label = '?') => `'${label.replace(/['\\]/g, '$&$&')}'`).join(',')})`;
  if (type === TYPE.decimal) return `${name}(${size},${scale})${sign}`;
  if (name) return /^bit|time/.test(name) && size > 0 ? `${name}(${size})` : name + sign;
  if (type === TYPE.geometry) return GEOMETRIES[geometry] ?? 'geometrycollection';
  if (isBlob(column)) return `${BLOB_PREFIXES[size - 1]}${charset === 'binary' ? 'blob' : 'text'}`;
  const length = capacityOf(column) / maxBytesPerCharacter(charset);
  return `${isVarying(column) ? 'var' : ''}${charset === 'binary' ? 'binary' : 'char'}(${length})`;
}
