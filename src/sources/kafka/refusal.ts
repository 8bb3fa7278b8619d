import { protocolErrors, protocolErrorsCodesById } from '@platformatic/kafka';
import { FirnError } from '../../core/error.ts';
import { kafkaError } from './errors.ts';

/** Kafka's name for an error code, such as `NOT_LEADER_OR_FOLLOWER`. */
export function nameOfCode(code: number): string {
  return code === 0 ? 'NONE' : (protocolErrorsCodesById[code] ?? `error ${code}`);
}

/** What a broker's error code comes to. One that is not known to last is taken for an outage. */
export function refusalOf(code: number, place: string): FirnError {
  const name = nameOfCode(code);
  const message = `Kafka answered ${name}${protocolErrors[name] ? `: ${protocolErrors[name].message}` : ''}`.replace(
    /\.$/,
    '',
  );
  if (name === 'INVALID_SESSION_TIMEOUT') {
    const fix = "Set firn.kafka.sessionTimeout between the brokers' group.min.session.timeout.ms and its maximum.";
    return kafkaError('KAFKA_REFUSED', message, { place, fix });
  }
  const lasts = /AUTHORIZATION_FAILED|^UNSUPPORTED_|^INVALID_(TOPIC|GROUP_ID)|GROUP_MAX_SIZE/.test(name);
  return kafkaError(lasts ? 'KAFKA_REFUSED' : 'KAFKA_UNAVAILABLE', message, { place });
}

export const isOutage = (error: unknown): error is FirnError => error instanceof FirnError && error.retry;
