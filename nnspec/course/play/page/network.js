// The diagram: a picture for each unit, and an edge for each weight that the mouse or the keys can move.

import { element } from "./editor.js?token={{token}}";
import { BLUE, ORANGE, paintUnit, rem, short } from "./pictures.js?token={{token}}";

const MOST_LABELLED = 26; // weights
const EDGES_A_FRAME = 110;
const REACH = 9; // pixels from an edge

function svg(tag, parent, className = "") {
  const made = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  made.setAttribute("class", className);
  return made;
}

// The point at t along an edge's curve.
function along({ from, to }, t) {
  const across = 1.5 * t * (1 - t) + t ** 3;
  return [from.x + (to.x - from.x) * across, from.y + (to.y - from.y) * t * t * (3 - 2 * t)];
}

// A round step of about a fortieth of the weights' size.
const stepFor = (size) => 10 ** Math.floor(Math.log10(Math.max(size, 1) / 4));

export class Diagram {
  #edges = [];
  #units = [];
  #chosen = null; // the edge that the keys move
  #shown = null; // that one, or the one under the pointer
  #drag = null;
  #groups = []; // of edges, one for each Theta
  #halo;
  #turn = 0;
  #shape; // of the network and the page, as last arranged

  // `on` has weight(place, value), chosen(edge), resized(layer, change) and hovered(layer, unit).
  constructor(canvas, overlay, on) {
    Object.assign(this, { canvas, overlay, on });
    canvas.addEventListener("pointerdown", (event) => this.#grab(event));
    canvas.addEventListener("pointermove", (event) => this.#move(event));
    canvas.addEventListener("lostpointercapture", () => (this.#drag = null));
    canvas.addEventListener("pointerleave", () => this.#highlight(this.#chosen));
    canvas.addEventListener("keydown", (event) => this.#press(event));
  }

  get chosen() {
    return this.#chosen;
  }

  build(layout) {
    const isAlike = String(this.layout?.sizes) === String(layout.sizes);
    this.layout = layout;
    const [width, height, size] = [this.canvas.clientWidth, this.canvas.clientHeight, rem()];
    const shape = JSON.stringify([layout.names, layout.sizes, layout.activations, layout.biases, width, height, size]);
    if (shape !== this.#shape) this.#arrange(width, height, size, isAlike);
    this.#shape = shape;
    layout.plane.inputs.forEach((values, unit) => paintUnit(this.#units[0][unit].picture, values, layout.plane.axes.length));
  }

  #arrange(width, height, size, isAlike) {
    const { names, sizes, biases } = this.layout;
    const last = names.length - 1;
    const slots = names.map((own, layer) => own.length + (sizes[layer] > own.length) + 0.7 * (biases && layer < last));
    const top = 3.4 * size;
    const pitch = Math.min((height - top - 0.6 * size) / Math.max(...slots), 8 * size);
    const side = Math.max(Math.min(0.78 * pitch, 5.4 * size, (0.4 * width) / names.length), 8);
    const room = (own) => side / 2 + size * (1.2 + 0.55 * Math.max(3, ...own.map((name) => name.length)));
    const [left, right] = [Math.min(room(names[0]), 0.3 * width), width - Math.min(room(names[last]), 0.25 * width)];
    this.overlay.replaceChildren();
    this.canvas.replaceChildren();
    const biasAt = [];
    this.#units = names.map((own, layer) => {
      const x = left + ((right - left) * layer) / last;
      let y = (top + height - 0.6 * size - pitch * slots[layer]) / 2;
      this.#put(this.#heading(layer), x, 1.7 * size);
      if (biases && layer < last) {
        biasAt[layer] = { x: x + 0.9 * size, y: y + 0.35 * pitch };
        this.#put(element("div", "bias", "+1"), x, biasAt[layer].y);
        y += 0.7 * pitch;
      }
      if (sizes[layer] > own.length) {
        this.#put(element("div", "heading", `${sizes[layer] - own.length} more`), x, y + (own.length + 0.5) * pitch);
      }
      return own.map((name, unit) => this.#unit(layer, unit, name, x, y + (unit + 0.5) * pitch, side));
    });
    this.#halo = svg("path", this.canvas, "halo");
    this.#groups = this.#units.slice(1).map(() => svg("g", this.canvas));
    const count = sizes.slice(1).reduce((sum, units, layer) => sum + units * (sizes[layer] + biases), 0);
    const chosen = isAlike && String(this.#chosen?.place);
    this.#edges = this.#groups.flatMap((group, layer) => {
      const starts = [biasAt[layer], ...this.#units[layer].map(({ x, y }) => ({ x: x + side / 2, y }))];
      const edges = this.#units[layer + 1].flatMap(({ x, y }, unit) =>
        starts.flatMap((from, column) => (from ? { place: [layer, unit, column], from, to: { x: x - side / 2, y } } : [])),
      );
      for (const edge of edges) this.#connect(edge, group);
      if (count <= MOST_LABELLED && pitch > 3 * size) this.#label(edges, group, size);
      return edges;
    });
    this.#chosen = this.#edges.find((edge) => String(edge.place) === chosen) ?? null;
    this.#highlight(this.#chosen);
  }

  #put(node, x, y) {
    Object.assign(node.style, { left: `${x}px`, top: `${y}px` });
    return this.overlay.appendChild(node);
  }

  #heading(layer) {
    const { sizes, activations } = this.layout;
    const what = layer ? `${sizes[layer]} ${activations[layer - 1]}` : `${sizes[0]} input${sizes[0] > 1 ? "s" : ""}`;
    const title = element("b", "", `Layer ${layer + 1}`);
    if (layer && layer < sizes.length - 1) {
      const [fewer, more] = [["−", -1, "Remove a unit from"], ["+", 1, "Add a unit to"]].map(([sign, change, words]) => {
        const button = element("button", "", sign);
        Object.assign(button, { id: `resize-${layer}-${change}`, ariaLabel: `${words} layer ${layer + 1}` });
        button.onclick = () => this.on.resized(layer, change);
        return button;
      });
      return element("div", "heading", title, fewer, sizes.length > 5 ? String(sizes[layer]) : what, more);
    }
    return element("div", "heading", title, what);
  }

  #unit(layer, unit, name, x, y, side) {
    const picture = this.#put(element("canvas", ""), x, y);
    Object.assign(picture.style, { width: `${side}px`, height: `${side}px` });
    picture.title = name;
    picture.onpointerenter = () => this.on.hovered(layer, unit);
    picture.onpointerleave = () => this.on.hovered();
    if (!layer) this.#put(element("div", "before", name), x - side / 2 - 6, y);
    if (layer === this.layout.names.length - 1) this.#put(element("div", "after", name), x + side / 2 + 6, y);
    // On a small input the number starts at its left edge, clear of its name.
    const isRoomy = side > 2.8 * rem();
    const value = element("div", layer || isRoomy ? "value" : "value after");
    return { x, y, picture, value: this.#put(value, layer || isRoomy ? x : x - side / 2, y + (isRoomy ? side / 2 : 0)) };
  }

  #connect(edge, group) {
    const { from, to } = edge;
    const middle = (from.x + to.x) / 2;
    edge.path = svg("path", group);
    edge.path.setAttribute("d", `M${from.x} ${from.y}C${middle} ${from.y} ${middle} ${to.y} ${to.x} ${to.y}`);
    edge.path.dataset.weight = edge.place;
    if (!edge.place[2]) edge.path.setAttribute("stroke-dasharray", "1 7");
  }

  // Each at the first spot along its edge that is clear of the others.
  #label(edges, group, size) {
    const taken = [];
    const clashes = ([x, y]) => taken.filter(([u, v]) => Math.abs(x - u) < 3 * size && Math.abs(y - v) < 1.2 * size).length;
    for (const edge of edges) {
      const spots = [0.36, 0.64, 0.26, 0.5, 0.74].map((t) => along(edge, t));
      const spot = spots.reduce((best, each) => (clashes(each) < clashes(best) ? each : best));
      taken.push(spot);
      edge.label = svg("text", group);
      edge.label.setAttribute("transform", `translate(${spot})`);
    }
  }

  // Without a graphics card, hundreds of curves take longer to draw than a frame. So in training they skip some.
  show(frame, isRunning) {
    frame.units.forEach((layer, index) =>
      layer.forEach((values, unit) => paintUnit(this.#units[index + 1][unit].picture, values, this.layout.plane.axes.length)),
    );
    this.largest = Math.max(2, ...frame.weights.flat(2).map(Math.abs));
    const thickest = rem() * (this.#edges.length > 40 ? 0.3 : 0.42);
    const turns = isRunning ? Math.ceil(this.#edges.length / EDGES_A_FRAME) : 1;
    this.#turn = (this.#turn + 1) % turns;
    for (const edge of this.#edges) {
      const [layer, unit, column] = edge.place;
      const isDrawn = edge.value !== undefined;
      edge.value = frame.weights[layer][unit][column];
      if (isDrawn && this.#turn) continue;
      const [share, colour] = [Math.abs(edge.value) / this.largest, edge.value < 0 ? ORANGE : BLUE];
      edge.path.setAttribute("stroke", edge.value ? colour : "#737d8a");
      edge.path.setAttribute("stroke-width", (1 + thickest * share).toFixed(1));
      edge.path.setAttribute("stroke-opacity", (0.3 + 0.6 * Math.sqrt(share)).toFixed(2));
      if (edge.label) {
        edge.label.textContent = short(edge.value);
        edge.label.setAttribute("fill", colour);
      }
    }
    this.#announce();
  }

  // With no stage, the row's numbers are taken away.
  showStage(walk, stage) {
    const isForward = stage?.kind === "forward";
    const isBack = stage?.kind === "backward";
    this.#groups.forEach((group, layer) => {
      const isUsed = isForward ? layer === stage.layer - 1 : isBack ? layer === stage.layer : stage?.kind !== "cost";
      group.classList.toggle("dim", !isUsed);
    });
    this.#units.forEach((own, layer) =>
      own.forEach(({ picture, value }, unit) => {
        const hasDelta = layer > 0 && (isBack || stage?.kind === "gradient") && layer >= stage.layer;
        const isKnown = stage && (!isForward || layer <= stage.layer);
        picture.classList.toggle("active", layer > 0 && layer === stage?.layer);
        value.classList.toggle("delta", hasDelta);
        value.textContent = hasDelta ? `δ ${short(walk.delta[layer][unit])}` : isKnown ? short(walk.a[layer][unit]) : "";
      }),
    );
  }

  #at({ clientX, clientY, target }) {
    const { left, top } = this.canvas.getBoundingClientRect();
    const [offsetX, offsetY] = [clientX - left, clientY - top];
    let [best, least] = [null, REACH];
    for (const edge of this.#edges) {
      if (edge.label === target) return edge;
      if (offsetX < edge.from.x || offsetX > edge.to.x) continue;
      for (let t = 0; t <= 1; t += 0.0125) {
        const [x, y] = along(edge, t);
        const distance = Math.hypot(x - offsetX, y - offsetY);
        if (distance < least) [best, least] = [edge, distance];
      }
    }
    return best;
  }

  #highlight(edge) {
    this.#halo?.setAttribute("d", edge?.path.getAttribute("d") ?? "");
    this.#shown = edge;
    this.#announce();
  }

  #announce() {
    const edge = this.#shown;
    if (edge?.value !== undefined) {
      const [layer, unit, column] = edge.place;
      this.canvas.ariaValueNow = edge.value;
      this.canvas.ariaValueText = `Theta ${layer + 1}, unit ${unit + 1}, column ${column}: ${short(edge.value)}`;
    }
    this.on.chosen(edge);
  }

  #grab(event) {
    this.#highlight((this.#chosen = this.#at(event)));
    if (!this.#chosen) return;
    this.#drag = { y: event.clientY, value: this.#chosen.value, size: this.largest };
    this.canvas.setPointerCapture(event.pointerId);
  }

  #move(event) {
    if (this.#drag && this.#chosen) {
      const { y, value, size } = this.#drag;
      this.#set(value + ((y - event.clientY) * size) / (8 * rem()), stepFor(size) / 10);
    } else {
      const edge = this.#at(event);
      this.canvas.classList.toggle("near", Boolean(edge));
      this.#highlight(edge ?? this.#chosen);
    }
  }

  #press(event) {
    const [move, nudge] = [{ ArrowLeft: -1, ArrowRight: 1 }[event.key], { ArrowDown: -1, ArrowUp: 1 }[event.key]];
    if (!move && !nudge) return;
    event.preventDefault();
    if (nudge && this.#chosen) {
      const step = stepFor(this.largest) * (event.shiftKey ? 0.1 : 1);
      this.#set(this.#chosen.value + nudge * step, step / 100);
    } else {
      const at = this.#chosen ? this.#edges.indexOf(this.#chosen) + move * (event.shiftKey ? 10 : 1) : 0;
      this.#highlight((this.#chosen = this.#edges.at(at % this.#edges.length)));
    }
  }

  #set(value, step) {
    this.#chosen.value = +(Math.round(value / step) * step).toPrecision(10);
    this.on.weight(this.#chosen.place, this.#chosen.value);
  }
}
