import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { expect } from 'vitest';
import type { AlertMessage } from '../../src/monitor/alerts/alert.ts';
import { eventually } from '../support/firn.ts';

/** A webhook on loopback, which keeps the messages that it accepts. */
export class Hook implements Disposable {
  readonly messages: AlertMessage[] = [];
  requests = 0;
  /** The status to answer with. Null: never answer. */
  answer: number | null = 200;
  readonly #server = createServer(async (request, response) => {
    const message = (await json(request)) as AlertMessage;
    this.requests++;
    if (this.answer === 200) this.messages.push(message);
    if (this.answer !== null) response.writeHead(this.answer).end();
  });

  static async start(): Promise<Hook> {
    const hook = new Hook();
    await once(hook.#server.listen(0, '127.0.0.1'), 'listening');
    return hook;
  }

  get url(): string {
    return `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}/services/T0KEN`;
  }

  /** Such as `blocked firing`, in the order of arrival. */
  get events(): string[] {
    return this.messages.map(({ alert, status }) => `${alert} ${status}`);
  }

  hears(event: string): Promise<void> {
    return eventually(() => expect(this.events).toContain(event));
  }

  [Symbol.dispose](): void {
    this.#server.close();
    this.#server.closeAllConnections();
  }
}
