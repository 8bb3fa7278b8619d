import { STREAMING_TYPE } from '../targets/snowflake/streaming/config.ts';
import { pattern, type Section, type ValueType } from './section.ts';
import { HANDLER } from './target.ts';
import { flag, integer, text } from './values.ts';

/** A key that is accepted and changes nothing. Its value is checked only if it has a type other than text. */
function notNeeded(reason: string, names: readonly string[], type: ValueType<unknown> = text, aliases?: string[]) {
  return names.map((name) => ({
    reason,
    key: pattern(name, type, { aliases, description: `Not needed: ${reason}.` }),
  }));
}

const NOT_NEEDED = [
  notNeeded('firn always compares the old and the new key', ['gg.validate.keyupdate'], flag, [
    'gg.operation.aggregator.validate.keyupdate',
  ]),
  notNeeded('LOBs of any size stay in the batch', ['gg.maxInlineLobSize'], integer(0, Number.MAX_SAFE_INTEGER)),
  notNeeded('firn always folds changes', ['gg.aggregate.operations'], flag),
  notNeeded('the checkpoint commits with the data, so no batch is applied twice', ['gg.snowflake.mergeMode'], flag),
  notNeeded('every batch is loaded by COPY', [`${HANDLER}useCopyForInitialLoad`], flag),
  notNeeded('firn.avro.codec compresses the files', [`${HANDLER}putSQLAutoCompress`], flag),
  notNeeded('staging tables are temporary', [`${HANDLER}dropStagingTablesOnShutdown`], flag),
  notNeeded('gg.target selects the whole chain of handlers', ['gg.handlerlist', `${HANDLER}type`]),
  notNeeded('firn logs every batch', ['gg.report.time']),
  notNeeded('firn always reads tokens', ['gg.includeggtokens']),
  notNeeded('it configures the Java process that firn replaces', [
    'gg.classpath',
    'gg.log',
    'jvm.*',
    'javawriter.*',
    'goldengate.userexit.*',
    'goldengate.log.*',
  ]),
  notNeeded(
    'firn names, loads and removes its own files',
    ['s3', 'abs', 'gcs'].flatMap((cloud) =>
      ['fileNameMappingTemplate', 'finalizeAction', 'eventHandler'].map((name) => `gg.eventhandler.${cloud}.${name}`),
    ),
  ),
].flat();

const HANDLER_TYPE = pattern('gg.handler.<name>.type', text, {
  description: 'Not needed as `filewriter`: firn writes its own staged files. A type that no target has is refused.',
});

const ALL = [...NOT_NEEDED.map(({ key }) => key), HANDLER_TYPE];

/** The GoldenGate keys that give firn no setting: those it does not need, and those it must refuse. */
export const goldenGate: Section<undefined> = {
  title: 'GoldenGate keys that firn does not need',
  keys: Object.fromEntries(ALL.map((each) => [each.name, each])),
  read(get, context) {
    for (const { key: each, reason } of NOT_NEEDED) {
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
