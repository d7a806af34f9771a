// Filters the tables and looks up the picker's answers. Every verdict was computed beforehand.
"use strict";

const form = document.getElementById("controls");
const rows = [...document.querySelectorAll("tr[data-engine]")];
const GROUPS = { works: "Builds that work", fails: "Builds that do not", unknown: "Not known" };

function element(tag, text = "", attributes = {}) {
  return Object.assign(document.createElement(tag), { textContent: text }, attributes);
}

function filterRows(view) {
  for (const row of rows) {
    row.hidden = ["engine", "cuda", "torch"].some((axis) => view[axis] && view[axis] !== row.dataset[axis]);
  }
  for (const section of document.querySelectorAll(".engine")) {
    section.hidden = !section.querySelector("tbody tr:not([hidden])");
  }
  document.getElementById("empty").hidden = rows.some((row) => !row.hidden);
}

function answerFor(build, view) {
  const forecasts = PICKER.tables[build.table][PICKER.cards[view.gpu]];
  const forecast = ["", forecasts[PICKER.drivers.indexOf(Number(view.driver))]];
  const [column, index] = build.measured[`${view.gpu}|${view.driver}`] ?? forecast;
  const [group, kind, mark, text, basis, reason, fix] = PICKER.answers[index];
  const row = document.getElementById(build.id);
  const item = element("li");
  item.append(
    element("a", `${row.dataset.engine} ${row.cells[0].textContent}`, { href: `builds/${build.id}.html#${column}` }),
    element("span", `${mark} ${text}`.trim(), { className: `verdict ${kind}` }),
    element("small", ` ${basis}`),
    element("p", `${reason} ${fix}`),
  );
  return { group, item, hidden: row.hidden, measured: basis === "measured" };
}

function showAnswers(view) {
  const section = document.getElementById("answer");
  section.replaceChildren();
  if (!view.gpu || !view.driver) {
    if (view.gpu || view.driver) section.append(element("p", "Choose both a GPU and a driver."));
    return;
  }
  section.append(element("h2", `On ${view.gpu} with driver ${view.driver}`));
  const answers = PICKER.builds.map((build) => answerFor(build, view)).filter((answer) => !answer.hidden);
  answers.sort((a, b) => b.measured - a.measured);
  for (const [group, title] of Object.entries(GROUPS)) {
    const list = element("ul", "", { className: group });
    list.append(...answers.filter((answer) => answer.group === group).map((answer) => answer.item));
    if (list.children.length) section.append(element("h3", `${title} (${list.children.length})`), list);
  }
}

function update() {
  const view = Object.fromEntries(new FormData(form));
  filterRows(view);
  showAnswers(view);
  return view;
}

function readAddress() {
  const shared = new URLSearchParams(location.hash.slice(1));
  for (const select of form.querySelectorAll("select")) {
    select.value = shared.get(select.name) ?? "";
    if (select.selectedIndex < 0) select.value = "";
  }
  update();
}

form.addEventListener("change", () => {
  const chosen = Object.entries(update()).filter(([, value]) => value);
  history.replaceState(null, "", `#${new URLSearchParams(chosen)}`);
});
addEventListener("hashchange", readAddress);
form.hidden = false;
readAddress();
