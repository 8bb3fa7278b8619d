import { STREAMING_TYPE } from '../targets/snowflake/streaming/config.ts';
import { type Key, key, pattern, type Section } from './section.ts';
import { HANDLER } from './target.ts';
import { flag, integer, text } from './values.ts';

const JVM_ONLY = 'it configures the Java process that firn replaces';

/** Keys that are accepted and change nothing, each with the reason. Their values are checked only where typed. */
const NOT_NEEDED: readonly (readonly [Key<unknown>, string])[] = [
  [
    key('gg.validate.keyupdate', flag, { aliases: ['gg.operation.aggregator.validate.keyupdate'] }),
    'firn always compares the old and the new key',
  ],
  [key('gg.maxInlineLobSize', integer(0, Number.MAX_SAFE_INTEGER)), 'LOBs of any size stay in the batch'],
  [key('gg.aggregate.operations', flag), 'firn always folds changes'],
  [key('gg.snowflake.mergeMode', flag), 'the checkpoint commits with the data, so no batch is applied twice'],
  [key(`${HANDLER}useCopyForInitialLoad`, flag), 'every batch is loaded by COPY'],
  [key(`${HANDLER}putSQLAutoCompress`, flag), 'firn.avro.codec compresses the files'],
  [key(`${HANDLER}dropStagingTablesOnShutdown`, flag), 'staging tables are temporary'],
  ...unread('gg.target selects the whole chain of handlers', 'gg.handlerlist', `${HANDLER}type`),
  ...unread('firn logs every batch', 'gg.report.time'),
  ...unread('firn always reads tokens', 'gg.includeggtokens'),
  ...unread(JVM_ONLY, 'gg.classpath', 'gg.log', 'jvm.*', 'javawriter.*', 'goldengate.userexit.*', 'goldengate.log.*'),
  ...['s3', 'abs', 'gcs'].flatMap((cloud) =>
    unread(
      'firn names, loads and removes its own files',
      `gg.eventhandler.${cloud}.fileNameMappingTemplate`,
      `gg.eventhandler.${cloud}.finalizeAction`,
      `gg.eventhandler.${cloud}.eventHandler`,
    ),
  ),
];

const HANDLER_TYPE = pattern('gg.handler.<name>.type', text);

function unread(reason: string, ...names: string[]): [Key<unknown>, string][] {
  return names.map((name) => [pattern(name, text), reason]);
}

const ALL = [...NOT_NEEDED.map(([each]) => each), HANDLER_TYPE];

/** The GoldenGate keys that give firn no setting: those it does not need, and those it must refuse. */
export const goldenGate: Section<undefined> = {
  keys: Object.fromEntries(ALL.map((each) => [each.name, each])),
  read(get, context) {
    for (const [each, reason] of NOT_NEEDED) {
      if (each.type !== text) get(each);
      for (const name of context.keysOf(each)) context.note(name, `is not needed: ${reason}`);
    }
    for (const { key: name, value } of get(HANDLER_TYPE)) {
      if (value.toLowerCase() === 'filewriter') context.note(name, 'is not needed: firn writes its own staged files');
      else if (value.toLowerCase() !== STREAMING_TYPE)
        context.problem(
          name,
          `is ${value}, which is not supported by this version`,
          'Remove the handler, and set gg.target=snowflake.',
        );
    }
    return undefined;
  },
};
