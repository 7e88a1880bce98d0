
// The controls of a page to hand out. The network itself is WebAssembly, and nothing here computes any part of it.
const network = JSON.parse(document.getElementById("live").dataset.network);
const STATUS = ["", "An input is missing or out of range.", "The network was still changing when its sweeps ran out."];

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children); // as text, never as markup
  return made;
}

const rounded = (value) => String(Number(value.toPrecision(4))).replace("-", "−");
const sizeOf = (shape) => shape.reduce((a, b) => a * b);

async function unpacked(text) {
  const packed = new Blob([Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0))]);
  return new Uint8Array(await new Response(packed.stream().pipeThrough(new DecompressionStream("deflate"))).arrayBuffer());
}

async function loadEngine() {
  const [module, image] = [await WebAssembly.compile(await unpacked(network.code)), await unpacked(network.image)];
  const memory = new WebAssembly.Memory({ initial: Math.ceil((network.base + image.length) / 65536) + 1 });
  const env = {
    __linear_memory: memory,
    __stack_pointer: new WebAssembly.Global({ value: "i32", mutable: true }, network.base),
    __indirect_function_table: new WebAssembly.Table({ element: "anyfunc", initial: 0 }),
  };
  for (const [name, does] of Object.entries({ sin: Math.sin, cos: Math.cos, pow: Math.pow, fmod: (a, b) => a % b })) {
    env[name] = env[`${name}f`] = does;
  }
  const { run } = (await WebAssembly.instantiate(module, { env })).exports;
  const Reals = network.bytes === 8 ? Float64Array : Float32Array;
  const arrays = Object.entries(network.arrays).map(([name, [at, size]]) => [name, new Reals(memory.buffer, at, size)]);
  return {
    ...Object.fromEntries(arrays),
    reset: () => new Uint8Array(memory.buffer).set(image, network.base),
    run: () => run(network.base),
  };
}

// A layer as a picture, with a pixel for each unit: the first axis runs down, and a plain list is folded into rows.
function heatMap(shape, colour) {
  const size = sizeOf(shape);
  const width = shape.length > 1 ? size / shape[0] : size <= 32 ? size : Math.ceil(Math.sqrt(size));
  const canvas = element("canvas", { width, height: Math.ceil(size / width) });
  canvas.style.width = `${width * Math.max(1, Math.min(22, Math.floor(230 / Math.max(width, canvas.height))))}px`;
  canvas.show = (values) => {
    const context = canvas.getContext("2d");
    const largest = values.reduce((most, value) => Math.max(most, Math.abs(value) || 0), 1);
    context.clearRect(0, 0, canvas.width, canvas.height);
    values.forEach((value, unit) => {
      context.fillStyle = value < 0 ? network.negative : colour;
      context.globalAlpha = Math.abs(value) / largest || 0;
      context.fillRect(unit % width, Math.floor(unit / width), 1, 1);
    });
  };
  return canvas;
}

// Each of these gives a control's element, and a function that returns its units.
function slider({ name, low, high, value, isWhole }) {
  const step = isWhole ? 1 : "any";
  const decimals = isWhole ? 0 : Math.min(20, Math.max(0, 2 - Math.floor(Math.log10(high - low || 1))));
  const short = (number) => Number(number.toFixed(decimals));
  const typed = element("input", { type: "number", step, value: short(value), ariaLabel: name });
  const slid = element("input", { type: "range", min: low, max: high, step, value, ariaLabel: name });
  slid.oninput = () => (typed.value = short(slid.valueAsNumber));
  typed.oninput = () => (slid.value = typed.value);
  return [element("div", { className: "row" }, element("span", {}, name), typed, slid), () => [typed.valueAsNumber]];
}

function bits(input) {
  const [row, read] = slider(input);
  const bit = (_, place) => input.levels[Math.floor(read()[0] / 2 ** (input.size - 1 - place)) % 2];
  return [row, () => Array.from({ length: input.size }, bit)];
}

function menu({ kind, name, labels, value, levels }) {
  const list = element("select", {}, ...labels.map((label) => element("option", {}, label)));
  list.selectedIndex = value;
  const units = (chosen) =>
    kind === "index" ? [chosen] : kind === "flag" ? [levels[chosen]] : labels.map((_, at) => levels[+(at === chosen)]);
  return [element("label", { className: "row" }, element("span", {}, name), list), () => units(list.selectedIndex)];
}

function calendar({ name, value, size }) {
  const picked = element("input", { type: "datetime-local", valueAsNumber: Math.round(value / 60) * 60000 });
  return [element("label", {}, name, element("br"), picked), () => Array(size).fill(picked.valueAsNumber / 1000)];
}

function easel({ name, shape, low, high }) {
  const canvas = heatMap(shape, network.layers[name].colour);
  const values = Array(sizeOf(shape)).fill(low);
  let ink = high;
  let cursor = 0;
  function paint(unit, isFirst) {
    if (isFirst) ink = values[unit] === high ? low : high;
    if (unit in values) values[unit] = ink;
    canvas.show(values.map((value) => (value - low) / (high - low)));
    canvas.dispatchEvent(new Event("input", { bubbles: true }));
  }
  const along = (offset, length, count) => Math.min(count - 1, Math.max(0, Math.floor((offset / length) * count)));
  const under = (event) =>
    along(event.offsetY, canvas.clientHeight, canvas.height) * canvas.width + along(event.offsetX, canvas.clientWidth, canvas.width);
  canvas.onpointerdown = (event) => paint(under(event), true);
  canvas.onpointermove = (event) => event.buttons && paint(under(event), false);
  const caption = element("div", {}, `${name}: paint here`);
  canvas.tabIndex = 0;
  canvas.onkeydown = (event) => {
    const move = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -canvas.width, ArrowDown: canvas.width, " ": 0 }[event.key];
    if (move === undefined) return;
    event.preventDefault();
    cursor = (cursor + move + values.length) % values.length;
    caption.textContent = `${name}[${cursor}]: space changes it`;
    if (!move) paint(cursor, true);
  };
  return [element("div", {}, caption, canvas), () => values];
}

// An output's element, and a function that shows its units.
function readout({ kind, name, labels, levels, abstentions, shape }) {
  if (kind === "grid") {
    const canvas = heatMap(shape, network.layers[name].colour);
    return [element("div", {}, name, canvas), canvas.show];
  }
  const answer = element("output");
  const box = element("div", {}, element("div", { className: "row" }, element("span", {}, name), answer));
  const bars = (kind === "one_hot" && labels.length <= 12 ? labels : []).map((label) => {
    const [number, bar] = [element("output"), element("progress", { max: 1 })];
    box.append(element("div", { className: "row share" }, element("span", {}, label), number, bar));
    return [number, bar];
  });
  function show(units) {
    const isOn = (value) => +(value >= (levels[0] + levels[1]) / 2);
    const claims = units.filter((value) => value > 0).length;
    if (kind === "number") answer.value = Math.abs(units[0]) < 1e4 ? rounded(units[0]) : Math.round(units[0]).toLocaleString("en");
    else if (kind === "binary") answer.value = units.reduce((sum, value) => 2 * sum + isOn(value), 0);
    else if (abstentions.length && claims !== 1) answer.value = abstentions[+(claims > 1)];
    else answer.value = labels[kind === "flag" ? isOn(units[0]) : units.indexOf(Math.max(...units))] ?? "";
    bars.forEach(([number, bar], at) => {
      number.value = units[at].toFixed(2);
      bar.value = (units[at] - levels[0]) / (levels[1] - levels[0]) || 0;
    });
  }
  return [box, show];
}

// For a model of text: a box to type in, and the chances of the next character. Windows are laid out as `generate` lays them.
function typewriter({ alphabet, size, positions, hasDelays }, step, restart) {
  const box = element("textarea", { rows: 8, ariaLabel: "Text", placeholder: "Type here" });
  const [unknown, likeliest] = [element("div", { className: "hint" }), element("div")];
  const visible = (letter) => ({ " ": "space", "\n": "new line", "\t": "tab" })[letter] ?? letter;
  let numbers, chances;
  function stepTo(end) {
    const seen = numbers.slice(Math.max(0, end - size), end);
    const padding = Array(size - seen.length).fill(0);
    const out = step(positions > 1 ? [...seen, ...padding] : [...padding, ...seen]);
    const at = positions > 1 ? ((seen.length - 1) * out.length) / positions : 0;
    chances = out.slice(at, at + alphabet.length);
  }
  function show() {
    const best = [...chances.keys()].sort((a, b) => chances[b] - chances[a]).slice(0, 8);
    const row = (at) => [element("span", {}, visible(alphabet[at])), element("output", {}, chances[at].toFixed(2)), element("progress", { value: chances[at] })];
    likeliest.replaceChildren("next character", ...best.map((at) => element("div", { className: "row share" }, ...row(at))));
  }
  function read() {
    const strangers = [...new Set(box.value)].filter((letter) => !alphabet.includes(letter));
    unknown.textContent = strangers.length ? `Left out, as the model has never met them: ${strangers.map(visible).join(" ")}` : "";
    numbers = Array.from(box.value, (letter) => alphabet.indexOf(letter)).filter((number) => number >= 0);
    if (!numbers.length) numbers = [0];
    restart();
    for (let end = hasDelays ? 1 : numbers.length; end <= numbers.length; end++) stepTo(end);
    show();
  }
  function write() {
    for (let count = 0; count < 40; count++) {
      let left = Math.random() * chances.reduce((a, b) => a + b);
      numbers.push(Math.max(0, chances.findIndex((chance) => (left -= chance) < 0)));
      box.value += alphabet[numbers.at(-1)];
      stepTo(numbers.length);
    }
    show();
  }
  document.getElementById("inputs").append(box, unknown, element("button", { type: "button", onclick: write }, "Write more"));
  document.getElementById("outputs").append(likeliest);
  return read;
}

function showLayers() {
  const of = (shown, { at, shape }) => Array.from(shown.subarray(at, at + sizeOf(shape)));
  const painters = [];
  for (const [name, layer] of Object.entries(network.layers).filter(([, layer]) => layer.isListed)) {
    const canvas = heatMap(layer.shape, layer.colour);
    document.getElementById("layers").append(element("figure", {}, canvas, element("figcaption", {}, name)));
    painters.push((shown) => canvas.show(of(shown, layer)));
  }
  for (const part of document.querySelectorAll(".unit")) {
    const [name, unit] = network.units[values.get(part).split("\n")[0]] ?? [];
    if (name === undefined) continue;
    const [layer, shape] = [network.layers[name], part.querySelector("ellipse, path, polygon")];
    const [box, text] = [shape.getBBox(), document.createElementNS(part.namespaceURI, "text")];
    const place = { x: box.x + box.width / 2, y: box.y + box.height / 2 + 3, "text-anchor": "middle", "font-size": 9 };
    Object.entries(place).forEach(([key, value]) => text.setAttribute(key, value));
    part.querySelector("text")?.remove(); // the unit's number gives way to its value
    part.append(text);
    painters.push((shown) => {
      const all = of(shown, layer);
      const strength = Math.abs(all[unit]) / all.reduce((most, value) => Math.max(most, Math.abs(value)), 1) || 0;
      const colour = all[unit] < 0 ? network.negative : layer.colour;
      shape.style.fill = `color-mix(in srgb, ${colour} ${strength > 0.6 ? 100 * strength : 70 * strength}%, var(--paper))`;
      text.textContent = String(Number(all[unit].toFixed(Math.abs(all[unit]) < 9.99 ? 2 : 0))).replace("-", "−");
      text.style.fill = strength > 0.6 ? "var(--paper)" : "var(--ink)";
    });
  }
  return (shown) => painters.forEach((paint) => paint(shown));
}

async function start() {
  const engine = await loadEngine();
  const [form, status] = [document.getElementById("inputs"), document.getElementById("status")];
  const makers = { number: slider, binary: bits, one_hot: menu, index: menu, flag: menu, date: calendar, grid: easel };
  const controls = network.inputs.map((input) => [input.at, ...makers[input.kind](input)]);
  const readouts = network.outputs.map((output) => [output, ...readout(output)]);
  const paintLayers = showLayers();
  let steps = 0;

  function step(inputs) {
    if (!steps++) engine.reset();
    if (inputs) engine.in.set(inputs);
    else controls.forEach(([at, , read]) => engine.in.set(read(), at));
    engine.run();
    for (const [{ at, size = 1, shape }, , show] of readouts) {
      show(Array.from(engine.out.subarray(at, at + (shape ? sizeOf(shape) : size))));
    }
    paintLayers(engine.shown);
    const usual = network.hasTime ? `Step ${steps}.` : "Change an input, and the network answers.";
    status.textContent = STATUS[engine.status[0]] || usual;
    return Array.from(engine.out);
  }
  const restart = () => (steps = 0);

  form.append(...controls.map(([, control]) => control));
  document.getElementById("outputs").append(...readouts.map(([, box]) => box));
  form.onsubmit = (event) => event.preventDefault();
  const answer = network.text ? typewriter(network.text, step, restart) : () => step();
  if (network.hasTime) {
    let timer = null;
    const button = (label, onclick) => element("button", { type: "button", onclick }, label);
    const play = button("Run", () => {
      timer = timer ? clearInterval(timer) : setInterval(step, 100);
      play.textContent = timer ? "Pause" : "Run";
    });
    form.append(element("div", {}, button("Step", () => step()), play, button("Reset", () => (restart(), step()))));
  } else {
    form.oninput = answer;
  }
  answer();
  window.netdsl = { step, reset: restart }; // for the browser's console
}

start();
