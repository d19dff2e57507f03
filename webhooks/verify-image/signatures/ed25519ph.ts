// The build replaces this file with a bundle of the little that it exports, so that nobody has to install the library.
export { ed25519ph } from '@noble/curves/ed25519.js';
