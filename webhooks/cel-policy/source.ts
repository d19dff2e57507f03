import { compileSchema, formatPath, type Manifest, type Unstructured } from '../../src/sdk.js';

export type Path = (string | number)[];

/** An object from the files, and what has been found wrong with it. */
export class Source<Spec = unknown> {
  readonly object: Unstructured;
  readonly name: string;
  readonly kind: string;
  /** The API group, which is `''` for the core group. */
  readonly group: string;
  /** Why it cannot run. Each names the file, the line, the object and the field. */
  readonly complaints: string[] = [];
  /** What its author should know although it runs. */
  readonly warnings: string[] = [];

  constructor(readonly manifest: Manifest) {
    const { apiVersion = '', kind = '', metadata } = manifest.object;
    this.object = manifest.object;
    this.name = metadata?.name ?? '';
    this.kind = kind;
    this.group = apiVersion.includes('/') ? apiVersion.split('/')[0]! : '';
  }

  /** Its type holds only once `fits` has said so. */
  get spec(): Spec {
    return this.object.spec as Spec;
  }

  /** `policies/a.yaml:12` */
  get place(): string {
    return `${this.manifest.file}:${this.manifest.lineOf([])}`;
  }

  /** Notes a mistake, or something that usher does not support, at a path in the object. */
  complain(path: Path, message: string): void {
    this.complaints.push(this.#describe(path, message));
  }

  warn(path: Path, message: string): void {
    this.warnings.push(this.#describe(path, message));
  }

  /**
   * Checks the object against a schema, and complains of each problem. An unknown key at a path that `isHarmless`
   * accepts draws only a warning.
   */
  fits<Checked>(schema: object, isHarmless?: (path: Path) => boolean): this is Source<Checked> {
    const earlier = this.complaints.length;
    for (const { path, message } of compileSchema(schema)(this.object)) {
      if (message.startsWith('unknown key') && isHarmless?.(path)) this.warn(path, `is ignored: ${message}`);
      else this.complain(path, message);
    }
    return this.complaints.length === earlier;
  }

  #describe(path: Path, message: string): string {
    const { file, lineOf } = this.manifest;
    return `${file}:${lineOf(path)}: ${this.kind} ${this.name}: ${formatPath(path)}: ${message}`;
  }
}
