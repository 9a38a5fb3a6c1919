// One example under one view, by its form. Everything from the data goes into the page as text, never as markup.
"use strict";

function element(tag, className = "", ...children) {
  const made = Object.assign(document.createElement(tag), className && { className });
  made.append(...children);
  return made;
}

const drawings = (() => {
  const ZERO = 95, STEPS = 31, HIDDEN_WORD = "\u00a0".repeat(5), AROUND = 12, BRIEF_ROWS = 5;
  const levelOf = (view, unit) => (view ? (view.levels.charCodeAt(unit) - ZERO) / STEPS : 0);

  function shaded(made, view, level) {
    if (level) {
      made.classList.add(!view.signed ? "weight" : level > 0 ? "for" : "against");
      made.style.setProperty("--depth", Math.abs(level).toFixed(2));
    }
    return made;
  }

  // A box with a span for each run of words. `firsts` are where those begin.
  function written({ words, gaps, length }, firsts, isKept = () => true) {
    const box = element("div", "note"), runs = firsts.map(() => element("span"));
    box.tabIndex = 0;
    firsts.forEach((first, run) => {
      if (isKept(first)) box.append(gaps[first] ?? (first ? " " : ""), runs[run]);
      else if (!run || isKept(firsts[run - 1])) box.append(" …");
      for (let word = first; word < (firsts[run + 1] ?? length); word++) {
        if (word > first) runs[run].append(gaps[word] ?? " ");
        runs[run].append(words[word] ?? element("s", "", HIDDEN_WORD));
      }
    });
    return [box, runs];
  }

  function lit(box, marks, className) {
    for (const old of box.querySelectorAll(`.${className}`)) old.classList.remove(className);
    for (const mark of marks) mark.classList.add(className);
    if (marks.length) box.scrollTop = marks[0].offsetTop - box.clientHeight / 3;
  }

  // Checked evidence has no order.
  const leadingIn = (view) => (view.top.length ? view.top : [...(view.firsts ?? []).keys()].filter((unit) => levelOf(view, unit))).slice(0, 3);

  function note(example, view, isBrief) {
    const firsts = view?.firsts ?? [...Array(example.length).keys()], top = view?.top ?? [];
    // An excerpt is the same under both of its views, so that they can be compared.
    const centres = example.views.slice(0, 2).flatMap((one) => leadingIn(one).map((unit) => one.firsts?.[unit] ?? unit));
    const isNear = (word) => centres.some((centre) => Math.abs(centre - word) <= (view.firsts ? 0 : AROUND));
    const [box, runs] = written(example, firsts, isBrief && centres.length && example.length > 60 ? isNear : undefined);
    const leading = view ? leadingIn(view) : [];
    const [from = 0, to = Infinity] = example.read, isUnread = (word) => word < from || word >= to;
    runs.forEach((run, unit) => shaded(run, view, levelOf(view, unit)).classList.toggle("unread", isUnread(firsts[unit])));
    if (isBrief) return [box];
    requestAnimationFrame(() => leading.length && (box.scrollTop = runs[leading[0]].offsetTop - box.clientHeight / 3));
    const buttons = top.map((unit) => {
      const name = view.firsts ? `${view.noun} ${unit + 1}` : (example.words[unit] ?? "(hidden)");
      return Object.assign(element("button", "", name), { type: "button", onclick: () => lit(box, [runs[unit]], "found") });
    });
    const unread = from > 0 || to < example.length ? [element("p", "legend", "The model never read the words in italics.")] : [];
    const isListed = top.some((unit) => view.firsts || unit in example.words);
    return [box, ...(isListed ? [element("p", "strongest", `Strongest ${view.noun}s: `, ...buttons)] : []), ...unread];
  }

  function line(points, hours) {
    const svg = (tag, attributes) => {
      const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
      for (const pair of Object.entries(attributes)) made.setAttribute(...pair);
      return made;
    };
    const places = points.map(([hour, height]) => `${hour + 0.5} ${1 - height}`);
    const chart = svg("svg", { viewBox: `0 -0.2 ${hours} 1.4`, preserveAspectRatio: "none", "aria-hidden": "true" });
    if (places.length) chart.append(svg("path", { d: `M${places.join("L")}` }), svg("path", { class: "dots", d: `M${places.join("h0M")}h0` }));
    return chart;
  }

  // A row for each variable: its values as a line, over the shade of each hour.
  function grid({ rows, hours }, view, isBrief) {
    const isByHour = view?.by.includes("hour"), width = view?.by.includes("variable") ? rows.length : 1;
    const levelAt = (hour, variable) => levelOf(view, (isByHour ? hour * width : 0) + (width > 1 ? variable : 0));
    const all = [...Array(hours).keys()], chart = element("div", "chart");
    const drawn = rows.filter(({ variable, points }) => points.length || (width > 1 && all.some((hour) => levelAt(hour, variable))));
    for (const { variable, name, points } of drawn.slice(0, isBrief ? BRIEF_ROWS : undefined)) {
      const cells = all.map((hour) => shaded(element("span"), view, levelAt(hour, variable)));
      for (const [hour, , text] of points) cells[hour].title = `${name}${hours > 1 ? `, hour ${hour}` : ""}: ${text}`;
      const texts = points.toSorted((a, b) => a[1] - b[1]).map((point) => point[2]);
      const range = [...new Set([texts[0], texts.at(-1)])].join(" to ") || "no value";
      if (hours === 1) cells[0].append(range);
      const label = element("div", "", name, element("small", "", hours > 1 ? range : ""));
      chart.append(label, element("div", "cells", ...cells, ...(hours > 1 ? [line(points, hours)] : [])));
    }
    const ticks = all.map((hour) => element("span", "", hour % Math.ceil(hours / 8) ? "" : String(hour)));
    if (hours > 1) chart.prepend(element("div", "", element("small", "", "Hour")), element("div", "cells axis", ...ticks));
    const strongest = view?.names.length && !isBrief ? [element("p", "strongest", `Strongest: ${view.names.join("; ")}.`)] : [];
    return [...strongest, chart];
  }

  // The statements beside their source. The chosen one lights up what it drew on.
  function visit({ output, source, statements }, chosen, onChoice) {
    const edges = (spans, length) => [...new Set([0, ...spans.flat()])].filter((edge) => edge < length).sort((a, b) => a - b);
    const own = edges(statements.flatMap((one) => one.words), output.length), [left, runs] = written(output, own);
    const firsts = edges(statements.flatMap((one) => [...one.sources, ...one.cited]), source.length), [right, passages] = written(source, firsts);
    const within = (spans) => passages.filter((_, run) => spans.some(([from, to]) => from <= firsts[run] && firsts[run] < to));
    const said = Object.assign(element("p", "legend"), { role: "status" });
    const choices = statements.map((statement, number) => {
      const run = runs[own.indexOf(statement.words[0][0])];
      for (const passage of within(statement.sources)) passage.dataset.for = `${passage.dataset.for ?? ""}${number + 1} `;
      const choose = () => {
        for (const other of runs) other.classList.toggle("found", other === run);
        lit(right, within(statement.cited), "cited");
        lit(right, within(statement.sources), "weight");
        said.textContent = `Statement ${number + 1}. ${statement.said}`;
      };
      Object.assign(run, { className: statement.sources.length ? "statement" : "statement sourceless", tabIndex: 0, role: "button" });
      run.dataset.for = number + 1;
      run.ariaLabel = `Statement ${number + 1}: ${run.textContent}`;
      run.onclick = run.onfocus = () => (choose(), onChoice(number));
      return choose;
    });
    requestAnimationFrame(choices[chosen] ?? choices[0]);
    const legend = "Choose a statement. Purple is what it drew on, and its citations are underlined. A wavy one has no source found.";
    return [
      element("section", "", element("h3", "", "What was written"), left, said),
      element("section", "", element("h3", "", "Its source"), right, element("p", "legend", legend)),
    ];
  }

  return { note, grid, visit };
})();
