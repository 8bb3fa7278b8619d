import { Arena } from '../../src/batch/arena.ts';
import { KeyedFold } from '../../src/batch/keyed.ts';
import { writeSegment } from '../../src/batch/segment.ts';
import type { Encoding } from '../../src/core/copy-block.ts';
import { type Cell, Cells, imageOf } from '../../src/core/image.ts';
import { parseType } from '../../src/targets/duckdb/dialect.ts';

const row = (...cells: Cell[]) => new Cells().load(imageOf(cells));
const LONG = 'é'.repeat(700_000);
const NOTHING = { seg: '7', mask: null, n: null, expect: null, o0: null, c1: null };

/** What `writeSample` stages. The long value fills a block, so the file has two. */
export const SAMPLE = [
  { ...NOTHING, op: 'i', c0: '-5', c1: LONG },
  { ...NOTHING, op: 'd', c0: '9' },
  { ...NOTHING, op: 'p', mask: '01', expect: 'v0', o0: '9', c0: '10' },
  { ...NOTHING, op: 'i', c0: '-40', c1: '' },
];

export function writeSample(file: string, encoding: Encoding) {
  const rules = {
    key: [0],
    onMissingRow: 'reject',
    checksCollisions: true,
    softDeletes: false,
    keepsVersions: false,
  } as const;
  const fold = new KeyedFold(new Arena(), rules, { transactions: 0, version: 0 });
  fold.insert(row('-5', 'short'));
  fold.update(row('-5'), row('-5', LONG), true);
  fold.update(row('9'), row('10'), false);
  fold.insert(row('-40', ''));
  return writeSegment(fold, ['BIGINT', 'VARCHAR'].map(parseType), { id: 7, file, encoding });
}
