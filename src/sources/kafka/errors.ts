import { errorFactory } from '../../core/error.ts';
import type { ErrorEntries } from '../../core/errors/entry.ts';

export const KAFKA_ERRORS = {
  KAFKA_UNAVAILABLE: {
    exit: 1,
    cause: 'A broker could not be reached or stopped answering, or a partition or the group has no leader.',
    fix: 'Check the brokers, the addresses that they advertise, and the network. firn tries again by itself.',
  },
  KAFKA_REBALANCED: {
    exit: 1,
    routine: true,
    cause: 'A process joined or left the group, or a topic or partition was added.',
    fix: 'Nothing: firn commits what it has, and reads on from the checkpoint.',
  },
  KAFKA_LOGIN: {
    exit: 2,
    cause: 'A broker refused the credentials, or a file that holds one could not be used.',
    fix: 'Check firn.kafka.saslMechanism, the user and password, the token, or the client certificate.',
  },
  KAFKA_TLS: {
    exit: 2,
    cause: "A broker's certificate is not trusted, or the broker does not speak TLS.",
    fix: "Set firn.kafka.caFile to the brokers' authority, and use the port of a TLS listener.",
  },
  KAFKA_REFUSED: {
    exit: 2,
    cause: 'The cluster denied access to a topic or to the group, or is older than Kafka 2.8.',
    fix: 'Grant READ on the topics and on the group.',
  },
  KAFKA_GROUP: {
    exit: 2,
    cause: 'The consumer group is in use by another application, or by a pipeline with another name or target.',
    fix: 'Set firn.kafka.group to a name that only this pipeline uses.',
  },
  KAFKA_NO_TOPIC: {
    exit: 2,
    cause: 'No topic is among those that firn.kafka.topics selects.',
    fix: 'Check firn.kafka.topics, and that this user may describe the topics.',
  },
  KAFKA_START: {
    exit: 2,
    cause: 'Kafka cannot begin where the start option says.',
    fix: 'Use --begin with earliest, now, a past time, or a comma list of topic:partition:offset.',
  },
  KAFKA_GAP: {
    exit: 3,
    cause:
      'A partition does not go on from the checkpoint: its records expired, were compacted or were lost, or its topic was deleted or repartitioned.',
    fix: 'Empty the tables, have the connector take a snapshot, and use --begin with --force. firn.kafka.allowGaps=true accepts the loss.',
  },
  KAFKA_UNORDERED: {
    exit: 3,
    cause: 'A change needs an order, or an earlier row, that a topic of several partitions does not keep.',
    fix: 'Keep each table in one partition. firn skip sets the change aside.',
  },
  KAFKA_PROTOCOL: {
    exit: 3,
    cause: 'A batch of records fails its checksum, or is in a format from before Kafka 0.11.',
    fix: "Check the broker's log and disk, and move the partition's leader to a sound replica.",
  },
  KAFKA_CHECKPOINT: {
    exit: 3,
    cause: 'The stored checkpoint was not written by a Kafka source.',
    fix: 'Give this pipeline a firn.name of its own, or start afresh with --begin and --force.',
  },
  KAFKA_REGISTRY_UNAVAILABLE: {
    exit: 1,
    cause: 'The Schema Registry could not be reached, or failed.',
    fix: 'Check the registry and the network. firn tries again by itself.',
  },
  KAFKA_REGISTRY_REFUSED: {
    exit: 2,
    cause: 'The Schema Registry refused the credentials, has an untrusted certificate, or is not at that URL.',
    fix: 'Check firn.kafka.registry.url, the login, and firn.kafka.registry.caFile.',
  },
} as const satisfies ErrorEntries;

export const kafkaError = errorFactory(KAFKA_ERRORS);
