// Sorting for every table, and filters for the long ones. Without this script, each table is whole.
"use strict";

(() => {
  const LONG = 12, MOST_CHOICES = 200, FEW_CHOICES = 4, SHORT = 20;
  const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const numberIn = (text) => parseFloat(text.replaceAll(",", ""));
  const isBlank = (text) => ["", "–"].includes(text);

  function compare(a, b) {
    const difference = numberIn(a) - numberIn(b);
    return Number.isNaN(difference) ? a.localeCompare(b, "en", { numeric: true }) : difference;
  }

  // A task and a model that would be repeated in every row become a heading over their rows.
  function grouping(table, rows, headings) {
    const places = headings.filter((one) => ["Task", "Model"].includes(one.textContent)).map((one) => one.cellIndex);
    const nameOf = (row) => places.map((place) => row.cells[place].textContent).join(" · ");
    if (!places.length || 2 * new Set(rows.map(nameOf)).size > rows.length) return () => {};
    for (const row of table.rows) for (const place of places) row.cells[place].classList.add("grouped");
    return () => {
      for (const old of table.querySelectorAll(".group")) old.remove();
      [...table.tBodies[0].rows].filter((row) => !row.hidden).forEach((row, place, shown) => {
        if (place && nameOf(shown[place - 1]) === nameOf(row)) return;
        const group = make("tr", { className: "group" });
        Object.assign(group.insertCell(), { colSpan: headings.length }).append(make("span", { textContent: nameOf(row) }));
        row.before(group);
      });
    };
  }

  function addSorting(table, rows, heading, regroup) {
    const button = make("button", { type: "button", textContent: heading.textContent });
    heading.replaceChildren(button);
    button.onclick = () => {
      const sign = heading.ariaSort === "ascending" ? -1 : 1;
      for (const other of table.tHead.rows[0].cells) other.ariaSort = null;
      heading.ariaSort = sign > 0 ? "ascending" : "descending";
      const keyed = rows.map((row) => [row.cells[heading.cellIndex].textContent, row]);
      keyed.sort(([a], [b]) => isBlank(a) - isBlank(b) || sign * compare(a, b));
      table.tBodies[0].append(...keyed.map(([, row]) => row));
      regroup();
    };
  }

  // A column is offered if it names the rows, or holds a few short answers.
  function filterOf(rows, heading) {
    const values = [...new Set(rows.map((row) => row.cells[heading.cellIndex].textContent))].sort(compare);
    const isAnswer = values.length <= FEW_CHOICES && values.every((one) => one.length < SHORT && !/\d/.test(one));
    if (values.length < 2 || values.length > MOST_CHOICES || !(heading.classList.contains("naming") || isAnswer)) return [];
    const menu = make("select", { autocomplete: "off", name: `${heading.closest("figure").id} ${heading.cellIndex}` }), label = make("label", { textContent: heading.textContent });
    menu.append(new Option("All"), ...values.map((value) => new Option(value)));
    menu.selectedIndex = history.state?.[menu.name] ?? 0;
    label.append(menu);
    const passes = (row) => !menu.selectedIndex || row.cells[heading.cellIndex].textContent === values[menu.selectedIndex - 1];
    return [{ label, menu, passes }];
  }

  function addFilters(table, rows, headings, regroup) {
    const filters = headings.flatMap((heading) => filterOf(rows, heading));
    const bar = make("div", { className: "filters" }), status = make("p", { className: "legend", role: "status" });
    bar.append(...filters.map(({ label }) => label));
    // The choices are kept with this entry of the history, so that Back and a reload find them again.
    bar.onchange = () => {
      history.replaceState({ ...history.state, ...Object.fromEntries(filters.map(({ menu }) => [menu.name, menu.selectedIndex])) }, "");
      for (const row of rows) row.hidden = !filters.every(({ passes }) => passes(row));
      const kept = rows.filter((row) => !row.hidden).length;
      status.textContent = kept < rows.length ? `The filters leave ${kept} of the ${rows.length} rows.` : `${rows.length} rows.`;
      regroup();
    };
    table.parentElement.before(bar, status);
    table.parentElement.classList.add("long");
    bar.onchange();
  }

  for (const table of document.querySelectorAll("table.exhibit")) {
    const rows = [...table.tBodies[0].rows];
    const headings = [...table.tHead.querySelectorAll("th:not(.row-name, .links)")];
    const regroup = grouping(table, rows, headings);
    regroup();
    if (rows.length > LONG) addFilters(table, rows, headings, regroup);
    if (rows.length > 2) for (const heading of headings) addSorting(table, rows, heading, regroup);
  }

  // Paper cannot be unfolded.
  window.addEventListener("beforeprint", () => {
    const folded = [...document.querySelectorAll("details:not([open])")];
    for (const one of folded) one.open = true;
    window.addEventListener("afterprint", () => folded.forEach((one) => (one.open = false)), { once: true });
  });
})();
