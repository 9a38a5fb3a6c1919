// The document browser. Everything from the data goes into the page as text, never as markup.
"use strict";

const raysweep = (() => {
  const BLUE = "0 114 178", ORANGE = "213 94 0", TOP_LEVEL = 31, DEEPEST = 0.65, ANY = "Any";
  const VIEWS = {
    attention: { name: "Attention", of: "attention", legend: "Deeper blue is more of the model's own attention." },
    adversary: {
      name: "Adversary", of: "adversary",
      legend: "Deeper blue is more weight, in the attention farthest from the model's that barely changes its output.",
    },
    logodds: { name: "Log odds", of: "logodds", legend: "Deeper blue is more weight in the regression, for or against." },
    gradient: { name: "Gradients", of: "gradient", legend: "Deeper blue is a word that the output is more sensitive to." },
    adversaryChange: { name: "Adversary, less attention", of: "adversary", difference: true },
    logoddsChange: { name: "Log odds, less attention", of: "logodds", difference: true },
  };
  const DIFFERENCE = "Orange: this is higher. Blue: the model's own attention is higher. Each has its own scale.";
  const PREDICTIONS = { attention: "Model's prediction", adversary: "Under the adversary", logodds: "Under log odds" };
  const FIGURES = {
    gradient_tau: "Rank correlation with gradients",
    permutation_delta: "Median change on shuffling",
    adversary_jsd: "Adversary's divergence (at most 0.69)",
    logodds_jsd: "Log odds' divergence",
  };

  const byId = (id) => document.getElementById(id);
  const loaded = new Map();
  let index;

  const task = () => index.tasks[byId("task").value];
  const everyNote = () => loaded.get(byId("model").value)?.notes ?? [];
  const notes = () => everyNote().filter((one) => [ANY, String(one.label)].includes(byId("label").value));
  const key = (one) => (one.label === null ? String(one.position) : `${one.position}-${one.label}`);
  const note = () => notes().find((one) => key(one) === byId("note").value);

  function element(tag, text = "", className = "") {
    return Object.assign(document.createElement(tag), { textContent: text, className });
  }

  // The choice stays if it is still on offer.
  function offer(select, choices, wanted = select.value) {
    select.replaceChildren(...choices.map(([value, text]) => new Option(text, value)));
    if (choices.some(([value]) => String(value) === wanted)) select.value = wanted;
  }

  function chooseTask(model) {
    offer(byId("model"), task().models.map(({ id, name }) => [id, name]), model);
    byId("note").replaceChildren();
    chooseModel();
  }

  function chooseModel() {
    const id = byId("model").value;
    if (!loaded.has(id)) {
      document.body.append(Object.assign(document.createElement("script"), { src: `notes/${id}.js` }));
      return;
    }
    const labels = [...new Set(everyNote().map((one) => one.label))].filter((label) => label !== null);
    const named = labels.sort((a, b) => a - b).map((label) => [label, task().labels[label]]);
    offer(byId("label"), [[ANY, ANY], ...named]);
    byId("label").parentElement.style.display = labels.length ? "" : "none";
    chooseLabel();
  }

  function chooseLabel() {
    const outcomes = [ANY, ...new Set(notes().map((one) => one.outcome).sort())];
    offer(byId("outcome"), outcomes.map((outcome) => [outcome, outcome]));
    chooseOutcome();
  }

  function chooseOutcome() {
    const matching = notes().filter((one) => [ANY, one.outcome].includes(byId("outcome").value));
    const whose = (one) => (one.label === null ? "" : `, ${task().labels[one.label]}`);
    offer(byId("note"), matching.map((one) => [key(one), `${one.reasons.join("; ")} (row ${one.position}${whose(one)})`]));
    showNote();
  }

  function showNote() {
    const shown = note();
    if (!shown) return;
    showPredictions(shown);
    const figures = Object.keys(FIGURES).filter((name) => shown.figures[name] !== null);
    byId("figures").textContent = [
      `${shown.outcome}, with ${shown.weights.attention.levels.length.toLocaleString("en")} tokens.`,
      ...figures.map((name) => `${FIGURES[name]}: ${shown.figures[name].toFixed(2)}.`),
    ].join(" ");
    const { advice, notes: all } = loaded.get(byId("model").value);
    const unsampled = !shown.recommended.length && all.some((one) => one.recommended.length);
    byId("advice").textContent = advice + (unsampled ? " Scores are kept for the audited sample, which lacks this note." : "");
    const views = viewsOf(shown);
    for (const [side, defaults] of [["left", ["attention"]], ["right", ["recommended0", "adversary"]]]) {
      const select = byId(side).querySelector("select");
      const wanted = [select.dataset.chosen, ...defaults].find((key) => key in views);
      offer(select, Object.entries(views).map(([key, view]) => [key, view.name]), wanted);
      showWords(byId(side));
    }
  }

  function viewsOf({ weights, recommended }) {
    const advised = recommended.map((scores, place) => {
      const label = task().labels[scores.label], whose = task().labels.length > 1 ? ` for ${label}` : "";
      const legend = scores.signed ? `Orange speaks for ${label}, and blue against it, on one scale.` : "Deeper blue is a larger score.";
      const caveat = scores.holds ? "" : " It has not passed in this note's predicted class, so do not show it here.";
      const name = `${scores.holds ? "Recommended" : "Not for this note"}${whose}: ${scores.method}`;
      return [`recommended${place}`, { name, scores, legend: legend + caveat }];
    });
    return Object.fromEntries([...Object.entries(VIEWS).filter(([, view]) => view.of in weights), ...advised]);
  }

  // With several labels, only those that are true or predicted; failing those, the likeliest.
  function showPredictions({ label: only, labels, predictions }) {
    const kinds = Object.keys(PREDICTIONS).filter((kind) => predictions[kind]);
    const head = element("thead"), body = element("tbody");
    const headings = ["Label", "True", ...kinds.map((kind) => PREDICTIONS[kind])];
    head.insertRow().append(...headings.map((text) => element("th", text)));
    const least = Math.min(0.5, Math.max(...predictions.attention));
    (only === null ? task().labels : [task().labels[only]]).forEach((name, label) => {
      if (!labels[label] && predictions.attention[label] < least) return;
      const cells = [name, labels[label] ? "yes" : "no", ...kinds.map((kind) => predictions[kind][label].toFixed(3))];
      body.insertRow().append(...cells.map((text) => element("td", text)));
    });
    byId("predictions").replaceChildren(head, body);
  }

  function decoded({ peak, levels }) {
    return Array.from(levels, (level) => (peak * parseInt(level, TOP_LEVEL + 1)) / TOP_LEVEL);
  }

  // From -1 to 1. In a difference, each sign is scaled to its own extreme.
  function strengths(weights, view) {
    if (view.scores) {
      const { up, down } = view.scores, against = decoded(down), largest = Math.max(up.peak, down.peak) || 1;
      return decoded(up).map((value, token) => (value - against[token]) / largest);
    }
    const own = decoded(weights.attention);
    const values = decoded(weights[view.of]).map((value, token) => value - (view.difference ? own[token] : 0));
    const most = values.reduce((a, b) => Math.max(a, b), 0), least = values.reduce((a, b) => Math.min(a, b), 0);
    return values.map((value) => value && value / (value > 0 ? most : -least));
  }

  function showWords(pane) {
    const { weights, words, gaps } = note(), view = viewsOf(note())[pane.querySelector("select").value];
    const values = strengths(weights, view), text = document.createDocumentFragment();
    const spans = values.map((value, token) => {
      const filler = index.filler[(token * 7) % index.filler.length];
      const span = element("span", words[token] ?? filler, token in words ? "real" : "");
      const colour = (view.difference || view.scores?.signed) && value > 0 ? ORANGE : BLUE;
      if (value) span.style.backgroundColor = `rgb(${colour} / ${DEEPEST * Math.abs(value)})`;
      text.append(gaps[token] ?? (token ? " " : ""), span);
      return span;
    });
    const box = pane.querySelector(".note"), largest = view.of ? `The largest share is ${weights[view.of].peak}.` : "";
    pane.querySelector(".legend").textContent = view.difference ? DIFFERENCE : `${view.legend} ${largest}`;
    box.replaceChildren(text);

    const order = [...values.keys()].sort((a, b) => Math.abs(values[b]) - Math.abs(values[a]));
    let place = 0;
    const goToNext = () => {
      const span = spans[order[place++ % order.length]];
      box.querySelector(".found")?.classList.remove("found");
      span.classList.add("found");
      box.scrollTop = span.offsetTop - box.clientHeight / 2;
    };
    pane.querySelector("button").onclick = goToNext;
    goToNext();
  }

  return {
    start(content) {
      index = content;
      const linked = location.hash.slice(1);
      const owner = index.tasks.findIndex(({ models }) => models.some(({ id }) => id === linked));
      offer(byId("task"), index.tasks.map(({ name }, place) => [place, name]), String(owner));
      byId("task").onchange = () => chooseTask();
      byId("model").onchange = chooseModel;
      byId("label").onchange = chooseLabel;
      byId("outcome").onchange = chooseOutcome;
      byId("note").onchange = showNote;
      for (const pane of [byId("left"), byId("right")]) {
        pane.querySelector("select").onchange = ({ target }) => {
          target.dataset.chosen = target.value;
          showWords(pane);
        };
      }
      chooseTask(linked);
    },
    addModel({ id, ...given }) {
      loaded.set(id, given);
      if (id === byId("model").value) chooseModel();
    },
  };
})();
