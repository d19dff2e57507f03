import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { linkedProject } from '../support/linked.js';
import { blocksOf, filesOf } from '../support/markdown.js';
import { moduleWith } from '../support/pepr-module.js';

/** Saves each file of a page and runs each `$ command`, in order. What the page shows must be in the output. */
async function follow(page, { cwd, sh }) {
  let commands = 0;
  for (const { language, code, file, content } of blocksOf(page)) {
    if (file) {
      mkdirSync(dirname(join(cwd, file)), { recursive: true });
      writeFileSync(join(cwd, file), content);
    } else if (language === 'console') {
      for (const step of code.split(/^\$ /m).slice(1)) {
        const [command, ...shown] = step.trimEnd().split('\n');
        const { code: exitCode, stdout } = await sh(command);
        for (const line of shown) expect(stdout, command).toContain(line);
        // The pages use `check` to show a denial.
        expect(exitCode, `${command}\n${stdout}`).toBe(command.includes('usher check') ? 1 : 0);
        commands++;
      }
    } else {
      // The install, which test/package runs.
      expect(code).toContain('usher init');
    }
  }
  return commands;
}

test('writing-handlers.md leads from usher init to tested handlers', { timeout: 240_000 }, async () => {
  const project = linkedProject();
  await project.sh('npx usher init');
  const first = filesOf('guides/writing-handlers.md')['handlers/team-label.ts'];
  expect(readFileSync(join(project.cwd, 'handlers/team-label.ts'), 'utf8')).toBe(first);
  expect(first.trimEnd().split('\n').length).toBeLessThanOrEqual(10);
  expect(await follow('guides/writing-handlers.md', project)).toBeGreaterThan(3);
});

test('from-pepr.md runs a module as it is', async () => {
  const owners = "When(a.ConfigMap).IsCreated().Validate((request) => request.Deny('needs a team label'));";
  expect(await follow('guides/from-pepr.md', linkedProject(moduleWith(owners)))).toBe(2);
});
