import type { EntrySettings } from '../admission/group-settings.js';
import type { Site } from '../contract/site.js';

/** What `usher.yaml` sets for the handler of a site. The Pepr layer needs it, so that the file wins over `package.json`. */
export const entryOfSite = new WeakMap<Site, EntrySettings>();
