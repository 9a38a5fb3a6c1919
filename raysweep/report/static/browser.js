// Which note the document browser shows. Everything from the data goes into the page as text, never as markup.
"use strict";

const raysweep = (() => {
  const ANY = "Any", MISSING = Symbol("missing"), LOADING = Symbol("loading");
  const PREDICTIONS = { risk: "Risk", attention: "The model's output", adversary: "Under the adversary", logodds: "Under log odds" };
  const FIGURES = {
    gradient_tau: "Rank correlation with gradients",
    permutation_delta: "Median change on shuffling",
    adversary_jsd: "Adversary's divergence (at most 0.69)",
    logodds_jsd: "Log odds' divergence",
  };

  const byId = (id) => document.getElementById(id);
  const models = new Map();
  let index;
  // What the reader has just changed. A menu may lead to another note, and says so; an address may not.
  let changed = null;

  function choose(what, changes) {
    changed = what;
    address.write({ model: byId("model").value, note: byId("note").value, ...changes });
    draw();
  }

  function draw() {
    const view = address.read(), id = view.model ?? index.tasks[0].models[0].id;
    const place = index.tasks.findIndex((task) => task.models.some((model) => model.id === id));
    const task = index.tasks[place];
    offer(byId("task"), index.tasks.map(({ name }, number) => [number, name]), place);
    offer(byId("model"), (task?.models ?? []).map((model) => [model.id, model.name]), id);
    if (!task) return withhold("This report has no model with the id in the address. Choose a task.");
    if (!models.has(id)) load(id);
    const model = models.get(id);
    if (model === LOADING) return withhold("Loading this model's notes.", view.note);
    if (model === MISSING) {
      return withhold(`This model's notes are missing (notes/${id}.js). Run raysweep report again.`, view.note);
    }
    const maps = drawMenus(task, model.notes, view);
    if (maps) drawNote(task, model, maps, view);
  }

  function load(id) {
    models.set(id, LOADING);
    const script = Object.assign(document.createElement("script"), { src: `notes/${id}.js` });
    // A file that was cut short loads, and adds nothing.
    script.onload = script.onerror = () => {
      if (models.get(id) === LOADING) models.set(id, MISSING);
      draw();
    };
    document.body.append(script);
  }

  function withhold(message, note = "") {
    for (const name of ["label", "outcome"]) offer(byId(name), [], "");
    offer(byId("note"), note ? [[note, `Note ${note}`]] : [], note);
    byId("note").disabled = true;
    clear(message);
  }

  function clear(message) {
    byId("message").textContent = message;
    byId("shown").hidden = true;
    for (const part of byId("shown").querySelectorAll("table, p, .note")) part.replaceChildren();
  }

  // Returns the chosen note's attentions: one, or one for each of several labels, with the chosen label's first.
  function drawMenus(task, all, { label = ANY, outcome = ANY, note }) {
    const labels = [...new Set(all.map((one) => one.label))].filter((one) => one !== null).sort((a, b) => a - b);
    const ofLabel = all.filter((one) => [ANY, String(one.label)].includes(label));
    const outcomes = [ANY, ...new Set(ofLabel.map((one) => one.outcome).sort())];
    const matching = ofLabel.filter((one) => [ANY, one.outcome].includes(outcome));
    const notes = new Map();
    for (const one of matching) notes.set(String(one.position), [...(notes.get(String(one.position)) ?? []), ...one.reasons]);
    const [first] = notes.keys(), isLost = note !== undefined && !notes.has(note);
    const shown = note === undefined || (isLost && changed) ? first : note;

    offer(byId("label"), [[ANY, ANY], ...labels.map((one) => [one, task.labels[one]])], label);
    byId("label").parentElement.hidden = !labels.length && label === ANY;
    offer(byId("outcome"), outcomes.map((one) => [one, one]), outcome);
    const why = (reasons) => (reasons.length ? `: ${[...new Set(reasons)].join("; ")}` : "");
    offer(byId("note"), [...notes].map(([position, reasons]) => [position, `Note ${position}${why(reasons)}`]), shown);
    if (!notes.has(shown)) return clear("This model has no note that fits the address. Choose one from the menus.");

    const swap = `Note ${note} is not kept for this ${changed}, so this is ANOTHER note: ${shown}.`;
    byId("message").textContent = isLost ? swap : changed === "task" ? "This is another task, so another note." : "";
    if (changed) address.write({ note: shown });
    const maps = all.filter((one) => String(one.position) === shown);
    return maps.sort((a, b) => matching.includes(b) - matching.includes(a));
  }

  function drawNote(task, { advice, notes }, maps, view) {
    const [first] = maps, whose = first.label === null ? "" : ` for ${task.labels[first.label]}`;
    const figures = Object.keys(FIGURES).filter((name) => first.figures[name] !== null);
    const unsampled = !maps.some((one) => one.recommended.length) && notes.some((one) => one.recommended.length);
    byId("shown").hidden = false;
    drawPredictions(task, first);
    byId("advice").textContent = advice + (unsampled ? " Scores are kept for the audited sample, which lacks this note." : "");
    byId("figures").textContent = [
      `Note ${first.position}: ${first.outcome.toLowerCase()}${whose}, with ${first.tokens.toLocaleString("en")} words.`,
      ...figures.map((name) => `${FIGURES[name]}: ${first.figures[name].toFixed(2)}.`),
    ].join(" ");

    const views = viewsOf(maps, task.labels), words = Object.assign({}, ...maps.map((one) => one.words));
    const ofLabel = Object.keys(views).filter((key) => first.label === null || key.endsWith(`-${first.label}`));
    const starting = (kind) => ofLabel.find((key) => key.startsWith(kind));
    for (const [side, kinds] of [["left", ["evidence", "attention", ""]], ["right", ["recommended", "adversary", "logodds", "attention", ""]]]) {
      const key = Object.hasOwn(views, view[side]) ? view[side] : kinds.map(starting).find(Boolean);
      offer(byId(side).querySelector("select"), Object.entries(views).map(([one, { name }]) => [one, name]), key);
      drawWords(byId(side), views[key], { ...first, words }, index.mostRanked);
    }
  }

  function drawPredictions(task, { risks }) {
    const kinds = Object.keys(PREDICTIONS).filter((kind) => risks.some((row) => row[kind] !== null));
    const head = element("thead"), body = element("tbody"), left = task.labels.length - risks.length;
    const headings = ["Predicting", "True", ...kinds.map((kind) => PREDICTIONS[kind])];
    head.insertRow().append(...headings.map((text) => element("th", text)));
    for (const row of risks) {
      const cells = [task.labels[row.label], row.truth ? "yes" : "no", ...kinds.map((kind) => row[kind]?.toFixed(3) ?? "–")];
      body.insertRow().append(...cells.map((text) => element("td", text)));
    }
    byId("predictions").replaceChildren(head, body);
    byId("unmoved").textContent = left
      ? `Labels left out: ${left}. They are untrue, are not predicted, and move by ${index.epsilon} at most.`
      : "";
  }

  return {
    start(content) {
      index = content;
      const anew = { label: "", outcome: "", left: "", right: "" };
      const changes = {
        task: (place) => ({ ...anew, model: index.tasks[place].models[0].id, note: "" }),
        model: () => ({ label: "", outcome: "" }),
        label: (label) => ({ ...anew, label }),
        outcome: (outcome) => ({ outcome }),
        note: () => ({}),
      };
      for (const [name, change] of Object.entries(changes)) {
        byId(name).onchange = ({ target }) => choose(name, change(target.value));
      }
      for (const side of ["left", "right"]) {
        byId(side).querySelector("select").onchange = ({ target }) => choose("view", { [side]: target.value });
      }
      for (const event of ["hashchange", "pageshow"]) window.addEventListener(event, () => (changed = null));
      address.watch(draw);
    },
    addModel({ id, ...content }) {
      models.set(id, content);
    },
  };
})();
