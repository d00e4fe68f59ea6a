// Follows `hpsweep report --watch`. A page from the disk may not read files, so it loads its own
// file again in a hidden frame, and a script in index.html sends that copy's data back.

// Calls `update` with the text of the data whenever it has changed.
export function follow(data, update) {
  if (!data.dataset.watched) return;
  let text = data.textContent;
  // Drawing would close an open menu, or end a drag.
  let busyUntil = 0;
  const onEvent = (name, millisecondsOf) =>
    addEventListener(name, (it) => (busyUntil = Date.now() + millisecondsOf(it.target)), true);
  onEvent("pointerdown", () => 20_000);
  onEvent("pointerup", (target) => (target.localName === "select" ? 20_000 : 300));
  onEvent("change", () => 300);

  let frame;
  const look = () => {
    frame?.remove();
    const src = `${location.pathname}?${Date.now()}#${data.dataset.key}`;
    frame = Object.assign(document.createElement("iframe"), { hidden: true, src });
    document.body.append(frame);
  };
  const timer = setInterval(() => document.hidden || look(), 2000 + text.length / 500);
  addEventListener("message", ({ source, data: copy }) => {
    if (!frame || source !== frame.contentWindow || Date.now() < busyUntil) return;
    if (!copy.text) return location.reload(); // Another command has written the file.
    if (!copy.watched) clearInterval(timer);
    if (copy.text === text) return;
    text = copy.text;
    update(text);
  });
}
