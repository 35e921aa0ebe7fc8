// The search tree, and the ways to choose a candidate in it: pointer, buttons and id.

const KINDS = {
  seed: { name: "seed", symbol: "star" },
  added: { name: "added by you", symbol: "hexagram" },
  full: { name: "evaluated in full", symbol: "circle" },
  anyway: { name: "denied, but evaluated", symbol: "diamond" },
  stopped: { name: "stopped early", symbol: "triangle-down" },
  skipped: { name: "never evaluated", symbol: "square" },
  screened: { name: "screened out", symbol: "x" },
};

function kindOf(node) {
  if (node.generation === 0) return "seed";
  if (node.screen !== "passed") return "screened";
  if (node.operator === "added") return "added";
  if (node.cause) return node.cause === "strategy" ? "full" : "anyway";
  return node.work || node.partial_score !== null ? "stopped" : "skipped";
}

function colourOf(node) {
  if (node.rank === null) return node.outcome === "invalid" ? "#d98a83" : "#bac2c7";
  const [worst, best] = [[166, 219, 208], [4, 66, 62]];
  return `rgb(${worst.map((from, n) => Math.round(from + node.rank * (best[n] - from)))})`;
}

function edges(nodes, wanted, line) {
  const children = nodes.filter((node) => node.parent !== null && wanted(node));
  const along = (key) => children.flatMap((node) => [nodes[node.parent][key], node[key], null]);
  return { x: along("generation"), y: along("y"), mode: "lines", line, hoverinfo: "skip", showlegend: false };
}

function drawTree({ nodes }) {
  const size = nodes.length > 2000 ? 4 : nodes.length > 200 ? 6 : 9;
  const indices = [...nodes.keys()];
  // Candidates with a score come last, so that they lie on top.
  const points = Object.entries(KINDS).reverse().flatMap(([kind, { name, symbol }], n) => {
    const own = indices.filter((index) => kindOf(nodes[index]) === kind);
    if (!own.length) return [];
    const rows = own.map((index) => nodes[index]);
    const shared = { mode: "markers", legendgroup: kind, legendrank: 100 - n };
    const sizes = rows.map((node) => (kind === "seed" || kind === "added" ? 14 : node.rank === null ? size : size + 3));
    return [
      { ...shared, name, x: [null], y: [null], marker: { symbol, size: 9, color: "#5b6873" } },
      {
        ...shared,
        showlegend: false,
        x: column(rows, "generation"),
        y: column(rows, "y"),
        customdata: own,
        marker: { symbol, size: sizes, color: rows.map(colourOf), opacity: 1, line: { width: 0 } },
        hoverinfo: "text",
        hovertext: rows.map((node) => literal(`${node.candidate_id}: ${outcomeOf(node)}`)),
      },
    ];
  });
  const lines = [
    edges(nodes, (node) => !node.leads_to_best, { color: nodes.length > 200 ? "#e4e8e9" : "#cfd6d8", width: 0.7 }),
    edges(nodes, (node) => node.leads_to_best, { color: COLOURS.amber, width: 2 }),
  ];
  // With set ranges, moving the ring does not redraw the points.
  const range = (key) => {
    const most = nodes.reduce((high, node) => Math.max(high, node[key]), 1);
    return [-0.04 * most, 1.04 * most];
  };
  const fixedrange = matchMedia("(pointer: coarse)").matches; // a finger must be able to scroll past
  const layout = {
    showlegend: true,
    xaxis: { title: { text: "Generation" }, range: range("generation"), fixedrange, showgrid: false, tickformat: ",d" },
    yaxis: { visible: false, range: range("y"), fixedrange },
  };
  if (nodes.at(-1).generation < 8) layout.xaxis.dtick = 1;
  return draw("tree", [...lines, ...points], layout, { doubleClick: "reset" });
}

let goToCandidate;

async function explore(tree) {
  const chart = await drawTree(tree);
  await keepZoom(chart);
  const places = new Map(tree.nodes.map((node, index) => [node.candidate_id, index]));
  const panel = document.getElementById("candidate");

  function choose(index) {
    chosen.candidate = tree.nodes[index].candidate_id;
    return show(index);
  }

  function show(index) {
    const node = tree.nodes[index];
    document.getElementById("story").replaceChildren(...story(tree, index));
    const moves = { previous: index - 1, next: index + 1, parent: node.parent, best: tree.best };
    for (const button of panel.querySelectorAll("[data-move]")) {
      const target = moves[button.dataset.move];
      button.disabled = !tree.nodes[target];
      button.onclick = () => choose(target);
    }
    const ring = { type: "circle", xsizemode: "pixel", ysizemode: "pixel", x0: -9, x1: 9, y0: -9, y1: 9 };
    const placed = { ...ring, xanchor: node.generation, yanchor: node.y, line: { color: COLOURS.ink, width: 2 } };
    return Plotly.relayout(chart, { shapes: [placed] });
  }

  chart.on("plotly_click", ({ points }) => choose(points[0].customdata));
  document.getElementById("find").oninput = ({ target }) => {
    if (places.has(target.value.trim())) choose(places.get(target.value.trim()));
  };
  goToCandidate = (id) => {
    choose(places.get(id));
    panel.focus();
  };
  for (const link of document.querySelectorAll("[data-candidate]")) {
    link.disabled = !places.has(link.dataset.candidate);
    link.onclick = () => goToCandidate(link.dataset.candidate);
  }
  await show(places.get(chosen.candidate) ?? tree.best ?? 0);
}
