import { Folder } from '../support/folder.ts';
import { CHANGES, type Measured, measureFirn, printRatio, race, whole } from './measure.ts';
import { Backlog, Site } from './support/backlog.ts';
import { binaryTrail } from './support/binary-trail.ts';
import { firstRelease } from './support/first-release.ts';
import { debezium, discardStream, subscription } from './support/peers.ts';
import { measureStaging } from './support/staging.ts';

/** One backlog in PostgreSQL, read over TCP by firn and by its peers; and the same changes as a binary trail. */
export default async function (): Promise<void> {
  await using site = await Site.open();
  using trail = new Folder();
  const backlog = await Backlog.write(site, CHANGES, firstRelease());
  const checked = (run: () => Promise<Measured>) => async () => {
    await backlog.rewind();
    const measured = await run();
    await backlog.checkTarget();
    return measured;
  };
  console.log(`  ${whole(CHANGES)} changes`);
  const results = await race({
    'firn into DuckDB': checked(() => measureFirn(site.once)),
    'release 0.1.0 into DuckDB': checked(() => measureFirn(site.once, firstRelease())),
    'a binary trail into DuckDB': binaryTrail(trail),
    'a native subscription': () => subscription(backlog),
    'firn to staged files': checked(() => measureStaging(site)),
    'a client that discards': () => discardStream(backlog),
    // The server sends sooner if it need not wake its reader for each message.
    'one that pauses as firn does': () => discardStream(backlog, 4),
  });
  printRatio(results, 'firn into DuckDB', 'a native subscription');
  printRatio(results, 'firn into DuckDB', 'a client that discards');
  printRatio(results, 'firn into DuckDB', 'one that pauses as firn does');
  printRatio(results, 'firn into DuckDB', 'release 0.1.0 into DuckDB', 'cpuSeconds');
  printRatio(results, 'a binary trail into DuckDB', 'firn into DuckDB');
  printRatio(results, 'firn to staged files', 'a client that discards');
  printRatio(results, 'firn to staged files', 'one that pauses as firn does');
  const slow = await race({ 'Debezium to nowhere': () => debezium(backlog) }, 1);
  printRatio({ ...results, ...slow }, 'firn to staged files', 'Debezium to nowhere');
}
