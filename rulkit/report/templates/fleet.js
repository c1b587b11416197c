// Sorts and filters the fleet's table. Each bearing's section follows its row.
(() => {
  const table = document.getElementById("fleet");
  const search = document.querySelector(".filters input");
  const notice = document.getElementById("filtered");
  const buttons = [...document.querySelectorAll(".filters button")];
  const bearings = [...table.tBodies[0].rows].map((row) => {
    const link = row.querySelector("a");
    const section = document.getElementById(link.hash.slice(1));
    link.addEventListener("click", () => (section.open = true));
    return { row, section, text: row.textContent.toLowerCase() };
  });

  function filter() {
    const statuses = buttons.filter((b) => b.ariaPressed === "true").map((b) => b.dataset.status);
    const wanted = search.value.trim().toLowerCase();
    for (const { row, section, text } of bearings) {
      const chosen = !statuses.length || statuses.includes(row.dataset.status);
      row.hidden = section.hidden = !(chosen && text.includes(wanted));
    }
    // A printed page has no search box, so it must say in words what it leaves out.
    const shown = bearings.filter(({ row }) => !row.hidden).length;
    const terms = [];
    if (statuses.length) terms.push(`whose status is ${statuses.join(" or ")}`);
    if (wanted) terms.push(`that match “${search.value.trim()}”`);
    notice.textContent =
      `Filtered: ${shown} of ${bearings.length} bearings are shown, those ${terms.join(" and ")}.`;
    notice.hidden = !terms.length;
  }

  // A link to a bearing opens it, even if a filter has hidden it.
  function followLink() {
    const { section } = bearings.find((b) => `#${b.section.id}` === location.hash) ?? {};
    if (!section) return;
    if (section.hidden) {
      search.value = "";
      for (const button of buttons) button.ariaPressed = "false";
      filter();
    }
    section.open = true;
    section.scrollIntoView();
  }

  const { compare } = new Intl.Collator(undefined, { numeric: true });

  function sort(heading) {
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of heading.parentElement.cells) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const key = ({ row }) => {
      const cell = row.cells[heading.cellIndex];
      return cell.dataset.key ?? cell.textContent;
    };
    // Empty cells come last in both directions.
    const order = (a, b) => !a - !b || sign * (a - b || compare(a, b));
    const sorted = bearings.toSorted((a, b) => order(key(a), key(b)));
    table.tBodies[0].append(...sorted.map(({ row }) => row));
    document.getElementById("bearings").append(...sorted.map(({ section }) => section));
  }

  search.addEventListener("input", filter);
  addEventListener("hashchange", followLink);
  // Going back in the browser restores the search box, but not the rows that it hid.
  addEventListener("pageshow", filter);
  followLink();
  for (const button of buttons) {
    button.addEventListener("click", () => {
      button.ariaPressed = String(button.ariaPressed !== "true");
      filter();
    });
  }
  for (const heading of table.tHead.rows[0].cells) {
    heading.addEventListener("click", () => sort(heading));
  }
})();
