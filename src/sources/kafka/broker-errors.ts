import { protocolErrors, protocolErrorsCodesById } from '@platformatic/kafka';
import { FirnError } from '../../core/error.ts';
import { kafkaError } from './errors.ts';

/** Kafka's name for an error code, such as `NOT_LEADER_OR_FOLLOWER`. */
export function errorNameOf(code: number): string {
  return code === 0 ? 'NONE' : (protocolErrorsCodesById[code] ?? `error ${code}`);
}

/** The error for a broker's error code. Any code that is not known to be permanent is treated as an outage. */
export function brokerError(code: number, place: string): FirnError {
  const name = errorNameOf(code);
  const message = `Kafka answered ${name}${protocolErrors[name] ? `: ${protocolErrors[name].message}` : ''}`.replace(
    /\.$/,
    '',
  );
  if (name === 'INVALID_SESSION_TIMEOUT') {
    const fix = "Set firn.kafka.sessionTimeout between the brokers' group.min.session.timeout.ms and its maximum.";
    return kafkaError('KAFKA_REFUSED', message, { place, fix });
  }
  const isPermanent = /AUTHORIZATION_FAILED|^UNSUPPORTED_|^INVALID_(TOPIC|GROUP_ID)|GROUP_MAX_SIZE/.test(name);
  return kafkaError(isPermanent ? 'KAFKA_REFUSED' : 'KAFKA_UNAVAILABLE', message, { place });
}

export const isRetriable = (error: unknown): error is FirnError => error instanceof FirnError && error.retry;
