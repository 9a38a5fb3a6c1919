// A patient as variables by hours, with an explanation over it. Names reach the page only as text.
"use strict";

function showSeries(tasks) {
  const MARKS = { "very low": "▼", low: "▽", usual: "·", high: "△", "very high": "▲" };
  const [task, model, patient, method] = ["task", "model", "patient", "method"].map((name) =>
    document.getElementById(`series-${name}`),
  );

  function offer(menu, names) {
    const before = menu.selectedOptions[0]?.textContent;
    menu.replaceChildren(...names.map((name) => new Option(name)));
    menu.selectedIndex = Math.max(names.indexOf(before), 0);
    menu.disabled = names.length === 0;
  }

  function cell(row, tag, text, weight = 0) {
    const made = row.appendChild(document.createElement(tag));
    made.textContent = MARKS[text] && tag === "td" ? MARKS[text] : text;
    made.title = text;
    if (weight) made.style.background = `rgba(${weight < 0 ? "0, 114, 178" : "213, 94, 0"}, ${0.6 * Math.abs(weight)})`;
    return made;
  }

  function draw() {
    offer(task, tasks.map((one) => one.name));
    const { labels, variables, patients, models } = tasks[task.selectedIndex];
    offer(model, models.map((one) => one.name));
    offer(patient, patients.map((_, place) => `Patient ${place + 1}`));
    const chosen = models[model.selectedIndex];
    const place = patient.selectedIndex;
    offer(method, chosen.explanations[place].map((one) => one.name));
    const weights = chosen.explanations[place][method.selectedIndex]?.weights ?? [];

    const outcomes = labels.map((name, n) => `${name}: predicted ${chosen.risks[place][n].toFixed(2)}, and was ${patients[place].truth[n]}.`);
    const missing = weights.length ? "" : " No explanation is advised for this patient, or they are not in the audited sample.";
    document.getElementById("series-advice").textContent = `${outcomes.join(" ")} ${chosen.advice}${missing}`;
    const table = document.getElementById("series-grid");
    table.replaceChildren();
    const header = table.createTHead().insertRow();
    cell(header, "th", "Hour");
    patients[place].cells[0].forEach((_, hour) => cell(header, "th", String(hour)));
    const body = table.createTBody();
    variables.forEach((name, variable) => {
      const row = body.insertRow();
      cell(row, "th", name).scope = "row";
      patients[place].cells[variable].forEach((text, hour) => cell(row, "td", text, weights[chosen.by === "hours" ? hour : variable]));
    });
  }

  for (const menu of [task, model, patient, method]) menu.addEventListener("change", draw);
  // A browser may restore the menus after the script has run.
  window.addEventListener("pageshow", draw);
  draw();
}
