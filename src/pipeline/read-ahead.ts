/**
 * Passes on the items, and has the next one made while the caller works on this one. If the caller leaves early,
 * `hurry` is aborted, which must bring the item being made to an end. That item is waited for and thrown away.
 */
export async function* readAhead<T>(items: AsyncGenerator<T, void>, hurry: AbortController): AsyncGenerator<T, void> {
  let next = items.next();
  try {
    for (let item = await next; !item.done; item = await next) {
      next = items.next();
      // A failure is thrown when its turn comes, after the item in hand has been dealt with.
      next.catch(() => {});
      yield item.value;
    }
  } finally {
    hurry.abort();
    await next.catch(() => {});
    await items.return();
  }
}
