import { unknownInput } from './failure.ts';

/** Respells an array as JSON, nested by dimension. JSON has no place for lower bounds, so `[0:1]=` is left out. */
export function arrayToJson(text: string, delimiter: string, element: (text: string) => string): string {
  let json = '';
  let at = text.startsWith('[') ? text.indexOf('=') + 1 : 0;
  if (text[at] !== '{') throw unknownInput('an array that does not begin with a brace');
  while (at < text.length) {
    const char = text[at];
    if (char === '{' || char === '}' || char === delimiter) {
      json += char === '{' ? '[' : char === '}' ? ']' : ',';
      at++;
    } else if (char === '"') {
      const start = ++at;
      while (at < text.length && text[at] !== '"') at += text[at] === '\\' ? 2 : 1;
      json += element(text.slice(start, at++).replace(/\\(.)/gs, '$1'));
    } else {
      const start = at;
      while (at < text.length && text[at] !== delimiter && text[at] !== '}') at++;
      const value = text.slice(start, at);
      json += value === 'NULL' ? 'null' : element(value);
    }
  }
  return json;
}
