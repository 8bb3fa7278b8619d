import { readFileSync } from 'node:fs';
import { createSecureContext } from 'node:tls';
import type { ClientOptions } from 'ws';
import { messageOf } from '../../../core/error.ts';
import type { Micros } from '../../../core/event.ts';
import { keepSecret } from '../../../core/secrets.ts';
import { decodeCredential } from '../../../core/text.ts';
import { dataStreamError } from './errors.ts';
import type { DataStreamSettings } from './settings.ts';

/** Where one connection asks the server to begin. */
export type Begin = 'earliest' | 'now' | { readonly time: Micros } | { readonly pos: string };

export function isPosition(begin: Begin): begin is { readonly pos: string } {
  return typeof begin === 'object' && 'pos' in begin;
}

export function isTime(begin: Begin): begin is { readonly time: Micros } {
  return typeof begin === 'object' && 'time' in begin;
}

/** The stream's name for messages. It leaves out the URL's query, which may hold a secret. */
export function nameOf({ url }: DataStreamSettings): string {
  const { origin, pathname } = new URL(url);
  return origin + pathname;
}

/** The `begin` that the configured URL has. A `+` in it is part of a position or a zone, and no space. */
export function beginIn({ url }: DataStreamSettings): string | undefined {
  return new URLSearchParams(new URL(url).search.replaceAll('+', '%2B')).get('begin') || undefined;
}

/** The URLs to try. Servers spell a keyword `now` or `_now_`, and the likelier comes first. */
export function urlsOf(stream: DataStreamSettings, begin: Begin): string[] {
  const { pathname, search } = new URL(stream.url);
  const others = search.split(/^\?|&/).filter((parameter) => parameter && !parameter.startsWith('begin='));
  const at = (text: string) => `${nameOf(stream)}?${[...others, `begin=${encodeURIComponent(text)}`].join('&')}`;
  if (typeof begin === 'object') return [at('pos' in begin ? begin.pos : secondOf(begin.time))];
  const given = /^(_?)(now|earliest)_?$/.exec(beginIn(stream) ?? '');
  const urls = [at(begin), at(`_${begin}_`)];
  return (given ? given[1] : pathname.includes('/ggs/v1/')) ? urls.reverse() : urls;
}

/** Rounded down, as a server may keep no fractions. What comes too early is dropped on arrival. */
export function secondOf(time: Micros): string {
  return `${new Date(Math.floor(time / 1000)).toISOString().slice(0, 19)}Z`;
}

/** Reads the files anew, so that a rotated token or certificate serves the next connection. */
export function credentialsOf({ login, caFile }: DataStreamSettings): ClientOptions {
  const basic = login.user && Buffer.from(`${login.user}:${login.password}`).toString('base64');
  const token = login.token ?? read(login.tokenFile, 'tokenFile');
  keepSecret(basic);
  keepSecret(token);
  if (token !== undefined && !/^[!-~]+$/.test(token)) {
    throw dataStreamError('DATASTREAM_LOGIN', 'The token is empty, or holds a space or a character outside ASCII');
  }
  const tls = {
    ca: read(caFile, 'caFile'),
    cert: read(login.certFile, 'certFile'),
    key: read(login.keyFile, 'keyFile'),
    passphrase: login.keyPassword,
  };
  try {
    if (tls.key !== undefined) createSecureContext(tls);
  } catch (cause) {
    const fix = 'Give a certificate and its key as PEM, and firn.datastream.keyPassword if the key is encrypted.';
    const message = `The client certificate cannot be used: ${messageOf(cause)}`;
    throw dataStreamError('DATASTREAM_LOGIN', message, { place: login.keyFile, fix, cause });
  }
  const authorization = basic ? `Basic ${basic}` : token && `Bearer ${token}`;
  return { ...tls, headers: authorization ? { authorization } : {} };
}

function read(path: string | undefined, property: string): string | undefined {
  try {
    return path === undefined ? undefined : decodeCredential(readFileSync(path));
  } catch (cause) {
    const details = { place: `firn.datastream.${property}`, fix: 'Name a file that firn may read.', cause };
    throw dataStreamError('DATASTREAM_LOGIN', `The file cannot be used: ${messageOf(cause)}`, details);
  }
}
