import { timestampOf } from '../../core/event.ts';
import type { ValueType } from '../../core/table.ts';
import { INVALID } from '../change-view.ts';
import { ParameterError } from '../params/tokens.ts';
import { DAY, DateFormat, floorDivide, type Instant, instantFrom, SECOND } from './date-format.ts';
import type { Call } from './syntax.ts';
import { choiceAt, type FunctionDefinitions, INTEGER, strict, TEXT, termAt, wordAt } from './term.ts';

const ISO = new DateFormat('YYYY-MM-DD HH:MI:SS.FFFFFF');
const ISO_TEXT = /^(\d{4}-\d\d-\d\d)(?:[ :T](\d\d:\d\d)(:\d\d(?:\.\d+)?)? ?(?:Z|([-+])(\d\d):?(\d\d)?)?)?$/;

export function isTemporal(type: ValueType): boolean {
  return type.kind === 'date' || type.kind === 'timestamp' || type.kind === 'timestamptz';
}

/** Reads a date or timestamp in firn's spelling or GoldenGate's. One with no zone is taken as UTC. */
export function instantOf(text: string): Instant | undefined {
  const [, date, time = '00:00', seconds = ':00', sign, hours = 0, minutes = 0] = ISO_TEXT.exec(text) ?? [];
  const fields = date && ISO.read(`${date} ${time}${seconds}`);
  const local = fields ? instantFrom(fields) : undefined;
  const offset = BigInt(Number(hours) * 3600 + Number(minutes) * 60) * SECOND;
  return local === undefined ? undefined : sign === '-' ? local + offset : local - offset;
}

function formatAt(call: Call, index: number, spell = (text: string) => text): DateFormat {
  const text = wordAt(call, index);
  const format = new DateFormat(spell(text));
  if (text.length > 60 || format.strayLetters || /HH(12|24)/i.test(text)) {
    throw new ParameterError(
      call,
      `@DATE does not know the format '${text}': use YYYY, MM, DD, HH, MI, SS, FFFFFF, JTS and the like`,
    );
  }
  return format;
}

function typeOfFormat(text: string): ValueType {
  if (/^YYYY-MM-DD$/i.test(text)) return { kind: 'date' };
  if (/^YYYY-MM-DD[ :]HH:MI:SS(\.F+)?$/i.test(text)) return { kind: 'timestamp' };
  if (/^HH:MI:SS(\.F+)?$/i.test(text)) return { kind: 'time' };
  return /^(JTS(GMT|LCT)?|JUL|CDATE)$/i.test(text) ? INTEGER : TEXT;
}

export const DATES: FunctionDefinitions = {
  '@DATE': {
    arity: [3, Infinity],
    build(call, scope) {
      if (call.args.length % 2 === 0) throw new ParameterError(call, '@DATE takes a value after each input format');
      const type = typeOfFormat(wordAt(call, 0));
      const output = formatAt(call, 0, (text) => (type.kind === 'timestamp' ? text.replace(/DD:/i, 'DD ') : text));
      const pairs = Array.from({ length: (call.args.length - 1) / 2 }, (_, pair) => 1 + pair * 2);
      const inputs = pairs.map((at) => formatAt(call, at));
      const terms = pairs.map((at) => termAt(call, at + 1, scope));
      // A number has lost the leading zeros of a format such as YYMMDD.
      const widths = pairs.map((at) => (/^[CYMDHIS]+$/i.test(wordAt(call, at)) ? wordAt(call, at).length : 0));
      const spelled = (text: string, index: number) => {
        const instant = terms[index]?.type.kind === 'timestamptz' ? instantOf(text) : undefined;
        if (instant !== undefined) return ISO.write(instant);
        const digits = widths[index] ? /^ *(\d+)(?:\.0+)? *$/.exec(text)?.[1] : undefined;
        return digits?.padStart(widths[index] as number, '0') ?? text;
      };
      return strict(type, terms, (...texts) => {
        const fields = texts.map((text, index) => inputs[index]?.read(spelled(text, index)));
        const instant = fields.includes(undefined) ? undefined : instantFrom(Object.assign({}, ...fields));
        return instant === undefined ? INVALID : output.write(instant);
      });
    },
  },
  '@DATEDIFF': {
    arity: [3, 3],
    build(call, scope) {
      const unit = choiceAt(call, 0, ['DD', 'SS']) === 'DD' ? DAY : SECOND;
      return strict(INTEGER, [termAt(call, 1, scope), termAt(call, 2, scope)], (first, second) => {
        const [from, to] = [instantOf(first), instantOf(second)];
        return from === undefined || to === undefined
          ? INVALID
          : String(floorDivide(to, unit) - floorDivide(from, unit));
      });
    },
  },
  '@DATENOW': {
    arity: [0, 0],
    build(_, scope) {
      scope.markVolatile();
      return { type: { kind: 'timestamptz' }, evaluate: () => timestampOf(scope.now() * 1000) };
    },
  },
};
