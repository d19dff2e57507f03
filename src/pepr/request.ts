import { isPlainObject, own, setOwn } from '../base/json.js';
import { annotationOf, labelOf, type KubeObject } from '../kube/objects.js';
import type { AdmissionRequest } from '../kube/request.js';

export interface ValidateResponse {
  allowed: boolean;
  statusMessage?: string;
  statusCode?: number;
  warnings?: string[];
}

export type DeepPartial<T> = { [K in keyof T]?: DeepPartial<T[K]> };

// The methods are properties, because modules destructure the request: `({ Raw, Deny }) => …`.
class PeprRequest<T extends KubeObject> {
  constructor(
    /** The object; on DELETE the stored one. */
    public Raw: T,
    readonly Request: AdmissionRequest<T>,
  ) {}

  get OldResource(): T | undefined {
    return this.Request.oldObject ?? undefined;
  }

  get IsDryRun(): boolean {
    return this.Request.dryRun === true;
  }

  get PermitSideEffects(): boolean {
    return !this.IsDryRun;
  }

  HasLabel = (key: string): boolean => labelOf(this.Raw, key) !== undefined;
  HasAnnotation = (key: string): boolean => annotationOf(this.Raw, key) !== undefined;
}

export class PeprValidateRequest<T extends KubeObject> extends PeprRequest<T> {
  Approve = (warnings?: string[]): ValidateResponse => ({ allowed: true, warnings });

  Deny = (statusMessage?: string, statusCode?: number, warnings?: string[]): ValidateResponse => ({
    allowed: false,
    statusMessage,
    statusCode,
    warnings,
  });
}

export class PeprMutateRequest<T extends KubeObject> extends PeprRequest<T> {
  /** Merges maps, and replaces lists. */
  Merge = (fields: DeepPartial<T>): void => {
    // Merge a copy. A module may pass the same constant for every object, and later edits must not reach that.
    this.Raw = merge(this.Raw, structuredClone(fields)) as T;
  };

  SetLabel = (key: string, value: string): this => this.#set('labels', key, value);
  SetAnnotation = (key: string, value: string): this => this.#set('annotations', key, value);
  RemoveLabel = (key: string): this => this.#remove('labels', key);
  RemoveAnnotation = (key: string): this => this.#remove('annotations', key);

  #set(map: 'labels' | 'annotations', key: string, value: string): this {
    setOwn(((this.Raw.metadata ??= {})[map] ??= {}), key, value);
    return this;
  }

  #remove(map: 'labels' | 'annotations', key: string): this {
    delete this.Raw.metadata?.[map]?.[key];
    return this;
  }
}

function merge(base: unknown, fields: unknown): unknown {
  if (!isPlainObject(base) || !isPlainObject(fields)) return fields;
  const merged = { ...base };
  for (const [key, value] of Object.entries(fields)) setOwn(merged, key, merge(own(base, key), value));
  return merged;
}
