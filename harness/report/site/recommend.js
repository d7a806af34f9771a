// Picks each engine's best build for some GPUs. Every verdict was computed beforehand.
"use strict";

const NEVER = 1000;
const NEVER_PASSED = 100; // after every build that is not known to be broken somewhere
const PORTABLE = 20; // a card's own back end is the faster one, so Vulkan comes after it
const UNTRIED = { rank: 99, kind: "not-run", label: "not run", basis: "", reason: "It has not been run yet.", fix: "" };

// A Windows or WSL driver such as 576.02 belongs to the branch below it.
const branchOf = (driver) => Number(driver) - (Number(driver) % 5);
const rankOf = (advice) => advice.rank ?? NEVER;
const worst = (all) => all.reduce((a, b) => (rankOf(b) > rankOf(a) ? b : a));

function measuredOn(build, gpu, driver) {
  const runs = build.measured.filter((run) => run.gpu === gpu && (!driver || run.driver === branchOf(driver)));
  const said = (run) => (run.driver ? `measured with driver ${run.driver}` : "measured");
  return runs.map((run) => ({ ...PICKER.advice[run.advice], column: run.column, basis: said(run) }));
}

// The first entry of a series is the rules' answer for no driver in particular.
function forecastsOn(build, gpu, driver) {
  const series = PICKER.series[build.series[PICKER.cards[gpu]]];
  const place = driver ? Math.max(0, PICKER.drivers.findLastIndex((each) => each <= driver)) + 1 : 0;
  return { forecast: PICKER.advice[series[place] ?? series[0]], withAnyDriver: PICKER.advice[series[0]] };
}

function adviceOn(build, gpu, driver) {
  const measured = measuredOn(build, gpu, driver);
  if (measured.length) return worst(measured);
  if (!build.series) return UNTRIED;
  const { forecast, withAnyDriver } = forecastsOn(build, gpu, driver);
  // Emulation had another GPU's driver, so it answers no objection and no doubt about this one.
  const doubtsDriver = forecast.kind === "unsure" && withAnyDriver.kind !== "unsure";
  if (forecast.kind === "should-fail" || doubtsDriver) return forecast;
  const run = build.emulated.find((each) => each.gpu === gpu);
  const advice = run ? { ...PICKER.advice[run.advice], column: run.column } : forecast;
  const applies = (allowed, found) => !allowed.length || allowed.includes(found);
  const known = build.knownFailures.find((rule) => applies(rule.gpus, gpu) && applies(rule.drivers, branchOf(driver)));
  if (!known || advice.rank === null) return advice;
  return { rank: null, kind: "should-fail", label: "✗ known failure", basis: "stated in the matrix", reason: known.reason ?? "", fix: "" };
}

// Wrong output on one device counts on all, but for those where the same model was seen to pass.
function givesWrongOutput(build, devices) {
  const reaches = (bug, device) => !bug.passes_on.includes(device) && (!bug.only_on.length || bug.only_on.includes(device));
  return build.bugs.some((bug) => bug.wrong_output && devices.some((device) => reaches(bug, device)));
}

// Returns an engine's builds with their advice, the best first; `best` may be a CPU build, or none.
function recommend(builds, gpus, driver) {
  const suits = (build) => !build.series || gpus.every((gpu) => build.series[PICKER.cards[gpu]] !== null);
  const judged = builds.filter(suits).map((build) => {
    const devices = build.series ? gpus : ["CPU"];
    const advice = worst(devices.map((device) => adviceOn(build, device, build.series ? driver : "")));
    const wrong = givesWrongOutput(build, devices);
    const setback = (wrong ? NEVER : 0) + (build.neverPassed ? NEVER_PASSED : 0) + (build.portable ? PORTABLE : 0);
    return { build, advice, wrong, order: rankOf(advice) + setback };
  });
  judged.sort((a, b) => a.order - b.order);
  const usable = judged.filter((each) => each.order < NEVER);
  const best = usable.find((each) => each.build.series) ?? usable[0];
  // A well-tested engine may have a known bug in every release, and the GPU's owner still needs one.
  const runsHere = (each) => each.build.series && each.advice.rank !== null;
  const lastResort = best?.build.series ? undefined : judged.find(runsHere);
  return { best, lastResort, judged };
}

// The engine with the best evidence for a GPU build leads, and one with nothing to offer comes last.
function engineOrder({ best, lastResort }) {
  if (!best) return 2 * NEVER + (lastResort ? lastResort.order : 2 * NEVER);
  return best.order + (best.build.series ? 0 : NEVER);
}
