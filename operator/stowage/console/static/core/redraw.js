// Any module may ask for the page to be drawn again. Requests that come together cause one drawing.

let draw = null;
let requested = false;

export function drawWith(callback) {
  draw = callback;
}

export function redraw() {
  if (requested) return;
  requested = true;
  queueMicrotask(() => {
    requested = false;
    draw();
  });
}
