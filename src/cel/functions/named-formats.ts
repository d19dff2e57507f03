// Kubernetes' named formats, as in `format.dns1123Label().validate(text)`.
import { spend } from '../budget.js';
import {
  dns1035LabelMistakes,
  dnsLabelMistakes,
  dnsSubdomainMistakes,
  labelValueMistakes,
  qualifiedNameMistakes,
} from './names.js';
import { isUrl } from './url.js';
import { Opaque, Optional, type Functions } from '../values.js';

/** Lists what is wrong with a text. */
type Validate = (text: string) => string[];
type Format = Opaque<string, Validate>;

const VALIDATE_STEPS = 5;

const UUID = /^[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}$/i;
const TIME_OF_DAY = /^([01]\d|2[0-3]):[0-5]\d:[0-5]\d(.\d+)?(z|[+-]\d\d:\d\d)$/;

/** For a `generateName`, which may end in a dash. Kubernetes puts one letter in place of its last two characters. */
function asPrefix(validate: Validate): Validate {
  return (text) => validate(text.length > 1 && text.endsWith('-') ? `${text.slice(0, -2)}a` : text);
}

function unless(isValid: (text: string) => boolean, mistake: string): Validate {
  return (text) => (isValid(text) ? [] : [mistake]);
}

function isDate(text: string): boolean {
  // Date takes 30 February for 2 March, so see whether it gives the same day back.
  return /^\d{4}-\d\d-\d\d$/.test(text) && new Date(text).toJSON()?.startsWith(text) === true;
}

function isDateTime(text: string): boolean {
  const [date = '', time = ''] = text.toLowerCase().split('t', 2);
  return isDate(date) && TIME_OF_DAY.test(time);
}

const isBase64 = (text: string): boolean => text.length % 4 === 0 && /^[A-Za-z0-9+/]+={0,2}$/.test(text);

const VALIDATORS: Record<string, Validate> = {
  dns1123Label: dnsLabelMistakes,
  dns1123Subdomain: dnsSubdomainMistakes,
  dns1035Label: dns1035LabelMistakes,
  dns1123LabelPrefix: asPrefix(dnsLabelMistakes),
  dns1123SubdomainPrefix: asPrefix(dnsSubdomainMistakes),
  dns1035LabelPrefix: asPrefix(dns1035LabelMistakes),
  qualifiedName: qualifiedNameMistakes,
  labelValue: labelValueMistakes,
  uri: unless(isUrl, 'invalid URI'),
  uuid: unless((text) => UUID.test(text), 'does not match the UUID format'),
  byte: unless(isBase64, 'invalid base64'),
  date: unless(isDate, 'invalid date'),
  datetime: unless(isDateTime, 'invalid datetime'),
};

const FORMATS = new Map(Object.entries(VALIDATORS).map(([name, each]) => [name, new Opaque('Format', name, each)]));

export const NAMED_FORMATS: Functions = {
  ...Object.fromEntries([...FORMATS].map(([name, format]) => [`format::${name}(): Format`, () => format])),
  'format::named(string): optional_type': (name: string) => Optional.of(FORMATS.get(name)),
  'Format.validate(string): optional_type': ({ detail: validate }: Format, text: string) => {
    spend(VALIDATE_STEPS);
    const mistakes = validate(text);
    return Optional.of(mistakes.length > 0 ? mistakes : undefined);
  },
};
