// Asks for this page again, and changes only what differs, so that what is open, selected or scrolled stays so.
const PAUSE_MS = 300;
let tag = "";

function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE || old.nodeName !== fresh.nodeName || old.id !== fresh.id) {
    return old.replaceWith(fresh);
  }
  if (old.nodeName === "FORM" && old.contains(document.activeElement)) return;
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
  const [olds, news] = [old, fresh].map((node) => [...node.childNodes]);
  // A section or a checkpoint is matched by its id, since another may have come or gone before it.
  const named = new Map(olds.filter((node) => node.id).map((node) => [node.id, node]));
  const unnamed = olds.filter((node) => !node.id);
  const pairs = news.map((node) => [node.id ? named.get(node.id) : unnamed.shift(), node]);
  const kept = new Set(pairs.map(([match]) => match));
  olds.filter((node) => !kept.has(node)).forEach((node) => node.remove());
  let place = old.firstChild;
  for (const [match, node] of pairs) {
    if (match && match === place) place = place.nextSibling;
    else old.insertBefore(match ?? node, place);
    if (match) update(match, node);
  }
}

async function refresh() {
  const response = await fetch(location.href, { headers: tag ? { "If-None-Match": tag } : {} });
  if (response.status === 304) return;
  if (!response.ok) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  tag = response.headers.get("ETag");
  document.title = fresh.title;
  update(document.body, fresh.body);
}

async function follow() {
  if (!document.hidden) {
    const isLive = await refresh().then(() => true, () => false);
    document.documentElement.classList.toggle("disconnected", !isLive);
  }
  setTimeout(follow, PAUSE_MS);
}

function openTarget() {
  const target = document.getElementById(location.hash.slice(1));
  if (target instanceof HTMLDetailsElement) target.open = true;
}

addEventListener("hashchange", openTarget);
addEventListener("DOMContentLoaded", () => {
  openTarget();
  setTimeout(follow, PAUSE_MS);
});
