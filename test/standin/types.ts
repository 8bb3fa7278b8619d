export type TimestampKind = 'TIMESTAMP_NTZ' | 'TIMESTAMP_LTZ' | 'TIMESTAMP_TZ';

export type SqlType =
  | { name: 'NUMBER'; precision: number; scale: number }
  | { name: 'VARCHAR' | 'BINARY'; length: number }
  | { name: 'TIME' | TimestampKind; scale: number }
  | { name: 'FLOAT' | 'BOOLEAN' | 'DATE' | 'VARIANT' | 'ARRAY' | 'OBJECT' };

export interface Column {
  name: string;
  type: SqlType;
  nullable: boolean;
  /** The default's expression, in Snowflake's SQL. */
  default: string | null;
  primaryKey: boolean;
  unique: boolean;
  comment: string | null;
  policy?: string;
  tags?: Readonly<Record<string, string>>;
}

export const TEXT: SqlType = { name: 'VARCHAR', length: 16_777_216 };
export const INTEGER: SqlType = { name: 'NUMBER', precision: 38, scale: 0 };

export function plainColumn(name: string, type: SqlType): Column {
  return { name, type, nullable: true, default: null, primaryKey: false, unique: false, comment: null };
}

/** A type as DESCRIBE TABLE spells it. */
export function spell(type: SqlType): string {
  if (type.name === 'NUMBER') return `NUMBER(${type.precision},${type.scale})`;
  if ('length' in type) return `${type.name}(${type.length})`;
  return 'scale' in type ? `${type.name}(${type.scale})` : type.name;
}
