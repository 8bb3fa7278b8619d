import iconv from 'iconv-lite';
import { trailError } from './errors.ts';

const ORACLE_NAMES: readonly (readonly [RegExp, string])[] = [
  [/^(al32)?utf-?8$/, 'utf8'],
  [/^us7ascii$/, 'ascii'],
  [/^[a-z]+8mswin(\d+)$/, 'windows-$1'],
  [/^[a-z]+8iso8859p(\d+)$/, 'iso-8859-$1'],
  [/^[a-z]+8pc(\d+)$/, 'cp$1'],
  [/^cl8koi8r$/, 'koi8-r'],
  [/^ja16sjis(tilde)?$/, 'shift_jis'],
  [/^ja16euc(tilde)?$/, 'euc-jp'],
  [/^zhs16gbk$/, 'gbk'],
  [/^zhs32gb18030$/, 'gb18030'],
  [/^zht16(big5|mswin950)$/, 'big5'],
  [/^ko16(mswin949|ksc5601)$/, 'cp949'],
  [/^th8tisascii$/, 'tis-620'],
];

/** The name that iconv-lite has for a character set, given that name or Oracle's. */
export function encodingOf(charset: string, place = 'firn.source.charset'): string {
  const name = charset.trim().toLowerCase();
  const oracle = ORACLE_NAMES.find(([pattern]) => pattern.test(name));
  const encoding = oracle ? name.replace(...oracle) : name;
  if (iconv.encodingExists(encoding) && !/^(hex|base64)$/.test(encoding)) return encoding;
  throw trailError('TRAIL_SETTING', `${charset} is not a character set`, { place });
}

/** Matches what decoding leaves where the bytes were not valid in `encoding`. */
export function damageOf(encoding: string): RegExp {
  return /^utf-?16/.test(encoding) ? /\p{Surrogate}/u : /\uFFFD/;
}
