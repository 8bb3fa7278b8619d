import { createInterface } from 'node:readline/promises';
import { FirnError } from '../core/error.ts';

/** Lines of a starter that have been decided, or whose value suits a first run. */
const SETTLED = /^(#|$|firn\.(source|target|batch\.interval)=)/;
const PLACEHOLDER = /<(\w+)>(?::(\d+))?/g;

/** Asks on the terminal. A question that is asked again offers its last answer. */
export class Interview {
  readonly #answers = new Map<string, string>();

  async ask(question: string, usual?: string): Promise<string> {
    const offered = this.#answers.get(question) ?? usual;
    for (;;) {
      const terminal = createInterface({ input: process.stdin, output: process.stderr });
      const typed = await terminal
        .question(`${question}${offered ? ` [${offered}]` : ''}: `)
        .catch(interrupted)
        .finally(() => terminal.close());
      const answer = typed.trim() || offered;
      if (!answer) continue;
      this.#answers.set(question, answer);
      return answer;
    }
  }

  async choose(question: string, choices: readonly string[], usual: string): Promise<string> {
    for (;;) {
      const answer = (await this.ask(`${question} (${choices.join(', ')})`, usual)).toLowerCase();
      if (choices.includes(answer)) return answer;
    }
  }

  /** Fills in a starter file. The source's password is returned apart, for the secret store. */
  async fill(starter: string, passwordReference: string): Promise<{ text: string; password: string }> {
    const lines: string[] = [];
    let password = '';
    for (const line of starter.split('\n')) {
      const [key = '', value = ''] = line.split(/=(.*)/);
      if (SETTLED.test(line)) lines.push(line);
      else if (key === 'firn.source.password') {
        password = await askPassword();
        lines.push(password ? `${key}=${passwordReference}` : `#${line}`);
      } else lines.push(`${key}=${await this.#valueOf(key, value)}`);
    }
    return { text: lines.join('\n'), password };
  }

  async #valueOf(key: string, template: string): Promise<string> {
    const placeholders = [...template.matchAll(PLACEHOLDER)];
    if (placeholders.length === 0) return this.ask(key, template);
    const subject = key.split('.')[1];
    let value = template;
    for (const [placeholder, name, port] of placeholders) {
      const answer = await this.ask(`The ${subject} ${name}`);
      const escaped = template.includes('://') && name !== 'host' ? encodeURIComponent(answer) : answer;
      const filled = port ? `${escaped}:${await this.ask(`The ${subject} port`, port)}` : escaped;
      value = value.replace(placeholder, () => filled);
    }
    return value;
  }
}

async function askPassword(): Promise<string> {
  const { default: password } = await import('@inquirer/password');
  return password({ message: 'The source password, if it has one:' }, { output: process.stderr }).catch(interrupted);
}

function interrupted(): never {
  throw new FirnError('USAGE', 'Interrupted', { fix: 'Run firn init again.' });
}
