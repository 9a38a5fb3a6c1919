// Which example is drawn. That is kept in the address and nowhere else, so the menus and the page cannot disagree.
"use strict";

const raysweep = (() => {
  const byId = (id) => document.getElementById(id), models = new Map(), SIDES = ["first", "second"];
  const COMMAND = "raysweep report --show-text";
  let menu;

  // Its script calls `addModel`. One that is missing or cut short adds nothing.
  const loaded = (id) =>
    new Promise((resolve) => {
      if (models.has(id)) return resolve(models.get(id));
      const done = () => resolve(models.get(id));
      document.body.append(Object.assign(element("script"), { src: `notes/${id}.js`, onload: done, onerror: done }));
    });

  const asked = () => Object.fromEntries(new URLSearchParams(location.search));

  function remember(changes) {
    const kept = Object.entries({ ...asked(), ...changes }).filter(([, value]) => value !== "");
    history.replaceState(history.state, "", `?${new URLSearchParams(kept)}${location.hash}`);
  }

  // A choice that is not on offer leaves the menu blank.
  function offer(select, items, chosen) {
    const groups = [...Map.groupBy(items, (item) => item.group)].map(([label, own]) =>
      Object.assign(element("optgroup", "", ...own.map((item) => new Option(item.text, item.value))), { label }));
    select.replaceChildren(...groups);
    select.value = chosen;
  }

  function table(head, rows) {
    const row = (tag, cells) => element("tr", cells.at(-1) === "wrong" ? "wrong" : "", ...cells.map((cell) => element(tag, "", cell)));
    const made = element("table", "", element("thead", "", row("th", head)), element("tbody", "", ...rows.map((cells) => row("td", cells))));
    return Object.assign(element("div", "scroll", made), { tabIndex: 0 });
  }

  function pane(example, view, heading, isBrief) {
    const status = view ? [element("span", view.status === "May be shown" ? "status shows" : "status", view.status)] : [];
    const legend = element("p", "legend", view?.legend ?? "No scores are kept for this example.");
    return element("section", "pane", element("div", "heading", heading, ...status), legend, element("div", "", ...drawings[example.form](example, view, isBrief)));
  }

  function panes(example, view, isBrief) {
    if (example.form === "visit") return drawings.visit(example, view.first ?? 0, (first) => isBrief || remember({ first }));
    if (!example.views.length) return [pane(example, null, "", isBrief)];
    return SIDES.slice(0, example.views.length).map((side, place) => {
      const chosen = example.views.find((one) => one.key === view[side]) ?? example.views[place];
      if (isBrief) return pane(example, chosen, element("strong", "", chosen.name), true);
      const select = Object.assign(element("select"), { id: side, ariaLabel: `The ${side} highlight` });
      offer(select, example.views.map(({ key, name, status }) => ({ value: key, text: name, group: status })), chosen.key);
      select.onchange = () => (remember({ [side]: select.value }), draw().then(() => byId(side).focus()));
      return pane(example, chosen, select, false);
    });
  }

  function drawn(example, view, isBrief) {
    const what = example.form === "grid" ? "Values are given as their place among the test set's." : "Grey bars are words that are hidden for privacy.";
    const hidden = (example.source ?? example).isRedacted ? [element("p", "legend redacted", `${what} To see it in full, run: `, element("code", "", COMMAND))] : [];
    return [...hidden, element("div", "columns", ...panes(example, view, isBrief))];
  }

  async function draw(mayMove = false) {
    const view = asked(), about = menu.find((one) => one.id === (view.model ?? menu[0].id)), model = about && (await loaded(about.id));
    if (asked().model !== view.model) return; // another has been chosen meanwhile
    const named = model?.cases.find((one) => String(one.key) === view.case);
    const example = named ?? (view.case === undefined || mayMove ? model?.cases[0] : undefined);
    offer(byId("model"), menu.map(({ id, name, task }) => ({ value: id, text: name, group: task })), about?.id);
    const options = (model?.cases ?? []).map(({ key, title, why, group }) => ({ value: key, text: why ? `${title}: ${why}` : title, group }));
    offer(byId("case"), options, example?.key);
    byId("shown").replaceChildren();
    if (!example) {
      const missing = `This model's patients are missing (notes/${about?.id}.js). Run raysweep report again.`;
      byId("message").textContent = about && !model ? missing : "This report has nothing that fits the address. Choose from the menus.";
      return;
    }
    byId("message").textContent = view.case !== undefined && !named ? "That patient is not kept for this model, so this is ANOTHER." : "";
    remember({ model: about.id, case: example.key });
    const outputs = example.outputs && [table(example.outputs[0], example.outputs.slice(1)), element("p", "", example.figures)];
    byId("shown").append(
      element("h2", "", example.title, " ", element("small", "", `${about.task} · ${about.name}`)),
      element("p", "answer", example.said),
      element("p", "aside", model.advice, " ", element("strong", "", example.lacks ?? "")),
      ...drawn(example, view, false),
      ...(example.labels?.length ? [table(["Label", "Risk", "Flagged", "In truth", "The model was"], example.labels)] : []),
      ...(outputs ? [element("details", "", element("summary", "", "Its outputs, before calibration"), ...outputs)] : []),
    );
  }

  function browse() {
    const taskOf = (id) => menu.find((one) => one.id === id)?.task;
    byId("model").onchange = ({ target }) => {
      const anew = taskOf(target.value) === taskOf(asked().model) ? {} : { case: "", first: "", second: "" };
      remember({ model: target.value, ...anew });
      draw(true);
    };
    byId("case").onchange = () => (remember({ case: byId("case").value }), draw());
    byId("next").onclick = () => {
      byId("case").selectedIndex = (byId("case").selectedIndex + 1) % byId("case").length;
      byId("case").onchange();
    };
    // A browser that goes back may restore the menus after the scripts have run.
    for (const event of ["popstate", "pageshow"]) window.addEventListener(event, () => draw());
  }

  return {
    start(content) {
      menu = content;
      if (byId("shown")) browse();
      for (const box of document.querySelectorAll(".example")) {
        loaded(box.dataset.model).then(({ cases: [first] }) => box.append(element("p", "said", first.said), ...drawn(first, {}, true)));
      }
    },
    addModel: ({ id, ...content }) => models.set(id, content),
  };
})();
