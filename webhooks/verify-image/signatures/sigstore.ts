// All that usher uses of Sigstore's libraries. The build replaces this file with a bundle of them, so that nobody has to
// install them: they declare a newer Node.js than usher needs, and npm would warn every user of that.
export { bundleFromJSON } from '@sigstore/bundle';
export { TrustedRoot } from '@sigstore/protobuf-specs';
export { toSignedEntity, toTrustMaterial, Verifier } from '@sigstore/verify';
