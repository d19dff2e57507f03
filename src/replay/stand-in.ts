import { freeze } from '../base/json-text.js';
import type { Unstructured } from '../kube/objects.js';
import type { AdmissionRequest } from '../kube/request.js';

/** Takes the place of an old object that the log has not shown, and tells whether a verdict rests on it. */
export class StandIn {
  readonly #object: Unstructured;
  /** Whether anything but its type and its name has been read. */
  wasRead = false;

  constructor(guess: Unstructured) {
    // The engine reads the finalizers of every update, to let their removal pass.
    const metadata = this.#watched({ ...guess.metadata }, ['name', 'namespace', 'finalizers']);
    this.#object = this.#watched({ ...guess, metadata }, ['apiVersion', 'kind', 'metadata']);
  }

  /** The request with this as its old object. It is frozen here, since the engine's deep freeze would read all of it. */
  asOldObjectOf(request: AdmissionRequest): AdmissionRequest {
    return Object.freeze({ ...freeze(request), oldObject: this.#object });
  }

  #watched<T extends object>(fields: T, known: string[]): T {
    const note = (key: string | symbol): void => {
      if (typeof key === 'string' && !known.includes(key)) this.wasRead = true;
    };
    return new Proxy(Object.freeze(fields), {
      get(target, key) {
        note(key);
        return Reflect.get(target, key);
      },
      has(target, key) {
        note(key);
        return Reflect.has(target, key);
      },
      ownKeys(target) {
        note('*');
        return Reflect.ownKeys(target);
      },
      getOwnPropertyDescriptor(target, key) {
        note(key);
        return Reflect.getOwnPropertyDescriptor(target, key);
      },
    });
  }
}
