/** What REPLACEBADCHAR does with bytes that are not valid in their character set. `null` is for the whole value. */
export type BadCharacters = { readonly kind: 'replace'; readonly text: string } | { readonly kind: 'escape' | 'null' };

/** What a parameter file says about the text in a binary trail. */
export interface TrailText {
  /** Unless it `overrides`, it holds only where firn does not know the trail's own character set. */
  charset?: { readonly name: string; readonly overrides: boolean; readonly place: string };
  badCharacters?: BadCharacters;
}
