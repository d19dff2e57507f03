// Runs the steps in bench/steps, or those named, and prints one table. Exits 1 if a bound is missed or a step fails.
import { readdirSync } from 'node:fs';
import { IS_SMOKE_RUN } from './support/rounds.js';
import { requireTool } from './support/tools.js';

const folder = new URL('steps/', import.meta.url);
const available = readdirSync(folder)
  .filter((file) => file.endsWith('.js'))
  .map((file) => file.slice(0, -3))
  .sort();
const named = process.argv.slice(2).filter((arg) => arg !== '--smoke');
const unknown = named.filter((name) => !available.includes(name));
if (unknown.length > 0) {
  console.error(`no step named ${unknown.join(' or ')}; use one of: ${available.join(', ')}`);
  process.exit(2);
}

const figure = (value, unit) =>
  [Number(value).toLocaleString('en-US', { maximumFractionDigits: Math.abs(value) < 100 ? 2 : 0 }), unit]
    .join(' ')
    .trim();

function rowOf(step, { measure, value, range, atMost, atLeast, unit }) {
  const shown = figure(value, unit) + (range ? ` (${figure(range[0])} to ${figure(range[1])})` : '');
  const bounds = [
    ...(atLeast === undefined ? [] : [`at least ${figure(atLeast, unit)}`]),
    ...(atMost === undefined ? [] : [`at most ${figure(atMost, unit)}`]),
  ];
  if (IS_SMOKE_RUN && Number.isFinite(value)) return [step, measure, shown, bounds.join(', '), 'not judged'];
  const met = Number.isFinite(value) && value >= (atLeast ?? -Infinity) && value <= (atMost ?? Infinity);
  return [step, measure, shown, bounds.join(', '), !met ? 'missed' : bounds.length > 0 ? 'met' : ''];
}

const steps = [];
for (const name of named.length > 0 ? named : available) {
  steps.push({ name, ...(await import(new URL(`${name}.js`, folder))) });
}

// Look for every program that a step `needs` now, so that a missing one does not end a long run halfway.
for (const { name, needs = [] } of steps) {
  try {
    needs.forEach(requireTool);
  } catch (error) {
    console.error(`the step ${name} cannot run: ${error.message}`);
    process.exit(2);
  }
}

const rows = [];
// One after another, so that no step disturbs another's figures.
for (const { name: step, default: measure } of steps) {
  console.error(`running ${step}`);
  const started = performance.now();
  try {
    rows.push(...(await measure()).map((result) => rowOf(step, result)));
    console.error(`${step} took ${Math.round((performance.now() - started) / 1000)} s`);
  } catch (error) {
    console.error(error);
    rows.push([step, 'the step failed', '', '', 'missed']);
  }
}

const header = ['step', 'measure', 'value', 'bound', 'result'];
const widths = header.map((_, column) => Math.max(...[header, ...rows].map((row) => row[column].length)));
for (const row of [header, widths.map((width) => '-'.repeat(width)), ...rows]) {
  console.log(`| ${row.map((cell, column) => cell.padEnd(widths[column])).join(' | ')} |`);
}
process.exitCode = rows.some((row) => row.at(-1) === 'missed') ? 1 : 0;
