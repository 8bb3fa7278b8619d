import { appendFile } from 'node:fs/promises';
import { describe } from 'vitest';
import { Folder } from '../support/folder.ts';
import { sourceContract } from './contract.ts';
import { item, Shop } from './goldengate/datastream/shop.ts';
import { Pipeline, sharedServer } from './postgres/pipeline.ts';

describe('a trail', () => {
  sourceContract(async () => {
    const folder = new Folder();
    const trail = folder.write('trail.json', '');
    const mark = (index: number, count: number) =>
      count === 1 ? 'WHOLE' : index === 0 ? 'BEGIN' : index === count - 1 ? 'END' : 'MIDDLE';
    const line = (id: number, txind: string) =>
      `${JSON.stringify({ table: 's.t', op_type: 'I', txind, after: { id } })}\n`;
    return {
      config: folder.write('firn.properties', 'firn.source=trail\nfirn.source.path=trail.json\n'),
      commit: (...ids) => appendFile(trail, ids.map((id, index) => line(id, mark(index, ids.length))).join('')),
      [Symbol.asyncDispose]: async () => folder[Symbol.dispose](),
    };
  });
});

describe('a Data Stream', () => {
  sourceContract(async () => {
    const shop = await Shop.open({ markers: true });
    return {
      config: shop.settings.file,
      commit: async (...ids) => shop.server.commit(ids.map((id) => item(id))),
      [Symbol.asyncDispose]: () => shop[Symbol.asyncDispose](),
    };
  });
});

describe('PostgreSQL', () => {
  const server = sharedServer(15);
  sourceContract(async () => {
    const pipeline = await Pipeline.on(server());
    await pipeline.sql.run('CREATE TABLE t (id int PRIMARY KEY)');
    return {
      config: pipeline.config,
      commit: async (...ids) => void (await pipeline.sql.run(`INSERT INTO t VALUES (${ids.join('), (')})`)),
      [Symbol.asyncDispose]: () => pipeline[Symbol.asyncDispose](),
    };
  });
});
