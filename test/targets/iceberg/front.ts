import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { parse, stringify } from 'lossless-json';
import { type Lake, WAREHOUSE } from './lake.ts';

export const CLIENT = { id: 'firn-client', secret: 'correct:horse/battery+staple' };
const BASE = '/polaris/api/catalog/v1/';

export interface Call {
  readonly method: string;
  /** After the prefix. */
  readonly path: string;
  readonly body: string;
}

interface Reply {
  readonly status: number;
  readonly body: string;
}

/** Stands between a call and the catalog. It may call `pass` or not, and null ends the connection with no answer. */
export type Meddler = (call: Call, pass: () => Promise<Reply>) => Promise<Reply | null>;

interface TableChange {
  readonly identifier: { namespace: string[]; name: string };
  readonly requirements: { type: string; 'snapshot-id'?: unknown }[];
}

export const refusal = (status: number, type: string, message: string): Reply => ({
  status,
  body: JSON.stringify({ error: { type, message, code: status } }),
});

/** Whether the call adds a snapshot to the table, by itself or with others. */
export const commitsTo = ({ method, body }: Call, table: string): boolean =>
  method === 'POST' && body.includes('add-snapshot') && body.includes(`"name":"${table}"`);

/**
 * A loopback proxy that gives SeaweedFS's catalog what it lacks: OAuth, a prefix found from the warehouse, storage
 * credentials with each table, and, if asked, a commit of several tables. It is a stand-in, written from the protocol.
 */
export class Front implements AsyncDisposable {
  readonly calls: Call[] = [];
  /** The tokens that are good now, and all that ever were. */
  readonly tokens = new Set<string>();
  readonly issued: string[] = [];
  tokenSeconds = 3600;
  /** What it says that it has, beside the commit of several tables. */
  readonly endpoints = ['namespaces'];
  /** How many more tables are given with credentials that the storage refuses. */
  lapsed = 0;
  /** Given with each table, beside the credentials for its own storage. */
  readonly credentials: { prefix: string; config: Record<string, string> }[] = [];
  /** If set, the next commit of several tables ends with this before its last table, and leaves the others made. */
  breakOff: Reply | undefined;
  meddler: Meddler = (_, pass) => pass();
  readonly #lake: Lake;
  readonly #transacts: boolean;
  readonly #server: Server;
  #turn: Promise<unknown> = Promise.resolve();

  static async start(lake: Lake, { transacts = false } = {}): Promise<Front> {
    const front = new Front(lake, transacts);
    await once(front.#server.listen(0, '127.0.0.1'), 'listening');
    return front;
  }

  private constructor(lake: Lake, transacts: boolean) {
    this.#lake = lake;
    this.#transacts = transacts;
    this.#server = createServer(async (request, response) => {
      const reply = await this.#answer(request).catch((error) => refusal(500, 'FrontFailed', String(error)));
      if (reply) response.writeHead(reply.status, { 'content-type': 'application/json' }).end(reply.body);
      else response.destroy();
    });
  }

  get uri(): string {
    return `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}/polaris/api/catalog`;
  }

  /** As for Open Catalog: no word of the storage. */
  properties(more: Record<string, string> = {}): string {
    const credential = `${CLIENT.id}:${CLIENT.secret}`;
    return this.#lake.properties({ warehouse: 'shop', credential, scope: 'PRINCIPAL_ROLE:ALL', ...more }, this.uri);
  }

  /** Meddles with the first call that passes `test`, and returns whether that has happened. */
  once(test: (call: Call) => boolean, meddler: Meddler): () => boolean {
    let happened = false;
    this.meddler = (call, pass) => {
      if (happened || !test(call)) return pass();
      happened = true;
      return meddler(call, pass);
    };
    return () => happened;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#server.closeAllConnections();
    await once(this.#server.close(), 'close');
  }

  async #answer(request: IncomingMessage): Promise<Reply | null> {
    const [path, body] = [request.url?.slice(BASE.length) ?? '', await text(request)];
    if (!request.url?.startsWith(BASE)) return { status: 404, body: '<h1>Not here</h1>' };
    if (path === 'oauth/tokens') return this.#logIn(new URLSearchParams(body));
    const token = request.headers.authorization?.replace(/^Bearer /, '') ?? '';
    if (!this.tokens.has(token)) return refusal(401, 'NotAuthorizedException', `The token ${token} is not valid`);
    if (path.startsWith('config')) {
      if (path !== 'config?warehouse=shop') return refusal(404, 'NotFoundException', 'Unable to find warehouse');
      const endpoints = [...this.endpoints, ...(this.#transacts ? ['transactions/commit'] : [])];
      const overrides = { prefix: WAREHOUSE };
      return ok({ defaults: {}, overrides, endpoints: endpoints.map((each) => `POST /v1/{prefix}/${each}`) });
    }
    const call = { method: request.method ?? '', path: path.slice(WAREHOUSE.length + 1), body };
    const vends = request.headers['x-iceberg-access-delegation'] === 'vended-credentials';
    this.calls.push(call);
    return this.meddler(call, () => {
      // One at a time, which is what makes a commit of several tables whole to those who come this way.
      const reply = this.#turn.then(() => this.#pass(call, vends));
      this.#turn = reply.catch(() => {});
      return reply;
    });
  }

  #logIn(form: URLSearchParams): Reply {
    const expected = ['client_credentials', CLIENT.id, CLIENT.secret, 'PRINCIPAL_ROLE:ALL'];
    const given = ['grant_type', 'client_id', 'client_secret', 'scope'].map((name) => form.get(name));
    if (String(given) !== String(expected))
      return { status: 401, body: JSON.stringify({ error: 'invalid_client', error_description: `Not ${form}` }) };
    const token = `token-${crypto.randomUUID()}`;
    this.tokens.add(token);
    this.issued.push(token);
    return ok({ access_token: token, token_type: 'bearer', expires_in: this.tokenSeconds });
  }

  async #pass(call: Call, vends: boolean): Promise<Reply> {
    if (call.path === 'transactions/commit' && this.#transacts) return this.#transact(call.body);
    const reply = await this.#forward(call);
    if (reply.status !== 200 || !vends || call.method !== 'GET' || !call.path.includes('/tables/')) return reply;
    const { 's3.endpoint': endpoint, ...keys } = this.#lake.storage;
    const config = this.lapsed-- > 0 ? { ...keys, 's3.secret-access-key': 'a-lapsed-secret' } : keys;
    return ok({
      ...(parse(reply.body) as object),
      config: { 's3.endpoint': endpoint },
      'storage-credentials': [
        ...this.credentials,
        { prefix: `s3://${WAREHOUSE}/`, config },
        { prefix: 's3://another-warehouse/', config: { ...keys, 's3.secret-access-key': 'for-another-place' } },
      ],
    });
  }

  async #transact(body: string): Promise<Reply> {
    const changes = (parse(body) as { 'table-changes': TableChange[] })['table-changes'];
    const pathOf = ({ identifier }: TableChange) => `namespaces/${identifier.namespace}/tables/${identifier.name}`;
    for (const change of changes) {
      const loaded = await this.#forward({ method: 'GET', path: pathOf(change), body: '' });
      if (loaded.status !== 200) return loaded;
      const current = (parse(loaded.body) as { metadata: Record<string, unknown> }).metadata['current-snapshot-id'];
      const expected = change.requirements.find(({ type }) => type === 'assert-ref-snapshot-id');
      if (expected && String(expected['snapshot-id']) !== String(current ?? null))
        return refusal(409, 'CommitFailedException', 'Requirement failed: branch main has changed');
    }
    const { breakOff } = this;
    this.breakOff = undefined;
    for (const change of breakOff ? changes.slice(0, -1) : changes) {
      const reply = await this.#forward({ method: 'POST', path: pathOf(change), body: stringify(change) ?? '' });
      if (reply.status !== 200) return reply;
    }
    return breakOff ?? { status: 204, body: '' };
  }

  async #forward({ method, path, body }: Call): Promise<Reply> {
    const answer = await fetch(`${this.#lake.server.catalog}/v1/${WAREHOUSE}/${path}`, { method, body: body || null });
    return { status: answer.status, body: await answer.text() };
  }
}

const ok = (body: object): Reply => ({ status: 200, body: stringify(body) ?? '' });
