// The half of Pepr that runs beside the reviews: Watch, Reconcile, Finalize, the Store and schedules.
//
// Call a module's code with `runIn({ link: part.link, reconcile }, …)` from scope.ts, and pass what it throws through
// `errorOf` from calls.ts. Before any write on its behalf, ask `mayWrite(currentScope())`. The mutator that adds the
// finalizer is in actions.ts.
import type { Behaviour } from '../../contract/handler.js';
import type { KubeObject } from '../../kube/objects.js';
import type { WatchPhase } from '../binding.js';
import type { Query } from '../fluent/query.js';
import type { Part } from '../part.js';

function unsupported(feature: string): never {
  throw new Error(`Pepr's ${feature} is not supported`);
}

/** What one capability has of the runtime. It is made with the capability, before the module is known. */
export class CapabilityRuntime {
  constructor(readonly spelling: string) {}

  get Store(): never {
    return unsupported('Store');
  }

  get ScheduleStore(): never {
    return unsupported('ScheduleStore');
  }

  get OnSchedule(): never {
    return unsupported('OnSchedule');
  }

  /** What the capability's handler does and needs beside its rules. */
  behaviourOf({ bindings }: Part): Omit<Behaviour, 'rules' | 'metrics'> {
    const watching = bindings.find(({ type }) => type !== 'Mutate' && type !== 'Validate');
    return watching ? unsupported(watching.type) : {};
  }
}

/** `K8s(…).Watch(callback, options)`. Top-level code may await its `start()` before any server runs. */
export const watchQuery: (
  query: Query,
  callback: (object: KubeObject, phase: WatchPhase) => unknown,
  options?: object,
) => unknown = () => unsupported('K8s().Watch');
