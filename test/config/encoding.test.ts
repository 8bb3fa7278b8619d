import { describe, expect, test } from 'vitest';
import { silentLog } from '../../src/core/log.ts';
import { createMapping } from '../../src/transform/mapping.ts';
import { Folder } from '../support/folder.ts';
import { load, TRAIL } from './load.ts';

const EMPLOYEES = { schema: 'HR', name: 'EMPLOYÉS' };
const OFFICES = { schema: 'HR', name: 'BUREAUX' };

/** Each way to write the exclusion of HR.EMPLOYÉS: the text, and how firn is given a file that holds it. */
const FILES = [
  ['a properties file', [...TRAIL, 'firn.source.excludeTables=HR.EMPLOYÉS'].join('\n'), fromProperties],
  ['a file that a property refers to', 'HR.EMPLOYÉS', fromReference],
  ['a parameter file', 'MAP *.*, TARGET *.*;\nMAPEXCLUDE HR.EMPLOYÉS', fromParameters],
  ['a file that a parameter file includes', 'MAPEXCLUDE HR.EMPLOYÉS', fromInclude],
] as const;

function fromProperties(bytes: Buffer) {
  return createMapping(load(bytes).settings.mapping, silentLog);
}

function fromReference(bytes: Buffer) {
  using folder = new Folder();
  const line = `firn.source.excludeTables=\${file:${folder.write('tables', bytes)}}`;
  return createMapping(load([...TRAIL, line]).settings.mapping, silentLog);
}

function fromParameters(bytes: Buffer) {
  using folder = new Folder();
  return createMapping({ params: folder.write('r.prm', bytes) }, silentLog);
}

function fromInclude(bytes: Buffer) {
  using folder = new Folder();
  return fromParameters(Buffer.from(`INCLUDE '${folder.write('more.inc', bytes)}'\nMAP *.*, TARGET *.*;`));
}

describe.for(FILES)('%s', ([, text, mappingOf]) => {
  const lastLine = text.split('\n').length;

  test.for([
    ['UTF-8', `${text}\n`],
    ['UTF-8 with the accent as a character of its own', text.normalize('NFD')],
    ['UTF-8 with a byte-order mark and CRLF', `\uFEFF${text}\n`.replaceAll('\n', '\r\n')],
  ] as const)('excludes HR.EMPLOYÉS when saved as %s', ([, content]) => {
    const { selection } = mappingOf(Buffer.from(content));
    expect([selection.table(EMPLOYEES), selection.table(OFFICES)]).toEqual([false, true]);
  });

  test.for([
    ['UTF-8 with one Latin-1 byte in a comment', Buffer.from([...Buffer.from(`${text}\n# caf`), 0xe9]), lastLine + 1],
    ['Latin-1', Buffer.from(text, 'latin1'), lastLine],
    ['UTF-16', Buffer.from(`\uFEFF${text}`, 'utf16le'), 1],
    ['big-endian UTF-16', Buffer.from(`\uFEFF${text}`, 'utf16le').swap16(), 1],
    ['ASCII in UTF-16 with no byte-order mark', Buffer.from(text.replace('É', 'E'), 'utf16le'), 1],
  ] as const)('is refused, with the line and the fix, when saved as %s', ([, bytes, line]) => {
    const message = expect.stringMatching(new RegExp(`not UTF-8 at line ${line} .*save it as UTF-8`));
    expect(() => mappingOf(bytes)).toThrow(expect.objectContaining({ exit: 2, message }));
  });
});
