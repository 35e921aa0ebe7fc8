// With several objectives: every scored program by two of them, and the front marked.

function drawFront({ names, directions, points, members }, [across, up]) {
  const valuesOf = (point) => names.map((name, n) => `${literal(name)} ${figure(point.objectives[n])}`);
  const trace = (name, rows, marker) => ({
    name,
    mode: "markers",
    x: rows.map((point) => point.objectives[across]),
    y: rows.map((point) => point.objectives[up]),
    customdata: column(rows, "id"),
    marker,
    hoverinfo: "text",
    hovertext: rows.map((point) => [`<b>${literal(point.id)}</b>`, ...valuesOf(point)].join("<br>")),
  });
  const ids = new Set(column(members, "id"));
  const beaten = trace("beaten", points.filter(({ id }) => !ids.has(id)), { size: 6, color: COLOURS.grey });
  const front = trace("the front", members, { size: 9, color: COLOURS.teal });
  const seeds = trace("seed", points.filter((point) => point.is_seed), { symbol: "star", size: 13, color: COLOURS.amber });
  // Steps, and no slopes: nothing between two members has been reached. They come by the first objective.
  const steps = { mode: "lines+markers", line: { shape: across === 0 ? "hv" : "vh", color: COLOURS.teal, width: 1.5 } };
  const axis = (n) => ({
    title: { text: `${literal(names[n])}: ${directions[n] === "maximize" ? "higher" : "lower"} is better` },
    fixedrange: matchMedia("(pointer: coarse)").matches,
  });
  const traces = [beaten, { ...front, ...(names.length === 2 && steps) }, seeds];
  return draw("front", traces, { showlegend: true, xaxis: axis(across), yaxis: axis(up) }, { doubleClick: "autosize" });
}

async function exploreFront(front) {
  const menus = [...document.querySelectorAll("select.objective")];
  chosen.objectives ??= [1, 0];
  menus.forEach((menu, n) => {
    menu.selectedIndex = chosen.objectives[n];
    menu.onchange = () => {
      chosen.objectives[n] = menu.selectedIndex;
      chosen.front = null;
      drawFront(front, chosen.objectives);
    };
  });
  const chart = await drawFront(front, chosen.objectives);
  await keepZoom(chart);
  chart.on("plotly_click", ({ points }) => goToCandidate(points[0].customdata));
}
