import type { Handler } from '../contract/handler.js';
import { behaviourOf } from './behaviour.js';
import { Capability, handlerNameOf } from './capability.js';
import type { Hooks } from './hooks.js';
import type { ModuleOptions } from './part.js';
import { currentScope, type Load } from './scope.js';
import { checkedConfig, isGrantable, setVariables, type ModuleConfig } from './settings.js';

interface PackageJson {
  description?: string;
  pepr: ModuleConfig;
}

/** A Pepr module: capabilities in order, with their settings. Making one starts nothing. */
export class PeprModule {
  readonly config: ModuleConfig;
  readonly capabilities: Capability[];
  readonly hooks: Hooks;
  /** One handler for each capability. They share the module's entry in `usher.yaml`. */
  readonly handlers: Handler[];

  constructor(
    packageJson: PackageJson,
    capabilities: Capability[] = [],
    options: Hooks & { deferStart?: boolean } = {},
  ) {
    this.config = checkedConfig(packageJson?.pepr);
    const stray = capabilities.findIndex((capability) => !(capability instanceof Capability));
    if (stray >= 0) throw new Error(`item ${stray + 1} of the list given to PeprModule is not a Capability`);
    setVariables(this.config);
    this.hooks = options;
    // A module with no capability may still have top-level code to run, which needs a handler to belong to.
    this.capabilities = capabilities.length > 0 ? [...capabilities] : [new Capability({ name: this.config.uuid })];

    const names = this.capabilities.map(({ spelling }) => handlerNameOf(spelling));
    this.handlers = this.capabilities.map((capability, index) => ({
      // Pepr lets two capabilities have one name.
      name: names.indexOf(names[index]!) === index ? names[index]! : `${names[index]!.slice(0, 45)}-${index + 1}`,
      description: capability.description,
      options: capability.options,
      get crds() {
        return capability.crds;
      },
      setup: (options, site) => behaviourOf(capability, options as ModuleOptions, site, this),
    }));

    const load = currentScope()?.load;
    load?.modules.push(this);
    if (this.config.includedFiles?.length) {
      load?.warnings.push(
        'an install does not ship pepr.includedFiles; add them to the image, in its working directory',
      );
    }
    for (const [index, rule] of this.config.rbac?.entries() ?? []) {
      if (isGrantable(rule)) continue;
      load?.warnings.push(`package.json: pepr.rbac[${index}] is not granted; name its groups and resources, with no *`);
    }
  }

  /** Does nothing, since usher's server runs the module. It is there for modules that use `deferStart`. */
  start = (): void => {};
}

export function handlersOf({ modules }: Load): Handler[] {
  return (modules as PeprModule[]).flatMap(({ handlers }) => handlers);
}
