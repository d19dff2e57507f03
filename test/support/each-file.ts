// Loaded before every test file. The hook is set here, since files that share a process import a module only once.
import { afterAll } from 'vitest';
import { cleanUpFile } from './clean-ups.js';

afterAll(cleanUpFile);
