// Finds the audit events in one line of a log, as the API server writes it or as a cloud wraps it.
import { isRecord, MAX_DEPTH } from '../base/json.js';
import { parseJson } from '../base/json-text.js';
import type { UserInfo } from '../kube/request.js';

/** What replay reads of an `audit.k8s.io/v1` Event. */
export interface AuditEvent {
  auditID?: string;
  level?: string;
  stage?: string;
  verb: string;
  requestURI?: string;
  user: UserInfo;
  impersonatedUser?: UserInfo;
  objectRef?: {
    apiGroup?: string;
    apiVersion?: string;
    resource?: string;
    subresource?: string;
    namespace?: string;
    name?: string;
  };
  responseStatus?: { code?: number };
  requestObject?: unknown;
  responseObject?: unknown;
  requestReceivedTimestamp?: string;
  stageTimestamp?: string;
  annotations?: Record<string, unknown>;
}

/** The keys under which a wrapper holds an event, a list of events or the JSON text of either. */
const WRAPPER_KEYS = [
  // An EventList, as the API server's audit webhook gets it.
  'items',
  // EKS, through CloudWatch Logs.
  'logEvents',
  'events',
  'message',
  '@message',
  // AKS, through Azure Monitor.
  'records',
  'properties',
  'log',
  'log_s',
];

/** The deepest nest of wrappers. AKS's has five levels: `records`, a list, `properties`, `log` and text. */
const MAX_WRAPPERS = 8;

/** The events in a line. Each part that holds none, such as a line that was cut off, is `undefined`. */
export function eventsIn(line: string): (AuditEvent | undefined)[] {
  // CloudWatch's exports put a time, and perhaps a stream's name, before the JSON.
  const json = line.replace(/^\d{4}-\d\d-\d\dT[^{]*/, '').trim();
  // Firehose writes its batches with nothing between them.
  const texts = json.startsWith('{"messageType"') ? json.split(/(?<=\})(?=\{"messageType")/) : [json];
  return texts.flatMap((text) => unwrap(text, MAX_WRAPPERS));
}

function unwrap(value: unknown, wrappersLeft: number): (AuditEvent | undefined)[] {
  if (wrappersLeft === 0) return [undefined];
  if (typeof value === 'string') return unwrap(parsed(value), wrappersLeft - 1);
  if (Array.isArray(value)) return value.flatMap((item) => unwrap(item, wrappersLeft - 1));
  if (!isRecord(value)) return [undefined];
  if ('verb' in value) return [isEvent(value) ? value : undefined];
  // CloudWatch sends these to see whether a subscription's destination answers.
  if (value.messageType === 'CONTROL_MESSAGE') return [];
  if ('AuditId' in value) return unwrap(eventOfRow(value), wrappersLeft - 1);
  const key = WRAPPER_KEYS.find((one) => one in value);
  return key ? unwrap(value[key], wrappersLeft - 1) : [undefined];
}

/** The parser's error is dropped, since it quotes the line, which may hold a Secret. */
function parsed(text: string): unknown {
  try {
    return parseJson(text, MAX_DEPTH + MAX_WRAPPERS);
  } catch {
    return undefined;
  }
}

/** The event in a row of the tables AKSAudit and AKSAuditAdmin. An export may give a column as JSON text. */
function eventOfRow(row: Record<string, unknown>): object {
  const column = (name: string): unknown =>
    (typeof row[name] === 'string' ? parsed(row[name]) : row[name]) ?? undefined;
  return {
    auditID: row.AuditId,
    level: row.Level,
    stage: row.Stage,
    verb: row.Verb,
    requestURI: row.RequestUri,
    requestReceivedTimestamp: row.RequestReceivedTime,
    stageTimestamp: row.StageReceivedTime,
    user: column('User'),
    impersonatedUser: column('ImpersonatedUser'),
    objectRef: column('ObjectRef'),
    responseStatus: column('ResponseStatus'),
    requestObject: column('RequestObject'),
    responseObject: column('ResponseObject'),
    annotations: column('Annotations'),
  };
}

/** Whether a value is a map in which these keys are text or absent. */
export function hasTexts(value: unknown, keys: string[]): value is Record<string, unknown> {
  return isRecord(value) && keys.every((key) => value[key] == null || typeof value[key] === 'string');
}

function isUser(value: unknown): boolean {
  return hasTexts(value, ['username']) && (value.groups == null || Array.isArray(value.groups));
}

function isEvent(value: Record<string, unknown>): value is Record<string, unknown> & AuditEvent {
  const { verb, user, impersonatedUser, objectRef } = value;
  return (
    typeof verb === 'string' &&
    hasTexts(value, ['auditID', 'level', 'stage', 'requestURI', 'requestReceivedTimestamp', 'stageTimestamp']) &&
    isUser(user) &&
    isUser(impersonatedUser ?? {}) &&
    hasTexts(objectRef ?? {}, ['apiGroup', 'apiVersion', 'resource', 'subresource', 'namespace', 'name'])
  );
}
