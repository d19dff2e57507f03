// Kubernetes' rules for names and labels. Each function lists what is wrong, in the API server's words, since a policy
// may show that list to a user.

const DNS_LABEL = '[a-z0-9]([-a-z0-9]*[a-z0-9])?';
const DNS_SUBDOMAIN = `${DNS_LABEL}(\\.${DNS_LABEL})*`;
const DNS_1035_LABEL = '[a-z]([-a-z0-9]*[a-z0-9])?';
const NAME_PART = '([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]';
const LABEL_VALUE = `(${NAME_PART})?`;

const ENDS = 'must start and end with an alphanumeric character';
const NAME_CHARACTERS = `alphanumeric characters, '-', '_' or '.', and ${ENDS}`;

function explained(rule: string, pattern: string, examples: string[]): string {
  const samples = examples.map((example) => `'${example}', `).join(' or ');
  return `${rule} (e.g. ${samples}regex used for validation is '${pattern}')`;
}

const NOT_A_LABEL = explained(
  `a lowercase RFC 1123 label must consist of lower case alphanumeric characters or '-', and ${ENDS}`,
  DNS_LABEL,
  ['my-name', '123-abc'],
);
const NOT_A_SUBDOMAIN = explained(
  `a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '-' or '.', and ${ENDS}`,
  DNS_SUBDOMAIN,
  ['example.com'],
);
const NOT_A_1035_LABEL = explained(
  "a DNS-1035 label must consist of lower case alphanumeric characters or '-', start with an alphabetic character, " +
    'and end with an alphanumeric character',
  DNS_1035_LABEL,
  ['my-name', 'abc-123'],
);
const NOT_A_NAME_PART = explained(`must consist of ${NAME_CHARACTERS}`, NAME_PART, ['MyName', 'my.name', '123-abc']);
const NOT_A_LABEL_VALUE = explained(
  `a valid label must be an empty string or consist of ${NAME_CHARACTERS}`,
  LABEL_VALUE,
  ['MyValue', 'my_value', '12345'],
);

// These test the same as the patterns above. They repeat no group, so a long text cannot exhaust the stack.
const hasSubdomainShape = (text: string): boolean => /^[-.a-z0-9]+$/.test(text) && !/(^|\.)[-.]|[-.]$|-\./.test(text);
const hasLabelShape = (text: string): boolean => hasSubdomainShape(text) && !text.includes('.');
const hasNameShape = (text: string): boolean => /^[-.\w]+$/.test(text) && !/^[-._]|[-._]$/.test(text);

function tooLong(text: string, limit: number): string[] {
  return Buffer.byteLength(text) > limit ? [`must be no more than ${limit} characters`] : [];
}

export function dnsLabelMistakes(text: string): string[] {
  const mistakes = tooLong(text, 63);
  if (!hasLabelShape(text)) mistakes.push(hasSubdomainShape(text) ? 'must not contain dots' : NOT_A_LABEL);
  return mistakes;
}

export function dnsSubdomainMistakes(text: string): string[] {
  const mistakes = tooLong(text, 253);
  if (!hasSubdomainShape(text)) mistakes.push(NOT_A_SUBDOMAIN);
  return mistakes;
}

export function dns1035LabelMistakes(text: string): string[] {
  const mistakes = tooLong(text, 63);
  if (!hasLabelShape(text) || /^\d/.test(text)) mistakes.push(NOT_A_1035_LABEL);
  return mistakes;
}

export function labelValueMistakes(text: string): string[] {
  const mistakes = tooLong(text, 63);
  if (text !== '' && !hasNameShape(text)) mistakes.push(NOT_A_LABEL_VALUE);
  return mistakes;
}

/** For the key of a label or an annotation: a name, perhaps after a subdomain and a slash. */
export function qualifiedNameMistakes(text: string): string[] {
  const parts = text.split('/', 3);
  if (parts.length === 3) {
    return [
      `a qualified name ${NOT_A_NAME_PART} with an optional DNS subdomain prefix and '/' (e.g. 'example.com/MyName')`,
    ];
  }
  const [name = '', prefix] = parts.reverse();
  const ofName = name === '' ? ['must be non-empty'] : tooLong(name, 63);
  if (!hasNameShape(name)) ofName.push(NOT_A_NAME_PART);
  const ofPrefix = prefix === '' ? ['must be non-empty'] : dnsSubdomainMistakes(prefix ?? 'none');
  return [...ofPrefix.map((mistake) => `prefix part ${mistake}`), ...ofName.map((mistake) => `name part ${mistake}`)];
}

export const isDnsLabel = (text: string): boolean => dnsLabelMistakes(text).length === 0;
export const isDnsSubdomain = (text: string): boolean => dnsSubdomainMistakes(text).length === 0;
