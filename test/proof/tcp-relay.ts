import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';

/** A TCP relay on loopback, whose connections a test can break. Connections made afterwards work. */
export class TcpRelay implements Disposable {
  readonly #sockets: Socket[] = [];
  readonly #server;

  private constructor(to: number) {
    this.#server = createServer((near) => {
      const far = connect(to, '127.0.0.1');
      for (const socket of [near, far]) this.#sockets.push(socket.setNoDelay().on('error', () => {}));
      near.pipe(far).pipe(near);
    });
  }

  static async to(port: number): Promise<TcpRelay> {
    const relay = new TcpRelay(port);
    await once(relay.#server.listen(0, '127.0.0.1'), 'listening');
    return relay;
  }

  get port(): number {
    return (this.#server.address() as AddressInfo).port;
  }

  cut(): void {
    for (const socket of this.#sockets.splice(0)) socket.destroy();
  }

  /** Nothing more passes, and neither end is told. */
  silence(): void {
    for (const socket of this.#sockets) socket.unpipe().pause();
  }

  [Symbol.dispose](): void {
    this.cut();
    this.#server.close();
  }
}
