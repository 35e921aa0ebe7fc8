// Unpacks the data, and draws whichever charts the page has a place for.

async function unpack(id) {
  const bytes = Uint8Array.from(atob(document.getElementById(id).textContent), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function withAxisButtons(drawAlong) {
  const buttons = [...document.querySelectorAll("[data-axis]")];
  const press = (pressed) => {
    for (const button of buttons) button.setAttribute("aria-pressed", button === pressed);
    chosen.axis = pressed.dataset.axis;
    return drawAlong(chosen.axis);
  };
  for (const button of buttons) button.onclick = () => press(button);
  return press(buttons.find((button) => button.dataset.axis === chosen.axis) ?? buttons[0]);
}

async function main() {
  returnToPlace(); // at once, so that the page does not jump
  const data = await unpack("chart-data");
  if (data.front) OUTCOMES.new_best = "joined the front";
  const charts = {
    progress: () => withAxisButtons((axis) => drawProgress(data, axis)),
    curves: () => withAxisButtons((axis) => drawCurves(data, axis)),
    mix: () => drawMix(data),
    calibration: () => drawCalibration(data),
    tree: async () => explore(await unpack("tree-data")),
    front: () => exploreFront(data.front),
  };
  for (const [id, drawChart] of Object.entries(charts)) {
    if (document.getElementById(id)) await drawChart();
  }
  returnToPlace(); // the chosen candidate's story is there now
  document.querySelector("main").setAttribute("aria-busy", false);
  follow();
}

main();
