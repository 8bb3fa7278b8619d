import { resolve, sep } from 'node:path';
import { NotUtf8Error } from '../core/text.ts';
import { readText, reasonOf } from './properties.ts';
import type { KeyOptions } from './section.ts';

/** What is wrong with one value. It never quotes the value, which may be a secret. */
export class ValueProblem extends Error {
  readonly fix: string;

  constructor(message: string, fix: string) {
    super(message);
    this.fix = fix;
  }
}

/** Where `${secret:alias}`, `ORACLEWALLETUSERNAME[alias domain]` and `ORACLEWALLETPASSWORD[alias domain]` are looked up. */
export interface Wallet {
  lookUp(field: 'user' | 'password', alias: string, domain?: string): string;
}

const REFERENCE = /\$\{(env|file|secret):([^}]*)(\}?)|ORACLEWALLET(USERNAME|PASSWORD)\s*\[(?:([^\]]*)\])?/gi;
const PLACEHOLDER = /(?<!\(\?)<[A-Za-z][\w ./-]*>/;

/** Unwraps `CDATA[...]` and fills in `${env:}`, `${file:}`, `${secret:}` and wallet entries. What they bring is never expanded again. */
export function expand(value: string, folder: string, secret: KeyOptions['secret'], wallet?: Wallet): string {
  const isSecret = secret === true;
  const inner = /^CDATA\[(.*)\]$/s.exec(value)?.[1];
  const placeholder = inner === undefined ? PLACEHOLDER.exec(value)?.[0] : undefined;
  if (placeholder && (!isSecret || placeholder === value)) {
    throw new ValueProblem(
      isSecret ? 'is still a placeholder' : `still holds the placeholder ${placeholder}`,
      'Put the real value in its place. If the angle brackets are meant, wrap the value in CDATA[...].',
    );
  }
  const whole = inner ?? value;
  return whole.replace(
    REFERENCE,
    (
      reference,
      kind: string | undefined,
      name: string,
      end: string,
      field: string,
      entry: string | undefined,
      at: number,
    ) => {
      if (!kind) return (secret === 'url' ? encodeURIComponent : String)(fromWallet(field, entry ?? '', wallet));
      if (!end) throw new ValueProblem(`has a \${${kind}: with no closing brace`, 'Add the }.');
      if (kind.toLowerCase() === 'secret')
        return (secret === 'url' ? encodeURIComponent : String)(fromWallet('PASSWORD', name, wallet));
      const text =
        kind.toLowerCase() === 'env' ? fromEnvironment(name.trim()) : fromFile(resolvePath(name.trim(), folder));
      return secret === 'url' && isUrlSecret(whole.slice(0, at), whole.slice(at + reference.length))
        ? escapedForUrl(text)
        : text;
    },
  );
}

function isUrlSecret(before: string, after: string): boolean {
  return (
    /[?&]\w*(password|pwd|token|base64)=$/i.test(before) || (/:\/\/[^/?]*:$/.test(before) && after.startsWith('@'))
  );
}

/** An `&` or `@` in a password would otherwise end it, and spill the rest. Escapes that are there already stay. */
function escapedForUrl(text: string): string {
  return encodeURIComponent(text).replace(/%25(?=[0-9a-f]{2})/gi, '%');
}

/** Whether the value is all written out, with nothing to fill in. */
export function isLiteral(value: string): boolean {
  return value.search(REFERENCE) < 0;
}

/** Backslashes separate folders on every system, so that a relative path written on Windows works anywhere. */
export function resolvePath(path: string, folder: string): string {
  if (/^(["']).*\1$/.test(path)) throw new ValueProblem('has a path in quotes', 'Remove the quotes.');
  if (/^~[/\\]/.test(path)) throw new ValueProblem('has a path that begins with ~', `Write \${env:HOME} instead.`);
  if (sep === '/' && /^[A-Za-z]:[/\\]/.test(path)) {
    throw new ValueProblem('has a path on a Windows drive', 'Give the path as it is on this machine.');
  }
  return resolve(folder, path.replaceAll('\\', sep));
}

function fromWallet(field: string, entry: string, wallet: Wallet | undefined): string {
  const [alias, domain, excess] = entry.trim().split(/\s+/);
  if (!alias || excess)
    throw new ValueProblem('names no wallet entry', `Write \${secret:alias}, or ORACLEWALLET${field}[alias domain].`);
  if (!wallet) throw new ValueProblem('cannot come from the secret store', `Use \${env:NAME} or \${file:PATH}.`);
  return wallet.lookUp(field.toUpperCase() === 'USERNAME' ? 'user' : 'password', alias, domain);
}

function fromEnvironment(name: string): string {
  const value = process.env[name];
  if (value !== undefined) return value;
  throw new ValueProblem(`needs the environment variable ${name}, which is not set`, `Set ${name} for firn.`);
}

function fromFile(path: string): string {
  try {
    return readText(path).replace(/(?<![\r\n])[\r\n]+$/, '');
  } catch (error) {
    const fix = error instanceof NotUtf8Error ? 'Save the file as UTF-8.' : 'Correct the path or its permissions.';
    throw new ValueProblem(`needs the file ${path}, but ${reasonOf(error)}`, fix);
  }
}
