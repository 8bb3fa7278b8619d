import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';

export interface Registered {
  readonly schema: string;
  readonly schemaType?: string;
  readonly references?: readonly { name: string; subject: string; version: number }[];
}

/** A stand-in for a Schema Registry: the four requests of Confluent's API that a converter and firn make. */
export class RegistryServer implements AsyncDisposable {
  /** If set, the `Authorization` header that a reader must send. */
  authorization: string | undefined;
  /** How many of the next requests fail. */
  outages = 0;
  /** How many of the next requests for a schema are answered as by a replica that has not heard of it yet. */
  misses = 0;
  readonly #schemas: (Registered & { subject: string })[] = [];
  readonly #server = createServer(async (request, response) => {
    const [status, body] = this.#answer(
      request.method,
      request.url ?? '',
      request.headers.authorization,
      await text(request),
    );
    response.writeHead(status, { 'Content-Type': 'application/vnd.schemaregistry.v1+json' }).end(JSON.stringify(body));
  });

  static async start(): Promise<RegistryServer> {
    const registry = new RegistryServer();
    await once(registry.#server.listen(0, '127.0.0.1'), 'listening');
    return registry;
  }

  get url(): string {
    return `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  /** Returns the schema's id. */
  add(subject: string, registered: Registered): number {
    return this.#schemas.push({ ...registered, subject });
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#server.closeAllConnections();
    await once(this.#server.close(), 'close');
  }

  #answer(method: string | undefined, url: string, authorization: string | undefined, body: string): [number, unknown] {
    const [, kind, name = '', last = '', version] = url.replace(/\?.*/, '').split('/').map(decodeURIComponent);
    if (method === 'POST') return [200, { id: this.add(name, JSON.parse(body)) }];
    if (this.authorization !== authorization) return [401, { error_code: 401, message: 'Unauthorized' }];
    if (this.outages-- > 0) return [503, { error_code: 50_003, message: 'Error while forwarding the request' }];
    if (kind === 'schemas' && name === 'types') return [200, ['JSON', 'PROTOBUF', 'AVRO']];
    if (kind !== 'subjects' && kind !== 'schemas') return [404, { error_code: 404, message: 'HTTP 404 Not Found' }];
    const versions = this.#schemas.filter(({ subject }) => subject === name);
    const found = kind === 'schemas' ? this.#schemas[Number(last) - 1] : versions[Number(version) - 1];
    return found && this.misses-- <= 0 ? [200, found] : [404, { error_code: 40_403, message: 'Schema not found' }];
  }
}
