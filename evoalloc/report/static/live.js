// Under `report --watch`: loads the page again when there is a newer one, and keeps the reader's place.
// A page on disk may not fetch a file, but may load a script. The one beside it sets `latestVersion`.

const POLL_MILLISECONDS = 1000;
const place = history.state;
// What the reader has picked: a candidate, axes, and for each chart a zoom.
const chosen = place?.chosen ?? {};

function landmarks() {
  const found = [...document.querySelectorAll("section, [data-key], #candidate")];
  const keyOf = (each) => `${each.closest("section").querySelector("h2").textContent}/${each.dataset.key ?? each.id}`;
  return new Map(found.map((each) => [keyOf(each), each]));
}

// The anchor is the landmark nearest to the top of the window, since what lies above it may grow.
function reload(unanswered) {
  const marks = [...landmarks()].map(([key, each]) => {
    const anchors = each.matches("section, section > details");
    return { key, open: each.open, scrollTop: each.scrollTop, top: anchors ? each.getBoundingClientRect().top : Infinity };
  });
  const anchor = scrollY > 0 && marks.reduce((a, b) => (Math.abs(b.top) < Math.abs(a.top) ? b : a));
  history.replaceState({ chosen, marks, anchor, unanswered }, "");
  history.scrollRestoration = "manual";
  location.reload();
}

function returnToPlace() {
  if (!place) return;
  const now = landmarks();
  const marks = place.marks.filter(({ key }) => now.has(key));
  for (const { key, open } of marks) if (open !== undefined) now.get(key).open = open;
  for (const { key, scrollTop } of marks) now.get(key).scrollTop = scrollTop;
  const anchor = now.get(place.anchor.key);
  if (anchor) scrollBy(0, anchor.getBoundingClientRect().top - place.anchor.top);
}

async function keepZoom(chart) {
  const zoom = chosen[chart.id];
  if (zoom) await Plotly.relayout(chart, { "xaxis.range": zoom.x, "yaxis.range": zoom.y });
  chart.on("plotly_relayout", (change) => {
    if ("shapes" in change) return;
    const dragged = Object.keys(change).some((key) => key.endsWith("range[0]"));
    chosen[chart.id] = dragged ? { x: chart.layout.xaxis.range, y: chart.layout.yaxis.range } : null;
  });
}

function follow() {
  history.replaceState(null, "");
  history.scrollRestoration = "auto";
  const badge = document.getElementById("live");
  if (!badge) return;
  const { script, version } = badge.dataset;
  let busyUntil = 0;
  for (const kind of ["scroll", "keydown", "pointerdown", "pointermove"]) {
    const isInput = (event) => kind !== "pointermove" || event.buttons;
    addEventListener(kind, (event) => isInput(event) && (busyUntil = Date.now() + 2 * POLL_MILLISECONDS), true);
  }

  function poll() {
    if (document.hidden || Date.now() < busyUntil || getSelection().toString()) return wait();
    const asking = Object.assign(document.createElement("script"), { src: `${script}?${Date.now()}` });
    asking.onload = () => {
      asking.remove();
      window.latestVersion === version ? wait() : reload();
    };
    // The script goes when the watch ends. If this same page comes back even so, it is a copy.
    asking.onerror = () => (place?.unanswered === version ? (badge.hidden = true) : reload(version));
    document.head.append(asking);
  }
  const wait = () => setTimeout(poll, POLL_MILLISECONDS);
  wait();
}
