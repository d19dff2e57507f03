import { expect, test } from 'vitest';
import { ApiError } from '../../src/index.js';
import { engineFor } from '../support/engine.js';
import { creating, engineOf, handler } from '../support/handlers.js';

const nodes = { apiGroups: [''], resources: ['nodes'], verbs: ['get'] };

test.each(['ephemeral-storage', 'managed-resource'])('%s takes more permissions', async (name) => {
  const { registry } = await engineFor({ handlers: { [name]: { permissions: [nodes] } } });
  expect(registry.permissions).toContainEqual(nodes);
});

test.each(['apiGroups', 'resources', 'verbs'])('a wildcard among the %s is refused', async (key) => {
  const handlers = { 'ephemeral-storage': { permissions: [{ ...nodes, [key]: ['*'] }] } };
  await expect(engineFor({ handlers })).rejects.toThrow(`.permissions[0].${key}[0]: `);
});

test.each([
  [
    'deployments.apps is forbidden: User "usher" cannot list resource "deployments" in API group "apps" at the cluster scope',
    '; add {"apiGroups":["apps"],"resources":["deployments"],"verbs":["list"]} to the handler\'s permissions in usher.yaml',
  ],
  ['pods "web" is forbidden: exceeded quota: small', ''],
])('a 403 says what to add only if RBAC refused: %s', async (message, advice) => {
  const { validate } = await engineOf([
    handler('nosy', { validate: () => Promise.reject(new ApiError(403, message)) }),
  ]);
  expect((await validate(creating())).denials).toEqual([`nosy: could not decide: ${message}${advice}`]);
});
