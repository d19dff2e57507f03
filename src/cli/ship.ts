import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { builtIns } from '../../webhooks/index.js';
import type { Registry } from '../admission/registry.js';
import { InputError } from '../base/errors.js';
import type { ConfigSource } from '../config/config.js';
import type { Environment } from '../config/settings.js';
import type { Log } from '../contract/context.js';
import { writeFolder } from '../manifests/folders.js';
import { CONFIG_FILE, ship, type Shipment, type UsedManifests } from '../manifests/shipment.js';
import { withNeco } from './compat/neco-settings.js';
import { loadRegistry, readConfigSource, type RegistryFlags } from './registry.js';
import { terminalLog } from './terminal.js';

/** Packs a configuration, and loads it as a Pod would: from the packed files alone, with the Pod's variables. */
export async function shipConfiguration(
  flags: RegistryFlags,
  env: Environment,
): Promise<{ shipment: Shipment; registry: Registry }> {
  const source = await sourceToShip(flags, env);
  let shipment: Shipment;
  let registry: Registry;
  // The original is loaded only if a handler reads manifests. Its warnings then stand for those of the packed copy.
  let original: Registry | undefined;
  const usedBy: UsedManifests = async (key) => {
    original ??= await loadRegistry(flags, { env, log: terminalLog });
    const lists = original.handlers.filter((one) => one.key === key).map(({ behaviour }) => behaviour.usedManifests);
    return lists.length > 0 && lists.every((list) => list !== undefined) ? lists.flat() : undefined;
  };
  try {
    shipment = await ship(source, builtIns, usedBy);
    registry = await loadShipment(shipment, source, flags.namespace, { env, log: original ? undefined : terminalLog });
  } catch (error) {
    // If the original has a mistake too, loading it reports that with the user's own file and line.
    await loadRegistry(flags, { env });
    throw error;
  }
  if (registry.handlers.length === 0) {
    throw new InputError(`${source.locate(['handlers'])}: handlers: is empty, so usher would not start; list one`);
  }
  return { shipment, registry };
}

/**
 * The configuration with neco-admission's flags written into it. Its variables stay variables, so they can be unset.
 */
async function sourceToShip(flags: RegistryFlags, { USHER_MODE_IMAGE_PREFIX }: Environment): Promise<ConfigSource> {
  const { source, settings } = await withNeco(await readConfigSource(flags), flags, { USHER_MODE_IMAGE_PREFIX });
  for (const { handler, options } of settings) {
    const entry = source.config.handlers[handler];
    source.config.handlers[handler] = { ...entry, options: { ...entry?.options, ...options } };
  }
  return source;
}

async function loadShipment(
  shipment: Shipment,
  packedFrom: ConfigSource,
  namespace: string | undefined,
  options: { env: Environment; log: Log | undefined },
): Promise<Registry> {
  const folder = await mkdtemp(join(tmpdir(), 'usher-install-'));
  try {
    await writeFolder(folder, Object.fromEntries(shipment));
    return await loadRegistry({ config: join(folder, CONFIG_FILE), namespace }, { ...options, packedFrom });
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    throw new InputError(
      `usher would not start in a Pod: ${error.message.replaceAll(`${folder}/`, '')}\n` +
        'A Pod gets only what handlers import, and the files of options whose schema says "format: path".',
    );
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
