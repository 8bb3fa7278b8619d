/** Spells out control characters as JSON does, so that a name or a value cannot drive the terminal or forge a line. */
export function visible(text: string): string {
  return text.replace(/\p{Cc}/gu, (control) =>
    control === '\n' ? '\\n' : `\\u${control.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** The same for text of several lines. JSON keeps its meaning. */
export function visibleLines(text: string): string {
  return text.replace(/[^\P{Cc}\n]/gu, visible);
}
