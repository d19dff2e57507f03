// Reads the two headers of a registry's answers that have a grammar.

/** How a registry wants to be logged in to. */
export type Challenge = { scheme: 'basic' } | { scheme: 'bearer'; realm: string; service?: string };

/** A scheme, or a parameter with its quoted or bare value. */
const CHALLENGE_PART = /([\w-]+)(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,"]*)))?/g;

/** Reads `WWW-Authenticate`, which may list several challenges. Bearer is preferred. */
export function challengeIn(header: string = ''): Challenge | undefined {
  const offers = new Map<string, Map<string, string>>();
  let parameters: Map<string, string> | undefined;
  for (const [, name = '', quoted, bare] of header.matchAll(CHALLENGE_PART)) {
    const value = quoted?.replace(/\\(.)/g, '$1') ?? bare;
    if (value === undefined) {
      parameters = new Map();
      offers.set(name.toLowerCase(), parameters);
    } else {
      parameters?.set(name.toLowerCase(), value);
    }
  }
  const realm = offers.get('bearer')?.get('realm');
  if (realm) return { scheme: 'bearer', realm, service: offers.get('bearer')?.get('service') };
  return offers.has('basic') ? { scheme: 'basic' } : undefined;
}

/** The address of the next page in a `Link` header, as it is written there. */
export function nextPageIn(header: string = ''): string | undefined {
  for (const link of header.split('<').slice(1)) {
    const [address, parameters = ''] = link.split('>');
    if (/\brel="?next\b/i.test(parameters)) return address;
  }
  return undefined;
}
