import { request } from 'node:https';
import { text } from 'node:stream/consumers';
import { stringifyJson } from '../../dist/src/base/json-text.js';
import { connect } from '../../dist/src/cluster/connection.js';

/**
 * Sends writes to the API server as dry runs. Unlike the product's client, it gives refusals and warnings as values.
 * `user` and `groups` are impersonated.
 */
export async function dryRunner({ kubeconfig }) {
  const connection = await connect(kubeconfig);
  return async (method, path, body, { user, groups = [] } = {}) => {
    const options = await connection.requestOptions(false);
    const headers = {
      ...options.headers,
      'content-type': method === 'PATCH' ? 'application/merge-patch+json' : 'application/json',
      ...(user && { 'impersonate-user': user }),
      ...(groups.length > 0 && { 'impersonate-group': groups }),
    };
    const response = await new Promise((resolve, reject) => {
      request(`${connection.server}${path}?dryRun=All`, { ...options, method, headers }, resolve)
        .on('error', reject)
        .end(body && stringifyJson(body));
    });
    const answer = JSON.parse(await text(response));
    const allowed = response.statusCode < 300;
    const warnings = (response.headersDistinct.warning ?? []).map((header) =>
      Buffer.from(header, 'latin1')
        .toString()
        .replace(/^299 - "|"$/g, '')
        .replace(/\\(.)/g, '$1'),
    );
    return { allowed, code: response.statusCode, warnings, ...(allowed ? { object: answer } : { status: answer }) };
  };
}

/** `Promise.all` over `items`, a few at a time. */
export async function inParallel(items, work, width = 8) {
  const results = [];
  let next = 0;
  const worker = async () => {
    for (let index = next++; index < items.length; index = next++) results[index] = await work(items[index]);
  };
  await Promise.all(Array.from({ length: width }, worker));
  return results;
}
