const SQL_STATES: Record<string, string> = {
  '000002': '0A000',
  '000008': '0A000',
  '000603': 'XX000',
  '000604': '57014',
  '000606': '57P03',
  '000625': '57014',
  '000630': '57014',
  '002002': '42710',
  '002003': '42S02',
  '002043': '02000',
  '100090': '42P18',
};

/** An error with the code that Snowflake gives it. */
export class SnowflakeError extends Error {
  readonly code: string;
  readonly sqlState: string;

  constructor(code: string, message: string) {
    super(/^00(09|[12])/.test(code) ? `SQL compilation error:\n${message}` : message);
    this.code = code;
    this.sqlState = SQL_STATES[code] ?? (code.startsWith('00') ? '42000' : '22000');
  }
}

export function missing(kind: string, name: string): SnowflakeError {
  return new SnowflakeError('002003', `${kind} '${name}' does not exist or not authorized.`);
}

export function alreadyExists(name: string): SnowflakeError {
  return new SnowflakeError('002002', `Object '${name}' already exists.`);
}

export function unsupported(what: string): SnowflakeError {
  return new SnowflakeError('000002', `The stand-in does not support ${what}.`);
}

export function asSnowflakeError(error: unknown): SnowflakeError {
  return error instanceof SnowflakeError ? error : new SnowflakeError('000603', `The stand-in failed: ${error}`);
}

const FROM_DUCKDB: [pattern: RegExp, code: string, message: string][] = [
  [/NOT NULL constraint failed: \w+\.(.*)/, '100072', 'NULL result in a non-nullable column $1'],
  [
    /Could not convert string ["']([-+]?[\d.]+(?:e[-+]?\d+)?)["'] to DECIMAL/i,
    '100046',
    "Numeric value '$1' is out of range",
  ],
  [/Could not convert string ["'](.*)["'] to BOOL/s, '100037', "Boolean value '$1' is not recognized"],
  [/Could not convert string ["'](.*)["'] to/s, '100038', "Numeric value '$1' is not recognized"],
  [/((?:Could not cast|Casting) value.*|Overflow.*)/, '100046', 'Number out of representable range: $1'],
  [/(?:Referenced column|does not have a column named|Referenced table) "(.*?)"/, '000904', "invalid identifier '$1'"],
  [/Function with name "?(\w+)"? does not exist/, '002140', 'Unknown function $1'],
  [/^(?:Parser|Binder) Error: (.*)/, '001003', '$1'],
];

/** Turns a DuckDB error into Snowflake's. The stand-in's own SQL functions put their code in the message. */
export function fromDuckDb(text: string): SnowflakeError {
  const [, ownCode, ownMessage = ''] = /\[(\d{6})\] (.*)/s.exec(text) ?? [];
  if (ownCode) return new SnowflakeError(ownCode, ownMessage);
  for (const [pattern, code, message] of FROM_DUCKDB) {
    const detail = pattern.exec(text)?.[1]?.replace(/\^(.)/g, '$1');
    if (detail !== undefined) return new SnowflakeError(code, message.split('$1').join(detail.slice(0, 200)));
  }
  return new SnowflakeError('000603', text);
}
