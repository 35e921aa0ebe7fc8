// Unpacks the data, and draws whichever charts the page has a place for.

async function unpack(id) {
  const bytes = Uint8Array.from(atob(document.getElementById(id).textContent), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function withAxisButtons(drawAlong) {
  const buttons = [...document.querySelectorAll("[data-axis]")];
  const press = (chosen) => {
    for (const button of buttons) button.setAttribute("aria-pressed", button === chosen);
    return drawAlong(chosen.dataset.axis);
  };
  for (const button of buttons) button.onclick = () => press(button);
  return press(buttons[0]);
}

async function main() {
  const data = await unpack("chart-data");
  const charts = {
    progress: () => withAxisButtons((axis) => drawProgress(data, axis)),
    curves: () => withAxisButtons((axis) => drawCurves(data, axis)),
    mix: () => drawMix(data),
    calibration: () => drawCalibration(data),
    tree: async () => explore(await unpack("tree-data")),
  };
  for (const [id, drawChart] of Object.entries(charts)) {
    if (document.getElementById(id)) await drawChart();
  }
  document.querySelector("main").setAttribute("aria-busy", false);
}

main();
