// The page's state and controls. It asks one thing at a time, so a slow machine draws fewer frames and never lags.

import { Editor, element } from "./editor.js?token={{token}}";
import { Diagram } from "./network.js?token={{token}}";
import { CLASSES, paintCurve, paintSurface, short } from "./pictures.js?token={{token}}";

const FRAME_MS = 1000 / 40;
const PATIENCE_MS = 700; // before Stop is offered
const MOST_HISTORY = 600;
const STEPS = {
  noise: [0, 0.03, 0.06, 0.1, 0.2, 0.3],
  polynomial: [1, 2, 3, 4, 6],
  rate: [0.0001, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10],
  penalty: [0, 0.001, 0.01, 0.1, 1, 3, 10, 100],
};

const $ = (id) => document.getElementById(id);
const file = { name: null, saved: null, specs: [], tables: [] };
const view = { layout: null, frame: null, walk: null, stage: 0, history: [], hovered: null, dots: [], verdicts: [] };
const undone = []; // the text before each change that the page made
let socket;
let queue = []; // requests that wait their turn
let asked = null; // the one being answered
let running = false;
let timer;
let lastEdit = null;

const editor = new Editor($("text"), $("backdrop"), () => {
  lastEdit = null;
  showSaved();
  ask({ do: "show" });
});
const diagram = new Diagram($("edges"), $("units"), {
  weight: setWeight,
  chosen: showWeight,
  resized: (layer, step) => resize((sizes) => sizes.with(layer - 1, sizes[layer - 1] + step).filter(Boolean)),
  hovered: (...unit) => {
    view.hovered = unit.length ? unit : null;
    showSurface();
  },
});

// Talking to the worker

function connect() {
  const own = (socket = new WebSocket(`ws://${location.host}/socket?token={{token}}`));
  asked = null;
  own.onopen = send;
  own.onmessage = (event) => own === socket && receive(JSON.parse(event.data));
  own.onclose = () => {
    if (own !== socket) return;
    setRunning(false);
    showErrors([{ cause: "nnspec play has ended. Your text is still here.", line: 0 }]);
  };
}

function stop(why) {
  socket.close();
  clearTimeout(timer);
  queue = queue.filter((request) => request.do === "save");
  setRunning(false);
  $("stop").hidden = true;
  say("");
  showErrors([{ cause: why, fix: "edit the spec, or press Reset to try it again", line: 0 }]);
  connect();
}

// A later request of the same kind takes the place of one that is still waiting.
function ask(request) {
  const isSame = (other) => other.do === request.do && `${other.setting}${other.weight}` === `${request.setting}${request.weight}`;
  queue = [...queue.filter((other) => !isSame(other)), request];
  send();
}

function send() {
  if (asked || socket.readyState !== WebSocket.OPEN) return;
  const request = queue.shift() ?? (running && { do: "advance", epochs: +$("speed").value });
  if (!request) return;
  clearTimeout(timer);
  const row = $("walk").hidden ? 0 : +$("row").value || 1;
  asked = { name: file.name, ...request, text: editor.text, running, row, time: performance.now() };
  socket.send(JSON.stringify(asked));
  timer = setTimeout(() => {
    $("stop").hidden = false;
    say("Working. A new kind of network is compiled once.");
  }, PATIENCE_MS);
}

function receive(answer) {
  if (answer.ended) return stop("The spec's process ended, perhaps for want of memory.");
  const request = asked;
  asked = null;
  clearTimeout(timer);
  if (!$("stop").hidden) say("");
  $("stop").hidden = true;
  takeFile(answer, request);
  if (answer.finished || answer.errors) setRunning(false);
  if (answer.finished) say(answer.finished);
  // The worker starts on the next frame while this one is drawn.
  const wait = queue.length ? 0 : request.time + FRAME_MS - performance.now();
  if (wait > 0) timer = setTimeout(send, wait);
  else send();
  if (request.do === "save" || (request.do === "open" && !("opened" in answer))) {
    if (answer.errors) say([answer.errors[0].cause, answer.errors[0].fix].filter(Boolean).join(": "));
  } else {
    show(answer);
  }
  document.dispatchEvent(new CustomEvent("shown", { detail: request.do }));
}

function takeFile(answer, request) {
  if ("opened" in answer) {
    Object.assign(file, { name: answer.opened, saved: answer.text });
    $("name").value = answer.opened || "playground.nn";
    undone.length = 0;
    editor.text = answer.text;
  } else if ("text" in answer && editor.text === request.text) { // else the user has typed since, and that stands
    const edit = `${request.do} ${request.weight ?? request.time}`;
    if (edit !== lastEdit) undone.push(editor.text);
    lastEdit = edit;
    editor.text = answer.text;
    if (request.do === "table") $("name").value = (file.name ?? "").replace(/[^/]*$/, "") + request.file.replace(/\..*/, ".nn");
  }
  if (answer.saved) {
    Object.assign(file, { name: answer.saved, saved: request.text });
    say(`Saved ${answer.saved}`);
  }
  if ("conflict" in answer && confirm(`${request.name} holds another text. Replace it?`)) {
    queue.push({ do: "save", name: request.name, replaces: answer.conflict });
  }
  if (answer.files) {
    Object.assign(file, answer.files);
    $("open").replaceChildren(new Option("Open…", ""), ...file.specs.map((name) => new Option(name)));
  }
  $("undo").disabled = !undone.length;
  showSaved();
}

// Showing an answer

const say = (words) => ($("status").textContent = words);
const showSaved = () => $("name").classList.toggle("unsaved", editor.text !== file.saved);
const withCode = (text) => text.split("`").map((part, at) => (at % 2 ? element("code", "", part) : part));

function show(answer) {
  if (answer.restarted) view.history = [];
  if (answer.layout) {
    Object.assign(view, { layout: answer.layout, frame: null, walk: null });
    showLayout();
  }
  if (answer.verdicts || !answer.errors) view.verdicts = answer.verdicts ?? [];
  showErrors(answer.errors ?? []);
  if (!answer.frame) return;
  view.frame = answer.frame;
  view.walk = answer.walk;
  $("epoch").value = answer.epoch.toLocaleString("en", { maximumFractionDigits: 2 });
  const { train, held } = answer.frame.scores;
  if (view.history.length > MOST_HISTORY) view.history = view.history.filter((_, at) => at % 2 === 0);
  const entry = [answer.epoch, train?.cost, held?.cost];
  if (String(entry) !== String(view.history.at(-1))) view.history.push(entry);
  showFindings(answer.gates ?? []);
  if (answer.truth) showTruth(answer.truth);
  else showScores();
  showFrame();
}

let marks;
function showErrors(errors) {
  const verdicts = errors.length ? [] : view.verdicts;
  if (marks === (marks = JSON.stringify([errors, verdicts, errors.length && editor.text]))) return;
  document.body.classList.toggle("stale", errors.length > 0);
  editor.mark(errors, verdicts);
  $("errors").replaceChildren(
    ...errors.slice(0, 5).map((fault) => {
      const fix = element("small", "", ...withCode(fault.fix ?? ""));
      const line = element("p", "", element("b", "", fault.line ? `Line ${fault.line}: ` : ""), ...withCode(fault.cause), fix);
      line.onclick = () => fault.line && editor.goTo(fault);
      if (fault.edits?.length) {
        const [button, letters] = [fix.appendChild(element("button", "", "Apply")), [...editor.text]];
        button.onclick = () => {
          if (letters.join("") !== editor.text) return;
          undone.push(editor.text);
          for (const { start, end, text } of fault.edits.toSorted((a, b) => b.start - a.start)) {
            letters.splice(start, end - start, text);
          }
          editor.text = letters.join("");
          ask({ do: "show" });
        };
      }
      return line;
    }),
  );
}

function showFindings(gates) {
  const verdicts = view.verdicts.map(({ ok, statement, found }) =>
    element("p", ok ? "passed" : "failed", element("b", "", ok ? "✓ " : "✗ "), statement, element("small", "", `found: ${found}`)),
  );
  const notes = view.layout.notes.map((note) => element("p", "note", ...withCode(note)));
  $("findings").replaceChildren(...gates.map((gate) => element("p", "gate", gate)), ...verdicts, ...notes);
}

function fill(select, choices, value) {
  const all = value === null || choices.includes(value) ? choices : [value, ...choices];
  select.replaceChildren(...all.map((each) => new Option(each === "" ? "in the spec" : each, each)));
  Object.assign(select, { value: value ?? "", disabled: value === null });
}

function showLayout() {
  const { settings, choices, plane, sizes, rows, held, trainable } = view.layout;
  const lists = { ...STEPS, ...choices, data: [...choices.data, ...file.tables] };
  for (const [name, value] of Object.entries(settings)) fill($(name), lists[name], value);
  const names = plane.axes.map((axis) => axis.name);
  ["across", "up"].forEach((id, at) => fill($(id), plane.choices, names[at] ?? names[0] ?? null));
  $("axes").hidden = plane.choices.length <= 2;
  $("held-inputs").textContent = plane.held && names.length ? "Other inputs are held at typical values." : "";
  $("held-name").textContent = held === "test" ? "Test" : "Validation";
  $("show-held").disabled = !plane.test.length;
  $("hard").disabled = !plane.classes.length;
  $("legend").replaceChildren(
    ...plane.classes.slice(0, CLASSES.length).map((label, at) => {
      const dot = element("span", "", "● ");
      dot.style.color = CLASSES[at];
      return element("span", "", dot, label);
    }),
  );
  $("depth").textContent = `${sizes.length - 2} hidden layer${sizes.length === 3 ? "" : "s"}`;
  $("fewer").disabled = sizes.length === 2;
  $("run").disabled = $("step").disabled = !trainable;
  $("walk-toggle").disabled = !rows;
  $("row").max = rows;
  $("rows").textContent = `of ${rows.toLocaleString("en")}`;
  rebuild();
}

function rebuild() {
  const focused = document.activeElement.id;
  view.hovered = null;
  diagram.build(view.layout);
  $(focused)?.focus();
}

function showTruth({ header, rows }) {
  const line = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
  $("scores").className = "truth";
  $("scores").replaceChildren(line("th", header), ...rows.map((row) => line("td", row.map((value) => short(value, 5)))));
}

function showScores() {
  $("scores").className = "";
  const sets = Object.entries(view.frame.scores);
  const isClasses = sets.some(([, own]) => own.accuracy !== null);
  const row = (kind, title, ...cells) => element("tr", kind, element("th", "", title), ...cells);
  const heading = row("", "", element("th", "", "cost"), element("th", "", isClasses ? "accuracy" : "R²"));
  const rows = sets.map(([name, { cost, accuracy, r2 }]) => {
    const figures = [cost >= 0.001 && cost < 100 ? cost.toFixed(4) : short(cost), isClasses ? `${(100 * accuracy).toFixed(1)}%` : short(r2)];
    const title = name === "train" ? "── Training" : `- - ${$("held-name").textContent}`;
    return row(name, title, ...figures.map((figure) => element("td", "", figure)));
  });
  $("scores").replaceChildren(...(sets.length ? [heading, ...rows] : []));
}

function showFrame() {
  if (!view.frame) return;
  diagram.show(view.frame, running);
  showWalk();
  showSurface();
  paintCurve($("curve"), view.history);
}

function showSurface() {
  if (!view.frame) return;
  const { plane, names } = view.layout;
  const [layer, unit] = view.hovered ?? [];
  const picture = view.hovered ? { values: [plane.inputs, ...view.frame.units][layer][unit] } : view.frame.surface;
  const against = plane.axes.map((axis) => axis.name).join(", ");
  $("showing").textContent = `${view.hovered ? names[layer][unit] : plane.output}${against && ` by ${against}`}`;
  const options = { solid: $("hard").checked, showHeld: $("show-held").checked, row: view.walk?.row, isUnit: !!view.hovered };
  view.dots = paintSurface($("surface"), plane, picture, options);
}

function showWalk() {
  const stages = ($("walk").hidden ? null : view.walk)?.stages ?? [];
  view.stage = stages.length ? Math.max(0, Math.min(view.stage, stages.length - 1)) : view.stage;
  const stage = stages[view.stage];
  diagram.showStage(view.walk, stage);
  $("stage").textContent = stage ? `${view.stage + 1}/${stages.length} ${stage.title}` : "Pause to see the numbers";
  $("working").innerHTML = stage?.html ?? ""; // the worker has escaped the user's text
}

function showWeight(edge) {
  $("hint").hidden = Boolean(edge);
  $("weight").hidden = !edge;
  if (edge?.value === undefined) return;
  const [layer, unit, column] = edge.place;
  const scripts = element("span", "scripts", element("sup", "", `(${layer + 1})`), element("sub", "", `${unit + 1},${column}`));
  $("weight-name").replaceChildren("Θ", scripts);
  if (document.activeElement !== $("weight-value")) $("weight-value").value = +edge.value.toPrecision(5);
}

// Controls

function setRunning(on) {
  running = on;
  $("run").classList.toggle("running", on);
  $("run").ariaLabel = on ? "Pause" : "Run";
}

function paused(request) {
  setRunning(false);
  say("");
  ask(request);
}

function setWeight(weight, value) {
  paused({ do: "drag", weight, value });
}

const change = (setting, value) => ask({ do: "change", setting, value });
const resize = (resized) => view.layout && change("sizes", resized(view.layout.sizes.slice(1, -1)));

function openWalk(open) {
  $("walk").hidden = !open;
  $("walk-toggle").ariaExpanded = open;
  view.stage = 0;
  paused({ do: "show" });
}

function turn(step) {
  if ($("walk").hidden) return openWalk(true);
  view.stage += step;
  showWalk();
  $("working").scrollTop = 0;
}

const clicks = {
  run() {
    if (running) return paused({ do: "show" });
    setRunning(true);
    say("");
    send();
  },
  step: () => paused({ do: "advance", epochs: 1 }),
  reset: () => paused({ do: "reset" }),
  keep: () => paused({ do: "keep" }),
  seed: () => change("seed", null),
  more: () => resize((sizes) => [...sizes, sizes.at(-1) ?? 4]),
  fewer: () => resize((sizes) => sizes.slice(0, -1)),
  stop: () => stop("Stopped."),
  "walk-toggle": () => openWalk($("walk").hidden),
  back: () => turn(-1),
  next: () => turn(1),
  save() {
    const name = $("name").value.trim().replace(/(\.nn)?$/i, (suffix) => suffix || ".nn");
    $("name").value = name;
    ask({ do: "save", name, replaces: name === file.name ? file.saved : null });
  },
  undo() {
    editor.text = undone.pop();
    lastEdit = null;
    paused({ do: "show" });
  },
  surface({ offsetX, offsetY }) {
    const distance = (dot) => Math.hypot(dot.x - offsetX, dot.y - offsetY);
    const [nearest] = view.dots.filter((dot) => distance(dot) < 20).sort((a, b) => distance(a) - distance(b));
    if (!nearest) return;
    $("row").value = nearest.row;
    if ($("walk").hidden) openWalk(true);
    else paused({ do: "show" });
  },
};
for (const [id, action] of Object.entries(clicks)) $(id).addEventListener("click", action);

for (const name of [...Object.keys(STEPS), "activation", "method"]) $(name).onchange = () => change(name, $(name).value);
$("data").onchange = ({ target: { value } }) =>
  file.tables.includes(value) ? paused({ do: "table", file: value }) : change("data", value);
$("across").onchange = $("up").onchange = () => ask({ do: "axes", axes: [$("across").value, $("up").value] });
$("hard").onchange = $("show-held").onchange = showSurface;
$("row").oninput = () => paused({ do: "show" });
$("weight-value").oninput = ({ target: { valueAsNumber } }) => {
  if (diagram.chosen && Number.isFinite(valueAsNumber)) setWeight(diagram.chosen.place, valueAsNumber);
};
$("open").onchange = ({ target }) => {
  const name = target.value;
  target.value = "";
  if (name && (editor.text === file.saved || confirm("Leave your changes unsaved?"))) paused({ do: "open", name });
};

const KEYS = { " ": "run", s: "step", r: "reset", k: "keep", u: "undo", w: "walk-toggle", "[": "back", "]": "next" };
document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  const isTyping = target.matches("textarea, select, input:not([type=checkbox])") || (key === " " && target.matches("button, input"));
  const isCommand = event.ctrlKey || event.metaKey;
  const id = isCommand ? { Enter: "run", s: "save" }[key] : !isTyping && !event.altKey && KEYS[key.toLowerCase()];
  if (id) {
    event.preventDefault();
    $(id).click();
  } else if (key === "Escape") {
    if ($("stop").hidden) target.blur();
    else $("stop").click();
  } else if (!isTyping && !isCommand && key === "e") {
    event.preventDefault();
    $("text").focus();
  }
});
addEventListener("beforeunload", (event) => editor.text !== (file.saved ?? "") && event.preventDefault());

const resizing = new ResizeObserver((entries) => {
  if (!view.layout) return;
  if (entries.some((entry) => entry.target === $("network"))) rebuild();
  showFrame();
});
for (const id of ["network", "surface"]) resizing.observe($(id));

connect();
ask({ do: "open" });
