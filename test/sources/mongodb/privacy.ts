import { createHmac } from 'node:crypto';
import { expect, test } from 'vitest';
import { startStandin } from '../../standin/index.ts';
import { eventually } from '../../support/firn.ts';
import type { MongoServer } from '../../support/mongodb.ts';
import { login } from '../../targets/snowflake/ingest/rig.ts';
import { Pipeline } from './pipeline.ts';

const KEY = 'a key of sixteen or more';
const hash = (text: string) => createHmac('sha256', KEY).update(text).digest('hex');
const RULES = {
  'firn.source.excludeColumns': 'ssn, @.people.cards.details.number',
  'firn.hash.columns': '@.people.doc.contact.email, people._id.login',
  'firn.hash.key': KEY,
};

const person = (n: number) => ({
  _id: { login: `secret${n}` },
  SSN: 'secret',
  spouse: [[{ ssn: 'secret', n }]],
  cards: [{ details: { number: 'secret', kind: 'visa' } }],
  'cards.details': { number: 'secret' },
  contact: { email: ['secret', null], city: 'Oslo' },
});
const redacted = (n: number) => ({
  [hash(`{"login":"secret${n}"}`)]: {
    _id: { login: hash(`secret${n}`) },
    spouse: [[{ n }]],
    cards: [{ details: { kind: 'visa' } }],
    'cards.details': {},
    contact: { email: [hash('secret'), null], city: 'Oslo' },
  },
});

export function privacyCases(server: () => MongoServer): void {
  test('fields are excluded and hashed in copies, changes, keys and live views, also after a rename', async () => {
    await using standin = await startStandin();
    const live = { 'firn.live': 'true', 'firn.batch.interval': '1h' };
    using pipeline = new Pipeline(server(), { ...login(standin, true), ...live, ...RULES });
    const people = await pipeline.create('people', [person(1), person(2), { ...person(3), contact: 0 }], {});
    await pipeline.once();
    {
      await using run = pipeline.start();
      await people.deleteOne({ _id: person(2)._id });
      await people.updateOne({ _id: person(3)._id }, { $set: { contact: person(3).contact } });
      await people.insertOne(person(4));
      const expected = { ...redacted(1), ...redacted(3), ...redacted(4) };
      await eventually(async () => expect(await pipeline.documents('people_live')).toEqual(expected));
      expect(Object.keys(await pipeline.documents('people'))).not.toEqual(Object.keys(expected));
      const journal = await pipeline.target(`SELECT * FROM _FIRN.${pipeline.database}_replica_JOURNAL`);
      expect(JSON.stringify(journal)).toContain('Oslo');
      expect(JSON.stringify([journal, run.messages])).not.toContain('secret');
    }
    // A resume token spells its document's id in hexadecimal.
    expect((await pipeline.position()).token ?? '').not.toContain(Buffer.from('secret').toString('hex').toUpperCase());

    await pipeline.db.renameCollection('people', 'folk');
    await pipeline.collection('folk').insertOne(person(5));
    expect((await pipeline.once()).recopies).toEqual([]);
    expect(await pipeline.documents('folk')).toEqual({
      ...redacted(1),
      ...redacted(3),
      ...redacted(4),
      ...redacted(5),
    });
    const verified = await pipeline.firn('verify');
    expect(verified.exit, verified.stdout + verified.stderr).toBe(0);
  });

  test('a misspelt path is refused, and a new rule removes the values that the target has', async () => {
    using pipeline = new Pipeline(server(), { 'firn.table.@.log.mode': 'append' });
    for (const name of ['people', 'log']) await pipeline.create(name, [{ _id: 1, home: { phone: 'secret', zip: 1 } }]);
    await pipeline.once();
    pipeline.set({ 'firn.source.excludeColumns': '@.people.home.phome' });
    await expect(pipeline.once()).rejects.toMatchObject({ fix: expect.stringMatching(/mean \w+.people.home.phone/) });

    pipeline.set({ 'firn.source.excludeColumns': '@.people.home.phone' });
    await pipeline.once();
    expect(await pipeline.documents('people')).toEqual({ 1: { _id: 1, home: { zip: 1 } } });

    // A copy does not replace the rows of a change log.
    pipeline.set({ 'firn.source.excludeColumns': '@.people.home.phone, @.log.home.phone' });
    await expect(pipeline.once()).rejects.toMatchObject({ code: 'CLEAR_VALUES_STORED' });
    await pipeline.once({ eraseProtected: true });
    const logged = await pipeline.target('SELECT doc FROM @.log WHERE doc IS NOT NULL');
    expect(logged).toEqual([{ doc: '{"_id":1,"home":{"zip":1}}' }]);
  });

  test('erasing removes the rows whose key spells a newly hashed field, and keeps the others', async () => {
    using pipeline = new Pipeline(server(), { 'firn.mode': 'history' });
    await pipeline.create('people', [{ _id: 1 }, { _id: { login: 'secret' } }]);
    const visits = await pipeline.create('visits', [{ _id: { day: 1 }, login: 'secret' }]);
    await pipeline.once();
    await visits.deleteMany({});
    await pipeline.once();
    pipeline.set({ 'firn.hash.columns': 'login', 'firn.hash.key': KEY });
    const message = expect.stringMatching(/people holds clear values of doc .*, _id \(now hashed\), by which/);
    await expect(pipeline.once()).rejects.toMatchObject({ code: 'CLEAR_VALUES_STORED', message });
    await pipeline.once({ eraseProtected: true });
    expect(await pipeline.documents('people')).toEqual({
      1: { _id: 1 },
      [hash('{"login":"secret"}')]: { _id: { login: hash('secret') } },
    });
    expect(await pipeline.target('SELECT _id, doc FROM @.visits')).toEqual([{ _id: '{"day":1}', doc: null }]);
  });

  test('a rule follows a rename into another database, and through a name that is not selected', async () => {
    using pipeline = new Pipeline(server(), { 'firn.source.excludeColumns': '@.a.x, @.b.y, @.c.z' });
    const other = server().newDatabase();
    pipeline.set({ 'firn.source.tables': `@.a, @.b, ${other}.*` });
    for (const name of ['a', 'b', 'c']) await pipeline.create(name, [{ _id: 1, x: 1, y: 2, z: 3 }]);
    await pipeline.once();
    const move = (from: string, to: string) =>
      server().admin({ renameCollection: `${pipeline.database}.${from}`, to: `${other}.${to}` });
    await move('a', 'd');
    await pipeline.db.renameCollection('b', 'unselected');
    await pipeline.once();
    await move('unselected', 'e');
    await move('c', 'f');
    await pipeline.once();
    const docs = await Promise.all(['d', 'e', 'f'].map((name) => pipeline.target(`SELECT doc FROM ${other}.${name}`)));
    expect(docs.flat().map(({ doc }) => doc)).toEqual([
      '{"_id":1,"y":2,"z":3}',
      '{"_id":1,"x":1,"z":3}',
      '{"_id":1,"x":1,"y":2}',
    ]);
  });

  test('a rule follows a move although another collection is dropped in the middle of it', async () => {
    using pipeline = new Pipeline(server(), { 'firn.source.excludeColumns': '@.a.x' });
    const other = server().client.db(server().newDatabase());
    pipeline.set({ 'firn.source.tables': `@.a, ${other.databaseName}.*` });
    const document = { _id: 1, x: 'secret', y: 2 };
    for (const name of ['a', 'unrelated']) await pipeline.create(name, [document]);
    await pipeline.once();
    // The steps of a move, as the server takes them.
    const copy = other.collection<typeof document>('tmpAbCdE.renameCollection');
    await copy.insertOne(document);
    await copy.rename('b');
    await pipeline.db.dropCollection('unrelated');
    await pipeline.once();
    expect((await pipeline.states()).b).toBe('waiting');
    await other.renameCollection('b', 'c');
    await pipeline.once();
    await pipeline.db.dropCollection('a');
    await pipeline.once();
    expect(await pipeline.target(`SELECT doc FROM ${other.databaseName}.c`)).toEqual([{ doc: '{"_id":1,"y":2}' }]);
  });

  test('a rule that no document can confirm yet is refused, unless it is a regular expression', async () => {
    using pipeline = new Pipeline(server(), { 'firn.source.excludeColumns': '@.people.snn' });
    await expect(pipeline.once()).rejects.toMatchObject({ code: 'MAPPING_MISMATCH' });
    const people = await pipeline.create('people');
    await expect(pipeline.once()).rejects.toMatchObject({ fix: expect.stringContaining('regular expression') });
    pipeline.set({ 'firn.source.excludeColumns': '/.*[.]ssn/' });
    await pipeline.once();
    await people.insertOne({ _id: 1, ssn: 'secret' });
    await pipeline.once();
    expect(await pipeline.documents('people')).toEqual({ 1: { _id: 1 } });
  });

  test('a field of the _id cannot be excluded', async () => {
    using pipeline = new Pipeline(server(), { 'firn.source.excludeColumns': '@.people._id.login' });
    await pipeline.create('people', [person(1)]);
    await pipeline.create('other', [{ _id: 1 }]);
    await pipeline.once();
    expect(await pipeline.states()).toEqual({ people: 'blocked', other: 'following' });
  });
}
