// A patient as variables by hours, with an explanation over it. Names reach the page only as text.
"use strict";

function showSeries(tasks) {
  const MARKS = { "very low": "▼", low: "▽", usual: "·", high: "△", "very high": "▲" };
  const NAMES = ["task", "model", "patient", "method"];
  const byId = (name) => document.getElementById(`series-${name}`);

  function cell(row, tag, text, weight = 0, signed = false) {
    const made = row.appendChild(element(tag, Object.hasOwn(MARKS, text) && tag === "td" ? MARKS[text] : text));
    made.title = text;
    if (weight) {
      made.className = !signed ? "weight" : weight > 0 ? "for" : "against";
      made.style.setProperty("--depth", Math.abs(weight));
    }
    return made;
  }

  // Returns the item that the address names, or by default the first.
  function chosen(name, items, title) {
    const place = address.read()[`series-${name}`] ?? "0";
    offer(byId(name), items.map((item, number) => [number, title(item, number)]), place);
    return items[byId(name).selectedIndex];
  }

  function draw() {
    const task = chosen("task", tasks, (one) => one.name);
    const model = chosen("model", task?.models ?? [], (one) => one.name);
    const patient = chosen("patient", task?.patients ?? [], (_, place) => `Patient ${place + 1}`);
    const place = byId("patient").selectedIndex;
    const explanation = chosen("method", model?.explanations[place] ?? [], (one) => one.name);
    const table = byId("grid");
    table.replaceChildren();
    if (!model || !patient || (!explanation && model.explanations[place].length)) {
      byId("advice").textContent = "This report has no such task, model, patient or method as the address names. Choose from the menus.";
      return;
    }
    const outcomes = task.labels.map(
      (name, n) => `Risk of ${name}: ${model.risks[place][n].toFixed(2)}. It was ${patient.truth[n] ? "true" : "false"}.`,
    );
    const missing = explanation ? "" : " No explanation is advised for this patient, or they are not in the audited sample.";
    byId("advice").textContent = `${outcomes.join(" ")} ${explanation?.said || model.advice}${missing}`;
    const placeOf = (hour, variable) =>
      !model.by.includes("hour") ? variable : model.by.includes("variable") ? hour * task.variables.length + variable : hour;
    const isTimed = patient.cells[0].length > 1;
    const header = table.createTHead().insertRow(), body = table.createTBody();
    cell(header, "th", isTimed ? "Hour" : "Variable");
    patient.cells[0].forEach((_, hour) => cell(header, "th", isTimed ? String(hour) : "Value"));
    task.variables.forEach((name, variable) => {
      const row = body.insertRow();
      cell(row, "th", name).scope = "row";
      patient.cells[variable].forEach((text, hour) =>
        cell(row, "td", text, explanation?.weights[placeOf(hour, variable)], explanation?.signed),
      );
    });
  }

  // Every model of a task has the same patients, but not the same explanations of each.
  const resets = { task: ["model", "patient", "method"], model: ["method"], patient: ["method"], method: [] };
  for (const name of NAMES) {
    byId(name).onchange = ({ target }) => {
      const method = byId("method").selectedOptions[0]?.textContent;
      address.write(Object.fromEntries([[name, target.value], ...resets[name].map((one) => [one, ""])].map(([key, value]) => [`series-${key}`, value])));
      draw();
      const same = [...byId("method").options].find((option) => option.textContent === method);
      if (same && !same.selected) {
        address.write({ "series-method": same.value });
        draw();
      }
    };
  }
  address.watch(draw);
}
