import { type ChildProcessWithoutNullStreams, execFileSync, spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { debeziumClasspath } from './debezium.ts';
import { Folder } from './folder.ts';
import { CHEAP_JVM, compileJava, mavenClasspath } from './maven.ts';
import { freePort } from './postgres.ts';
import { requirePrograms } from './tools.ts';

const KAFKA = 'org.apache.kafka:kafka_2.13:4.1.2';
const APICURIO = 'io.apicurio:apicurio-registry-utils-converter:2.6.13.Final';
const javaFile = (name: string) => fileURLToPath(new URL(`../sources/kafka/${name}.java`, import.meta.url));

export type JavaSettings = Record<string, string | number | boolean>;

/** A key or value that is neither text nor bytes is sent as its JSON. */
export interface Message {
  readonly key?: unknown;
  readonly value?: unknown;
  readonly partition?: number;
  readonly time?: number;
}

const SETTINGS = {
  'controller.listener.names': 'CONTROLLER',
  'inter.broker.listener.name': 'PLAINTEXT',
  'listener.security.protocol.map': 'PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL',
  'num.partitions': 3,
  'num.network.threads': 1,
  'num.io.threads': 2,
  'offsets.topic.num.partitions': 1,
  'offsets.topic.replication.factor': 1,
  'transaction.state.log.num.partitions': 1,
  'transaction.state.log.replication.factor': 1,
  'transaction.state.log.min.isr': 1,
  'group.initial.rebalance.delay.ms': 0,
  'group.min.session.timeout.ms': 1000,
  'broker.session.timeout.ms': 60_000,
  'broker.heartbeat.interval.ms': 500,
  'log.cleaner.backoff.ms': 200,
  'log.cleaner.dedupe.buffer.size': 4 << 20,
  'log.index.size.max.bytes': 1 << 16,
  'message.max.bytes': 64 << 20,
};

const login = (module: string, options = '') => `org.apache.kafka.common.security.${module} required ${options};`;
const SASL = {
  'sasl.enabled.mechanisms': 'PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER',
  'listener.name.sasl_ssl.plain.sasl.jaas.config': login('plain.PlainLoginModule', 'user_firn="correct-horse"'),
  'listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config': login('scram.ScramLoginModule'),
  'listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config': login('scram.ScramLoginModule'),
  'listener.name.sasl_ssl.oauthbearer.sasl.jaas.config': login(
    'oauthbearer.OAuthBearerLoginModule',
    'unsecuredLoginStringClaim_sub="broker"',
  ),
};

/** A real Apache Kafka cluster on loopback, with Java's clients and the Debezium engine beside it. */
export class KafkaCluster implements AsyncDisposable {
  readonly folder = new Folder();
  /** `ssl` demands a client certificate. `sasl` is over TLS too. One certificate, `cert.pem`, serves both sides. */
  readonly ports: Record<'plain' | 'ssl' | 'sasl' | 'controller', number>;
  readonly url: string;
  readonly #child: ChildProcessWithoutNullStreams;
  readonly #waiting: ((line: string) => void)[] = [];
  readonly #ended: Promise<void>;
  #log = '';

  /** `avro` adds the converter `RegistryConverter` for Debezium. */
  static async start({ avro = false } = {}): Promise<KafkaCluster> {
    requirePrograms('java', 'openssl');
    const jars = [await mavenClasspath(KAFKA), await debeziumClasspath()];
    if (avro) jars.push(await mavenClasspath(APICURIO));
    const classpath = await compileJava(
      jars.join(':'),
      ...['Harness', ...(avro ? ['RegistryConverter'] : [])].map(javaFile),
    );
    const [plain = 0, ssl = 0, sasl = 0, controller = 0] = await Promise.all([1, 2, 3, 4].map(freePort));
    const cluster = new KafkaCluster(classpath, { plain, ssl, sasl, controller });
    await cluster.#startFirst().catch(async (error) => {
      await cluster[Symbol.asyncDispose]();
      throw error;
    });
    return cluster;
  }

  private constructor(classpath: string, ports: KafkaCluster['ports']) {
    this.ports = ports;
    this.url = `127.0.0.1:${ports.plain}`;
    this.#child = spawn('java', [
      ...CHEAP_JVM,
      '-Djava.net.preferIPv4Stack=true',
      '-cp',
      classpath,
      'Harness',
      this.url,
    ]);
    this.#child.stdin.on('error', () => {});
    this.#child.stderr.on('data', (chunk) => {
      this.#log = (this.#log + chunk).slice(-8000);
    });
    createInterface({ input: this.#child.stdout }).on('line', (line) => this.#waiting.shift()?.(line));
    this.#ended = new Promise((resolve) => this.#child.on('close', () => resolve()));
  }

  get log(): string {
    return this.#log;
  }

  /** One of the requests that Harness.java lists. */
  async ask<Result = void>(verb: string, name: string, rest: object = {}): Promise<Result> {
    this.#child.stdin.write(`${JSON.stringify({ do: verb, name, ...rest })}\n`);
    const line = await Promise.race([new Promise<string>((resolve) => this.#waiting.push(resolve)), this.#ended]);
    const { result, error } = line ? JSON.parse(line) : { result: null, error: `The JVM has ended.\n${this.#log}` };
    if (error) throw new Error(error);
    return result;
  }

  createTopic(name: string, partitions = 1, settings: JavaSettings = {}): Promise<void> {
    return this.ask('createTopic', name, { number: partitions, settings });
  }

  /** With a `transactional.id` it leaves a transaction open, for `commit` or `abort` under that name. */
  send(topic: string, messages: readonly Message[], settings: JavaSettings = {}): Promise<void> {
    const records = messages.map((each) => ({ ...each, key: base64(each.key), value: base64(each.value) }));
    return this.ask('send', String(settings['transactional.id'] ?? ''), { topic, records, settings });
  }

  /** Returns the name by which to stop it and start it again. */
  async addBroker(id: number): Promise<string> {
    return this.#startBroker(id, { 'process.roles': 'broker', listeners: `PLAINTEXT://127.0.0.1:${await freePort()}` });
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#child.kill('SIGKILL');
    await this.#ended;
    this.folder[Symbol.dispose]();
  }

  async #startFirst(): Promise<void> {
    const [cert, key] = [this.folder.path('cert.pem'), this.folder.path('key.pem')];
    const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=firn';
    const rest = ['-addext', 'subjectAltName=IP:127.0.0.1', '-out', cert, '-keyout', key];
    execFileSync('openssl', [...request.split(' '), ...rest], { stdio: 'ignore' });
    const { plain, ssl, sasl, controller } = this.ports;
    const listeners = Object.entries({ PLAINTEXT: plain, SSL: ssl, SASL_SSL: sasl, CONTROLLER: controller });
    await this.#startBroker(1, {
      ...SASL,
      'process.roles': 'broker,controller',
      listeners: listeners.map(([name, port]) => `${name}://127.0.0.1:${port}`).join(),
      'ssl.keystore.type': 'PEM',
      'ssl.keystore.location': this.folder.write('both.pem', `${readFileSync(key)}${readFileSync(cert)}`),
      'ssl.truststore.type': 'PEM',
      'ssl.truststore.location': cert,
      'ssl.client.auth': 'required',
    });
  }

  async #startBroker(id: number, own: JavaSettings): Promise<string> {
    const settings = {
      ...SETTINGS,
      ...own,
      'node.id': id,
      'controller.quorum.voters': `1@127.0.0.1:${this.ports.controller}`,
      'log.dirs': this.folder.path(`data-${id}`),
    };
    const lines = Object.entries(settings).map(([name, value]) => `${name}=${value}\n`);
    const file = this.folder.write(`broker-${id}.properties`, lines.join(''));
    await this.ask('startBroker', file);
    return file;
  }
}

function base64(content: unknown): string | undefined {
  if (content === undefined || content === null) return undefined;
  if (Buffer.isBuffer(content)) return content.toString('base64');
  return Buffer.from(typeof content === 'string' ? content : JSON.stringify(content)).toString('base64');
}
