import { createRequire } from 'node:module';
import { type DestinationStream, destination, pino, stdTimeFunctions } from 'pino';
import { FirnError } from '../core/error.ts';
import type { Log } from '../core/log.ts';
import { scrub } from '../core/secrets.ts';
import { visibleLines } from '../core/visible.ts';

export type LogLevel = keyof Log;

export interface ProcessLog extends Log {
  setLevel(level: LogLevel): void;
}

const MAX_DEPTH = 8;

/** JSON lines on standard error, or readable text when that is a terminal. No known secret gets through. */
export function createLog(level: LogLevel = 'info', output: DestinationStream = standardError()): ProcessLog {
  const logger = pino(
    { level, base: null, timestamp: stdTimeFunctions.isoTime, formatters: { level: (label) => ({ level: label }) } },
    output,
  );
  const writer = (name: LogLevel) => (fields: Record<string, unknown>, message: string) => {
    if (logger.isLevelEnabled(name)) logger[name](scrubbed(fields), scrub(message));
  };
  return {
    debug: writer('debug'),
    info: writer('info'),
    warn: writer('warn'),
    error: writer('error'),
    setLevel(next) {
      logger.level = next;
    },
  };
}

/** A copy with every string scrubbed. Scrubbing the finished line instead could break its JSON. */
function scrubbed(value: unknown, depth = 0): unknown {
  if (typeof value === 'string') return scrub(value);
  if (typeof value !== 'object' || value === null || value instanceof Date) return value;
  if (depth > MAX_DEPTH) return '...';
  if (ArrayBuffer.isView(value)) return `${value.byteLength} bytes`;
  if (Array.isArray(value)) return value.map((item) => scrubbed(item, depth + 1));
  const entries = value instanceof Map ? [...value] : Object.entries(value instanceof Error ? fieldsOf(value) : value);
  return Object.fromEntries(entries.map(([name, item]) => [name, scrubbed(item, depth + 1)]));
}

/** A driver's error can carry its whole request, credentials included, so only these fields are kept. */
function fieldsOf(error: Error): Record<string, unknown> {
  if (error instanceof FirnError)
    return { code: error.code, message: error.message, place: error.place, fix: error.fix };
  return { message: error.message, stack: error.stack };
}

/** Synchronous, so that the last line is out before the process ends. */
function standardError(): DestinationStream {
  if (!process.stderr.isTTY) return destination({ dest: 2, sync: true });
  const { prettyFactory }: typeof import('pino-pretty') = createRequire(import.meta.url)('pino-pretty');
  const render = prettyFactory({
    colorize: process.stderr.hasColors(),
    translateTime: 'SYS:HH:MM:ss',
    singleLine: true,
    ignore: 'code,place,fix',
    messageFormat: ({ code, msg, place, fix }) =>
      visibleLines(
        [code && `${code}: `, msg, place && `\n  at:  ${place}`, fix && `\n  fix: ${fix}`].filter(Boolean).join(''),
      ),
  });
  return { write: (line) => void process.stderr.write(render(line)) };
}
