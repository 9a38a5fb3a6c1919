// One note's words, shaded by one way of weighing them.
"use strict";

const { viewsOf, drawWords } = (() => {
  const TOP_LEVEL = 31, HIDDEN_WORD = "\u00a0".repeat(6);
  const DIFFERENCE = "Orange: this is higher. Blue: the model's own attention is higher. Each has its own scale.";
  const WEIGHTS = {
    attention: ["Attention", "Deeper is more of the model's own attention."],
    adversary: ["Adversary", "Deeper is more weight, in the attention farthest from the model's that barely changes its output."],
    logodds: ["Log odds", "Deeper is more weight in the regression, for or against."],
    gradient: ["Gradients", "Deeper is a word that the output is more sensitive to."],
  };

  const decoded = ({ peak, levels }) => Array.from(levels, (level) => (peak * parseInt(level, TOP_LEVEL + 1)) / TOP_LEVEL);
  const less = (values, others) => values.map((value, token) => value - others[token]);

  function eachSignScaled(values) {
    const most = values.reduce((a, b) => Math.max(a, b), 0), least = values.reduce((a, b) => Math.min(a, b), 0);
    return values.map((value) => value && value / (value > 0 ? most : -least));
  }

  // By key. A view's `strengths` are from -1 to 1.
  function viewsOf(maps, labels) {
    const views = {};
    for (const { label, weights, recommended, evidence, tokens } of maps) {
      for (const { label: own, said, marked } of evidence) {
        const strengths = () => marked.reduce((all, token) => ((all[token] = 0.6), all), Array(tokens).fill(0));
        const name = `Checked evidence${labels.length > 1 ? ` for ${labels[own]}` : ""}`;
        views[`evidence-${own}`] = { name, legend: said, signed: true, isWhole: true, strengths };
      }
      const [end, whose] = label === null ? ["", ""] : [`-${label}`, ` for ${labels[label]}`];
      for (const [kind, [name, legend]] of Object.entries(WEIGHTS).filter(([kind]) => kind in weights)) {
        views[kind + end] = {
          name: name + whose,
          legend: `${legend} The largest share is ${weights[kind].peak}.`,
          strengths: () => eachSignScaled(decoded(weights[kind])),
        };
      }
      for (const kind of ["adversary", "logodds"].filter((kind) => kind in weights)) {
        const strengths = () => eachSignScaled(less(decoded(weights[kind]), decoded(weights.attention)));
        views[`less-${kind}${end}`] = { name: `${WEIGHTS[kind][0]}, less attention${whose}`, legend: DIFFERENCE, signed: true, strengths };
      }
      for (const { label: own, method, signed, holds, up, down } of recommended) {
        const legend = signed ? `Orange speaks for ${labels[own]}, and blue against it, on one scale.` : "Deeper is a larger score.";
        views[`recommended-${own}`] = {
          name: `${holds ? "Recommended" : "Not for this note"}${labels.length > 1 ? ` for ${labels[own]}` : ""}: ${method}`,
          legend: legend + (holds ? "" : " It has not passed in this note's predicted class, so do not show it here."),
          signed,
          strengths: () => less(decoded(up), decoded(down)).map((value) => value / (Math.max(up.peak, down.peak) || 1)),
        };
      }
    }
    return views;
  }

  function drawWords(pane, view, { words, gaps, tokens }, mostRanked) {
    const values = view?.strengths() ?? Array(tokens).fill(0), text = document.createDocumentFragment();
    const spans = values.map((value, token) => {
      const span = element("span", words[token] ?? HIDDEN_WORD, token in words ? "real" : "unshown");
      if (value) {
        span.classList.add(!view.signed ? "weight" : value > 0 ? "for" : "against");
        span.style.setProperty("--depth", Math.abs(value).toFixed(2));
      }
      text.append(gaps[token] ?? (token ? " " : ""), span);
      return span;
    });
    pane.querySelector(".legend").textContent = view?.legend ?? "No scores are kept for this note.";
    pane.querySelector(".note").replaceChildren(text);
    pane.querySelector("button").hidden = pane.querySelector(".rank").hidden = Boolean(view?.isWhole);
    stepThrough(pane, spans, values.map(Math.abs), mostRanked);
    // Checked evidence stands or falls together, so no word of it is singled out.
    if (view?.isWhole) pane.querySelector(".found")?.classList.remove("found");
  }

  // Words at the lowest shade have no order among them, so they are not ranked.
  function stepThrough(pane, spans, sizes, mostRanked) {
    const box = pane.querySelector(".note"), button = pane.querySelector("button");
    const lowest = sizes.reduce((a, b) => Math.min(a, b), 1);
    const ranked = [...sizes.keys()].filter((token) => sizes[token] > lowest).sort((a, b) => sizes[b] - sizes[a]);
    const order = ranked.slice(0, mostRanked ?? undefined);
    let place = 0;
    button.onclick = () => {
      const span = spans[order[place++]];
      box.querySelector(".found")?.classList.remove("found");
      span?.classList.add("found");
      box.scrollTop = span ? span.offsetTop - box.clientHeight / 2 : 0;
      const word = span?.classList.contains("real") ? span.textContent : "a hidden word";
      pane.querySelector(".rank").textContent = span ? `${place} of ${order.length}: ${word}` : "No word stands out.";
      button.disabled = place >= order.length;
    };
    button.onclick();
  }

  return { viewsOf, drawWords };
})();
