// What the Pod Security Standards and twenty CEL policies add to a validate review, and 250 policies to a start.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { podReview, POLICIES, withLab } from '../support/lab.js';
import { POD_POLICIES, writeLibrary } from '../support/policy-library.js';
import { acrossHeats, CLOSE_RACE, contendersOf, inHeats, interleave } from '../support/rounds.js';

export const needs = ['h2load'];

const LIBRARY_SIZE = 250;

// The recorded Pod passes every policy, so each check runs to its end.
const BODY = JSON.stringify(podReview());
const PRIVILEGED = BODY.replace('"allowPrivilegeEscalation":false', '"privileged":true');

const answer = async (server, text) => JSON.parse((await server.post('validate', text)).text).response;
const withCel = (path) => ({ ...POLICIES, 'cel-policy': { options: { paths: [path] } } });

export default async () => [...(await measureReviews()), ...(await measureStarts())];

async function raceReviews(lab) {
  const servers = {
    Pepr: await lab.peer('pepr'),
    plain: await lab.usher(POLICIES),
    restricted: await lab.usher({ ...POLICIES, 'pod-security': { options: { level: 'restricted' } } }),
    cel: await lab.usher(withCel(POD_POLICIES)),
  };
  for (const server of Object.values(servers)) {
    const { allowed, status } = await answer(server, BODY);
    assert.equal(allowed, true, status?.message);
  }
  for (const server of [servers.restricted, servers.cel]) {
    assert.equal((await answer(server, PRIVILEGED)).allowed, false);
  }

  return interleave(contendersOf(lab, servers, 'validate', BODY, 16), CLOSE_RACE);
}

async function measureReviews() {
  const over = acrossHeats(await inHeats(raceReviews));
  const ratio = (a, b) => over((round) => round[a].cpu / round[b].cpu);
  return [
    { measure: 'CPU, with / without restricted', ...ratio('restricted', 'plain'), atMost: 1.25 },
    { measure: 'CPU, with / without 20 CEL policies', ...ratio('cel', 'plain'), atMost: 2.2 },
    { measure: "CPU, 20 CEL policies / Pepr's one rule", ...ratio('cel', 'Pepr'), atMost: 1 },
  ];
}

async function measureStarts() {
  const starts = {
    none: () => withLab((lab) => start(lab, 0)),
    library: () => withLab((lab) => start(lab, LIBRARY_SIZE)),
  };
  const over = await interleave(starts, { warmUp: 1, rounds: 9, amount: 1 });
  const ratio = (figure) => over(({ none, library }) => library[figure] / none[figure]);
  return [
    { measure: `CPU until ready, with / without ${LIBRARY_SIZE} CEL policies`, value: ratio('cpu'), atMost: 3 },
    { measure: `Memory when ready, with / without ${LIBRARY_SIZE} CEL policies`, value: ratio('rss'), atMost: 1.6 },
  ];
}

/** Starts a server with `count` policies. Gives the CPU that it took, and its memory once the garbage is collected. */
async function start(lab, count) {
  const folder = join(lab.folder, 'policies');
  writeLibrary(folder, count);
  const server = await lab.usher(count > 0 ? withCel(folder) : POLICIES);
  const { cpu } = await server.usage();
  const { rss } = await server.usage('collect');
  assert.equal((await answer(server, BODY)).allowed, true);
  assert.equal((await answer(server, PRIVILEGED)).allowed, count === 0);
  return { cpu, rss };
}
