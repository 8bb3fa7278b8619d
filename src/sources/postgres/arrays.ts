import { unknownInput } from './failure.ts';
import { type Format, valueTypeOf } from './types.ts';

/** Whether the elements of an array are themselves spelled as JSON arrays or documents. */
export function hasNestedElements({ element }: Format): boolean {
  return element !== undefined && ['json', 'array'].includes(valueTypeOf(element).kind);
}

/**
 * Whether another array has the same JSON. That is so if it has lower bounds. Where its elements are nested, it is also
 * so if it has several dimensions, or an element that is the JSON `null` or an array with bounds.
 */
export function losesShape(text: string, format: Format): boolean {
  if (!format.element) return false;
  if (text.startsWith('[')) return true;
  return hasNestedElements(format) && /^\{\{|[{,]"\s*null\s*"|"\[-?\d+:/.test(text);
}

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
