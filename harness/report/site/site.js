// Shows the recommendations, filters the tables, and keeps both in the page's address.
"use strict";

const machine = document.getElementById("machine").elements;
const filters = [...document.querySelectorAll("#filters select")];
const rows = [...document.querySelectorAll("tr[data-engine]")];
const MOST_SUGGESTIONS = 12;
const MOST_BUGS = 3;

function element(tag, attributes = {}, ...children) {
  const made = Object.assign(document.createElement(tag), attributes);
  made.append(...children.filter(Boolean));
  return made;
}

function filterRows() {
  for (const row of rows) row.hidden = filters.some(({ name, value }) => value && value !== row.dataset[name]);
  for (const part of document.querySelectorAll(".engine, .engine .scroll, #experiments")) {
    part.hidden = !part.querySelector("tbody tr:not([hidden])");
  }
  document.getElementById("empty").hidden = rows.some((row) => !row.hidden);
}

function heading({ build, advice }) {
  return element(
    "p",
    {},
    element("a", { href: `builds/${build.id}.html#${advice.column ?? ""}` }, build.title),
    " ",
    element("span", { className: `verdict ${advice.kind}${advice.basis === "emulated" ? " emulated" : ""}` }, advice.label),
    element("small", {}, ` ${advice.basis}`),
  );
}

function command(text) {
  const shown = element("pre", {}, text);
  const button = element("button", { type: "button" }, "Copy");
  button.addEventListener("click", () => {
    getSelection().selectAllChildren(shown); // a page without HTTPS has no clipboard to write to
    navigator.clipboard?.writeText(text).then(() => (button.textContent = "Copied"));
  });
  return element("div", { className: "command" }, shown, button);
}

function bugsOf({ build }) {
  const shown = build.bugs.slice(0, MOST_BUGS).map((bug) => element("p", { className: "caveat" }, bug.text));
  if (build.bugs.length <= MOST_BUGS) return shown;
  const all = element("a", { href: `builds/${build.id}.html#bugs` }, `All ${build.bugs.length} known bugs`);
  return [...shown, element("p", {}, all)];
}

function whyNoGpuBuild(judged, lastResort) {
  if (lastResort) return "No GPU build is recommended: those that run here are known to give wrong output.";
  return judged.some((each) => each.build.series) ? "No GPU build is known to work here." : "It has no build for this GPU here.";
}

// Its bugs stand before its command, so that nobody copies the one without seeing the others.
function despiteItsBugs(choice) {
  const lead = element("p", {}, "If these bugs do not affect your model, this build uses the GPU:");
  const install = choice.build.install && command(choice.build.install);
  return element("div", { className: "last-resort" }, lead, heading(choice), ...bugsOf(choice), install);
}

function engineCard({ engine, best, lastResort, judged }) {
  const said = new Set();
  const once = (...sentences) => sentences.filter((each) => each && !said.has(each) && said.add(each)).join(" ");
  const explained = ({ advice }) => element("p", {}, once(advice.reason, advice.fix));
  const card = element("li", {}, element("h3", {}, engine));
  card.dataset.engine = engine;
  if (!best?.build.series) {
    const lead = whyNoGpuBuild(judged, lastResort);
    card.append(element("p", { className: "none" }, best ? `${lead} For the CPU:` : lead));
  }
  if (best) {
    card.append(element("div", { className: "best" }, heading(best), best.build.install && command(best.build.install), explained(best)));
    card.append(...bugsOf(best));
  }
  if (lastResort) card.append(despiteItsBugs(lastResort));
  const others = judged.filter((each) => each !== best && each !== lastResort);
  if (others.length) {
    const bugsIfItRuns = (each) => (each.advice.kind === "should-fail" ? [] : bugsOf(each));
    const listed = others.flatMap((each) => [heading(each), explained(each), ...bugsIfItRuns(each)]);
    card.append(element("details", { open: !best && !lastResort }, element("summary", {}, `Other builds (${others.length})`), ...listed));
  }
  return card;
}

function engineCards(builds, gpus, driver) {
  const shown = builds.filter((build) => !document.getElementById(build.id).hidden);
  const answers = PICKER.engines
    .map((engine) => ({ engine, ...recommend(shown.filter((build) => build.engine === engine), gpus, driver) }))
    .filter(({ judged }) => judged.length);
  answers.sort((a, b) => engineOrder(a) - engineOrder(b));
  return element("ul", {}, ...answers.map(engineCard));
}

function askAgain({ name, names, foreign }) {
  if (foreign) {
    const forCpus = PICKER.builds.filter((build) => !build.series);
    return [element("p", {}, "No build here is for Apple's GPUs. These are the CPU builds."), engineCards(forCpus, [], "")];
  }
  if (!names.length || name.endsWith("...")) {
    const unknown = `No known GPU is called “${name.slice(0, 60)}”. If it is NVIDIA's, paste the output of `;
    return [element("p", {}, unknown, element("code", {}, "nvidia-smi -L"), ".")];
  }
  const choose = (chosen) => () => {
    machine.gpu.value = machine.gpu.value.replace(name, chosen);
    changed();
  };
  const buttons = names.slice(0, MOST_SUGGESTIONS).map((each) => element("button", { type: "button", onclick: choose(each) }, each));
  return [element("p", { className: "choices" }, "Which one? ", ...buttons)];
}

function driverNote(driver) {
  const [oldest, newest] = [PICKER.drivers[0], PICKER.drivers.at(-1)];
  if (!driver) return "Give your driver too, since a build may need a newer one.";
  if (branchOf(driver) > newest) return `That driver is newer than this page, so these are the answers for ${newest}.`;
  return driver < oldest ? `That driver is older than any that this page knows. These answers need ${oldest}.` : "";
}

function update() {
  filterRows();
  const { gpus, doubt, driver: pasted } = readHardware(machine.gpu.value);
  const driver = machine.driver.value.match(/\d{3}/)?.[0] ?? pasted;
  const parts = doubt ? askAgain(doubt) : [];
  if (gpus.length && !doubt) {
    parts.push(
      element("h2", {}, `For ${gpus.join(" and ")}${driver && ` with driver ${driver}`}`),
      element("p", { className: "lead" }, gpus.some(isNvidias) && driverNote(driver)),
      engineCards(PICKER.builds, gpus, driver),
    );
  }
  document.getElementById("answer").replaceChildren(...parts);
  // Pasted text names processes and serial numbers, so only what was read from it is shared.
  return [["gpu", gpus.join(", ")], ["driver", driver], ...filters.map(({ name, value }) => [name, value])];
}

function changed() {
  history.replaceState(null, "", `#${new URLSearchParams(update().filter(([, value]) => value))}`);
}

function readAddress() {
  const shared = new URLSearchParams(location.hash.slice(1));
  for (const field of [machine.gpu, machine.driver, ...filters]) {
    field.value = shared.get(field.name) ?? "";
    if (field.selectedIndex < 0) field.value = "";
  }
  update();
}

for (const form of document.forms) {
  form.addEventListener("input", changed);
  form.addEventListener("submit", (event) => event.preventDefault());
  form.hidden = false;
}
addEventListener("hashchange", readAddress);
readAddress();
