import { FirnError, messageOf } from '../../../core/error.ts';
import type { MysqlErrorCode } from '../errors.ts';
import { mysqlError } from '../errors.ts';

const BY_ERRNO: readonly (readonly [MysqlErrorCode, readonly number[]])[] = [
  ['MYSQL_LOGIN', [1045, 1049, 1130, 1251, 1524, 1698, 1820, 1862, 3118, 3955, 4151]],
  ['MYSQL_PRIVILEGE', [1044, 1142, 1143, 1227]],
  ['MYSQL_TLS', [3159]],
  ['BINLOG_SERVER_ID', [4052]],
  // Shortages and limits on connections.
  ['MYSQL_UNREACHABLE', [1021, 1037, 1038, 1040, 1041, 1129, 1135, 1203, 1226]],
  // Shutdowns, kills and lost connections.
  ['MYSQL_UNREACHABLE', [1043, 1047, 1053, 1152, 1158, 1159, 1160, 1161, 1184, 1317, 1927, 3032, 3169, 4031]],
  // Locks and time limits; and objects dropped or altered while firn was reading them.
  ['MYSQL_UNREACHABLE', [1205, 1213, 1969, 3024, 1054, 1146, 1412]],
];

/** The server has one number for every failure of a dump, so only the text tells them apart. */
const DUMP_FAILED = 1236;
const BY_DUMP_MESSAGE: readonly (readonly [RegExp, MysqlErrorCode])[] = [
  [/purged|more GTIDs/i, 'BINLOG_GAP'],
  [/same server_(uu)?id/i, 'BINLOG_SERVER_ID'],
  [/log is not open|GTID_MODE|anonymous transaction|GTID-transaction|Misconfigured/i, 'MYSQL_REFUSED'],
  [/Failed on my_net_write|net_flush|shutdown/i, 'MYSQL_UNREACHABLE'],
  [/checksum|crc|bogus data|truncated in the middle|max_allowed_packet|corrupt/i, 'BINLOG_CORRUPT'],
];
const TLS_FAULT = /CERT|SELF_SIGNED|UNABLE_TO_|ERR_TLS|ERR_SSL|ERR_OSSL|HANDSHAKE_(NO_)?SSL/;
const NO_KEY = 'Use TLS, or add server-public-key-path=<file> or get-server-public-key=true to firn.source.url.';

/** The server's error number behind an error, if it sent one. */
export function errnoOf(error: unknown): number | undefined {
  const cause = error instanceof FirnError ? error.cause : error;
  return cause instanceof Error && 'sqlMessage' in cause && 'errno' in cause ? Number(cause.errno) : undefined;
}

/** Whether the server has ended a dump at a transaction with no GTID. */
export function isAnonymousRefusal(error: unknown): boolean {
  const cause = error instanceof FirnError ? error.cause : error;
  return errnoOf(error) === DUMP_FAILED && /anonymous transaction/i.test(messageOf(cause));
}

/** The `FirnError` for an error of the driver, the socket or the server. */
export function failureOf(error: unknown): FirnError {
  if (error instanceof FirnError) return error;
  const errno = errnoOf(error);
  const system = error instanceof Error && 'code' in error ? String(error.code) : '';
  const message = messageOf(error) || system;
  if (system === 'PUBLIC_KEY_RETRIEVAL_NOT_ALLOWED') {
    const reason = "without TLS, the password must be encrypted with the server's public key";
    return mysqlError('MYSQL_LOGIN', `MySQL: ${reason}`, { cause: error, fix: NO_KEY });
  }
  let code: MysqlErrorCode = 'MYSQL_UNREACHABLE';
  if (errno === DUMP_FAILED) code = BY_DUMP_MESSAGE.find(([pattern]) => pattern.test(message))?.[1] ?? 'BINLOG_GAP';
  else if (errno) code = BY_ERRNO.find(([, numbers]) => numbers.includes(errno))?.[0] ?? 'MYSQL_REFUSED';
  // The driver gives a connection that drops during the TLS handshake the same code as a bad certificate.
  else if (TLS_FAULT.test(system) && !/ECONNRESET|EPIPE|socket disconnected/.test(message)) code = 'MYSQL_TLS';
  else if (/AUTH_SWITCH|CLEAR_PASSWORD/.test(system) || /unknown plugin/.test(message)) code = 'MYSQL_LOGIN';
  return mysqlError(code, `MySQL: ${message}`, { cause: error });
}

/** Reads an error packet. */
export function serverError(packet: Buffer): FirnError {
  const sqlMessage = packet.toString('utf8', packet[3] === 0x23 ? 9 : 3);
  const errno = packet.length >= 3 ? packet.readUInt16LE(1) : 0;
  return failureOf(Object.assign(new Error(sqlMessage), { errno, sqlMessage }));
}

/** Gives a failure to decode its code and place. Readers throw a `RangeError` for invalid bytes, as `Buffer` does. */
export function decodingError(error: unknown, file: string, offset: number): FirnError {
  const place = `${file}, offset ${offset}`;
  if (error instanceof FirnError) return new FirnError(error.kind, error.message, { place, fix: error.fix });
  return mysqlError('BINLOG_CORRUPT', `an event cannot be decoded: ${messageOf(error)}`, { place, cause: error });
}

export function unknownInput(what: string): FirnError {
  return mysqlError('BINLOG_UNKNOWN', `the binary log holds ${what}`);
}
