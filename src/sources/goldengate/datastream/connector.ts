import type { SourceConnector } from '../../../config/connector.ts';
import { replaceLogin } from '../../../config/login.ts';
import { systemClock as clock } from '../../../core/clock.ts';
import { datastream } from './config.ts';
import { DATASTREAM_ERRORS } from './errors.ts';

const sections = { datastream };

const starter = `\
# A GoldenGate Data Stream, by its whole URL. docs/sources/datastream.md has the other ways to log in.
firn.source=datastream
firn.source.url=wss://<user>:\${env:OGG_PASSWORD}@<host>:443/services/v2/stream/<name>
`;

export const datastreamConnector: SourceConnector<typeof sections> = {
  name: 'datastream',
  sections,
  errors: DATASTREAM_ERRORS,
  starter,
  capabilities: () => ({ afterLoad: true, shards: true, tableOrder: true }),
  reloadLogin: (running, fresh) => replaceLogin(running.datastream, fresh.datastream, ['login'], ({ url }) => url),
  async open({ datastream }, { selection, log }) {
    const { DataStreamSource } = await import('./source.ts');
    return new DataStreamSource({ stream: datastream, selection, log, clock });
  },
};
