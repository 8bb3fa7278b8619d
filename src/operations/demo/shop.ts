export type Row = Readonly<Record<string, string | number | null>> & { readonly id: number };
export type ShopTable = 'products' | 'customers' | 'orders';

export interface ShopChange {
  readonly table: ShopTable;
  readonly before?: Row;
  /** For an update, the key and the changed columns only, as GoldenGate sends them by default. */
  readonly after?: Row;
}

const PRODUCTS = ['Ice axe', 'Crampons', 'Rope, 60 m', 'Headlamp', 'Snow shovel', 'Helmet', 'Stove', 'Goggles'];
const NAMES = ['Ada', 'Björn', 'Chloé', 'Dev', 'Emeka', 'Fatima', "O'Neill", 'Søren', '雪乃', 'Zoë'];
const CITIES = ['Chamonix', 'Tromsø', 'Zermatt', 'Sapporo', 'Banff', null];
const STAGES = ['placed', 'paid', 'packed', 'shipped', 'delivered'];

/** A shop that trades at random, the same way each time, and knows what its tables hold. */
export class Shop {
  readonly tables: Readonly<Record<ShopTable, Map<number, Row>>> = {
    products: new Map(),
    customers: new Map(),
    orders: new Map(),
  };
  readonly #open: number[] = [];
  #changes: ShopChange[] = [];
  #lastOrder = 0;
  #seed = 2024;

  /** The changes of the next transaction. */
  trade(): ShopChange[] {
    this.#changes = [];
    const luck = this.#below(100);
    if (this.tables.products.size === 0) this.#stockUp();
    else if (luck < 2 || this.tables.customers.size === 0) this.#welcome();
    else if (luck < 4) this.#update('customers', this.#any('customers').id, { city: this.#pick(CITIES) });
    else if (luck < 20 || this.#open.length === 0) this.#sell();
    else if (luck < 22) this.#cancel();
    else this.#advance();
    return this.#changes;
  }

  #stockUp(): void {
    for (const [i, name] of PRODUCTS.entries()) {
      this.#insert('products', { id: i + 1, name, price_cents: 1995 + 500 * this.#below(30), stock: 5000 });
    }
  }

  #welcome(): void {
    const id = this.tables.customers.size + 1;
    this.#insert('customers', { id, name: this.#pick(NAMES), city: this.#pick(CITIES) });
  }

  #sell(): void {
    const product = this.#any('products');
    const quantity = 1 + this.#below(3);
    const id = ++this.#lastOrder;
    const total_cents = quantity * Number(product.price_cents);
    const customer_id = this.#any('customers').id;
    this.#insert('orders', { id, customer_id, product_id: product.id, quantity, total_cents, status: 'placed' });
    this.#update('products', product.id, { stock: Number(product.stock) - quantity });
    this.#open.push(id);
  }

  #cancel(): void {
    const before = this.#row('orders', this.#takeOpen());
    const product = this.#row('products', Number(before.product_id));
    this.tables.orders.delete(before.id);
    this.#changes.push({ table: 'orders', before });
    this.#update('products', product.id, { stock: Number(product.stock) + Number(before.quantity) });
  }

  #advance(): void {
    const order = this.#row('orders', this.#takeOpen());
    const next = STAGES.indexOf(String(order.status)) + 1;
    this.#update('orders', order.id, { status: STAGES[next] ?? null });
    if (next < STAGES.length - 1) this.#open.push(order.id);
  }

  #insert(table: ShopTable, after: Row): void {
    this.tables[table].set(after.id, after);
    this.#changes.push({ table, after });
  }

  #update(table: ShopTable, id: number, changed: Omit<Row, 'id'>): void {
    this.tables[table].set(id, { ...this.#row(table, id), ...changed });
    this.#changes.push({ table, before: { id }, after: { id, ...changed } });
  }

  #takeOpen(): number {
    return this.#open.splice(this.#below(this.#open.length), 1)[0] as number;
  }

  #row(table: ShopTable, id: number): Row {
    return this.tables[table].get(id) as Row;
  }

  #any(table: 'products' | 'customers'): Row {
    return this.#row(table, 1 + this.#below(this.tables[table].size));
  }

  #pick<T>(items: readonly T[]): T {
    return items[this.#below(items.length)] as T;
  }

  /** Lehmer's generator, as `Math.random` takes no seed. */
  #below(limit: number): number {
    this.#seed = (this.#seed * 48_271) % 2_147_483_647;
    return this.#seed % limit;
  }
}
