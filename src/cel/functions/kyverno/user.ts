import type { Functions } from '../../values.js';

export const USER: Functions = {
  // Both fields are empty for a user who is no ServiceAccount.
  'parseServiceAccount(string): map': (username: string) => {
    const [, namespace = '', name = ''] = /^system:serviceaccount:([^:]*):(.*)$/s.exec(username) ?? [];
    return new Map([
      ['Name', name],
      ['Namespace', namespace],
    ]);
  },
};
