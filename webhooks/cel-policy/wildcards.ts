export const hasWildcard = (pattern: string): boolean => /[*?]/.test(pattern);

/** Whether a text fits a pattern in which `*` stands for any characters, or none, and `?` for exactly one. */
export function fitsWildcard(pattern: string, text: string): boolean {
  let inPattern = 0;
  let inText = 0;
  // The last `*`, and where in the text it ends so far. Only that one is ever tried again, which bounds the work.
  let star: { inPattern: number; inText: number } | undefined;
  while (inText < text.length) {
    const wanted = pattern[inPattern];
    if (wanted === '*') {
      inPattern++;
      star = { inPattern, inText };
    } else if (wanted === '?' || wanted === text[inText]) {
      inPattern++;
      inText++;
    } else if (star) {
      star.inText++;
      ({ inPattern, inText } = star);
    } else {
      return false;
    }
  }
  while (pattern[inPattern] === '*') inPattern++;
  return inPattern === pattern.length;
}

export function fitsAny(patterns: string[], text: string): boolean {
  return patterns.some((pattern) => fitsWildcard(pattern, text));
}
