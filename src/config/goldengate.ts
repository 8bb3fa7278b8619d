import { pattern, type Section, type ValueType } from './section.ts';
import { flag, integer, text } from './values.ts';

/** GoldenGate's prefix for the handler that applies changes. Some keys under it hold for every target of firn's. */
export const HANDLER = 'gg.eventhandler.snowflake.';

/** A key that is accepted and changes nothing. Its value is checked only if it has a type other than text. */
function notNeeded(reason: string, names: readonly string[], type: ValueType<unknown> = text, aliases?: string[]) {
  return names.map((name) => ({
    reason,
    key: pattern(name, type, { aliases, description: `Not needed: ${reason}.` }),
  }));
}

/** Keys of the File Writer handler, which stages the files, under both of the names that Oracle's guides give it. */
function ofFileWriter(...names: string[]): string[] {
  return ['snowflake', 'filewriter'].flatMap((handler) => names.map((name) => `gg.handler.${handler}.${name}`));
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
  notNeeded('firn always applies whole transactions', ofFileWriter('mode')),
  notNeeded(
    'firn names, writes and removes its own files',
    ofFileWriter(
      ...['pathMappingTemplate', 'fileNameMappingTemplate', 'fileRenameMappingTemplate', 'fileWriteActiveSuffix'],
      ...['finalizeAction', 'stateFileDirectory', 'eventHandler', 'partitionByTable', 'createControlFile'],
      ...['format', 'format.*'],
    ),
  ),
  notNeeded(
    'firn decides by itself when a file ends',
    ofFileWriter('maxFileSize', 'inactivityRollInterval', 'rollOnShutdown'),
  ),
].flat();

/** The GoldenGate keys that are accepted with a notice, and give firn no setting. */
export const goldenGate: Section<undefined> = {
  title: 'GoldenGate keys that firn does not need',
  keys: Object.fromEntries(NOT_NEEDED.map(({ key }) => [key.name, key])),
  read(context) {
    for (const { key, reason } of NOT_NEEDED) {
      if (key.type !== text) context.get(key);
      for (const name of context.keysOf(key)) context.note(name, `is not needed: ${reason}`);
    }
    return undefined;
  },
};
