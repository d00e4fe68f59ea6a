// What the reader has chosen, which outlives the page's parts when they are drawn again.

const choices = new Map();

// An object in which a control keeps its choice. It is the same object each time the control is
// made: the n-th of that name in its card, in the open tab.
export function remembered(parent, name) {
  const card = parent.node().closest("section");
  if (!card) return {};
  card.controls ??= [];
  card.controls.push(name);
  const key = JSON.stringify([
    card.parentNode.dataset.tab,
    card.id || card.firstChild.textContent,
    name,
    card.controls.filter((it) => it === name).length,
  ]);
  if (!choices.has(key)) choices.set(key, {});
  return choices.get(key);
}

// Calls `draw`, which replaces the cards, and leaves the reader at the same place in them.
export function keepingPlace(draw) {
  const pathTo = (element) => {
    const card = element.closest("section[id]");
    const alike = card && `#${card.id} ${element.localName}`;
    return alike && [alike, [...document.querySelectorAll(alike)].indexOf(element)];
  };
  const find = (path) => path && document.querySelectorAll(path[0])[path[1]];
  const parts = [...document.querySelectorAll("main :is(.scroll, .sideways, .bars, dl, details)")];
  const states = parts.map((it) => [pathTo(it), it.scrollLeft, it.scrollTop, it.open]);
  const [focused, caret] = [pathTo(document.activeElement), document.activeElement.selectionStart];
  // Cards above may come, go or grow, so the place is that of the first card in sight.
  const topOf = (card) => card?.getBoundingClientRect().top ?? 0;
  const anchor = [...document.querySelectorAll("section[id]")].find(
    (it) => scrollY > 0 && it.getBoundingClientRect().bottom > 0,
  );
  const [top, scrolled] = [topOf(anchor), scrollY];

  draw();

  for (const [path, scrollLeft, scrollTop, open] of states)
    Object.assign(find(path) ?? {}, { open, scrollLeft, scrollTop });
  find(focused)?.focus({ preventScroll: true });
  if (typeof caret === "number") find(focused)?.setSelectionRange(caret, caret);
  const successor = anchor && document.getElementById(anchor.id);
  scrollTo(scrollX, successor ? scrollY + topOf(successor) - top : scrolled);
}
