import type { Exception } from '../admission/exceptions.js';
import type { OutboundPolicy } from '../contract/fetch.js';
import type { Permission } from '../contract/install.js';
import type { Mode } from '../admission/binding.js';
import type { EntrySettings } from '../admission/group-settings.js';
import type { WorkloadKind } from '../kube/workloads.js';
import { problemsOfOutbound } from '../outbound/policy.js';
import { CONFIG_SCHEMA } from './config-schema.js';
import { mergeFiles, type Holder, type Layer } from './merge.js';
import { isRecord } from '../base/json.js';
import { InputError } from '../base/errors.js';
import { compileSchema, formatPath, type Problem } from '../base/schema.js';
import type { Path } from '../base/yaml.js';

/** What the configuration says about one key under `handlers`. */
export interface HandlerEntry extends EntrySettings {
  /** The handler that this entry is an instance of: a built-in, a path or a package. Default: the entry's key. */
  use?: string;
  mode?: Mode;
  options?: Record<string, unknown> | null;
  /** RBAC rules beyond those that the handler declares. */
  permissions?: Permission[];
}

/** The content of `usher.yaml`. */
export interface Config {
  version: 1;
  /** Files and folders that are merged before this file. */
  include?: string[] | null;
  handlers?: Record<string, HandlerEntry | null>;
  exceptions?: Omit<Exception, 'location'>[] | null;
  excludeNamespaces?: string[] | null;
  workloadKinds?: WorkloadKind[] | null;
  outbound?: OutboundPolicy | null;
  annotateMutations?: boolean;
}

/** One file of a configuration. */
export type ConfigFile = Layer<Partial<Config>>;

/** What the files of a configuration say together. */
export type MergedConfig = Omit<Config, 'include'> & Required<Pick<Config, 'handlers'>>;

/** A configuration that fits the schema, merged from its files, and where each part came from. */
export interface ConfigSource {
  config: MergedConfig;
  /** The folder of the last file. The paths among the keys of `handlers` start there. */
  directory: string;
  /** Says where the value at a path of `config` stands. */
  locate: (path: Path) => string;
  /** Each file that holds a value of `config`, or its nearest ancestor, in order. The last one decides the value. */
  holdersOf: (path: Path) => Holder[];
}

/** Checks the content of a configuration that includes no file. */
export function checkConfig(value: unknown, directory: string, locate: ConfigFile['locate']): ConfigSource {
  return sourceOf([checkFile(value, directory, locate, true)]);
}

/** Checks one file by itself. One that `isAlone` is the whole configuration, but for what it includes. */
export function checkFile(
  value: unknown,
  directory: string,
  locate: ConfigFile['locate'],
  isAlone: boolean,
): ConfigFile {
  // Beside other files, one that holds only exceptions needs no `version`.
  const isForExceptions = !isAlone && isRecord(value) && value.version === undefined;
  if (isForExceptions) {
    const message = 'a file without "version" may hold only exceptions; move this key, or add "version: 1"';
    const others = Object.keys(value).filter((key) => key !== 'exceptions');
    refuseProblems(
      others.map((key) => ({ path: [key], message })),
      locate,
    );
  }
  refuseProblems(compileSchema(CONFIG_SCHEMA)(isForExceptions ? { ...value, version: 1 } : value), locate);
  const content = value as Partial<Config>;
  refuseProblems(problemsOfOutbound(content.outbound), locate);
  return { content, directory, locate };
}

/** Merges checked files into one configuration. */
export function sourceOf(files: ConfigFile[]): ConfigSource {
  const { content, holdersOf } = mergeFiles(files);
  const locate = (path: Path): string => {
    const holder = holdersOf(path).at(-1)!;
    return holder.locate(holder.path);
  };
  if (!content.handlers) {
    refuseProblems(
      [{ path: ['handlers'], message: 'is missing; list the handlers that run, or include a file that does' }],
      locate,
    );
  }
  return { config: content as MergedConfig, directory: files.at(-1)!.directory, locate, holdersOf };
}

/** Throws an error that lists every problem of a merged configuration, if there is any. */
export function refuseInSource(problems: Problem[], source: ConfigSource): void {
  const lines = new Set(problems.map((problem) => describeInSource(problem, source)));
  if (lines.size > 0) throw new InputError([...lines].join('\n'));
}

/** Describes a problem with a merged configuration by the line and the key that it has in its own file. */
export function describeInSource({ path, message }: Problem, source: ConfigSource): string {
  const holder = source.holdersOf(path).at(-1)!;
  return describeProblem({ path: holder.path, message }, holder.locate);
}

/** Throws an error that lists every problem, if there is any. */
export function refuseProblems(problems: Problem[], locate: ConfigSource['locate']): void {
  if (problems.length === 0) return;
  const lines = new Set(problems.map((problem) => describeProblem(problem, locate)));
  throw new InputError([...lines].join('\n'));
}

/** Writes a problem as `file:line: key: what is wrong; how to fix it`. */
export function describeProblem({ path, message }: Problem, locate: ConfigSource['locate']): string {
  return [locate(path), formatPath(path), message].filter(Boolean).join(': ');
}
