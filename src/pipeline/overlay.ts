/** A source or a target with some methods replaced. It keeps every other, also those that only some of them have. */
export function overlay<T extends object>(original: T, replaced: Partial<NoInfer<T>>): T {
  return new Proxy(original, {
    get(_, name) {
      const member: unknown = replaced[name as keyof T] ?? original[name as keyof T];
      return typeof member === 'function' ? member.bind(original) : member;
    },
  });
}
