"use strict";
// A "row" indexes the lists in the data; an "id" is an image's position in the test split.
// Users' text only ever enters the page as text nodes.
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("explorer-data").textContent);
const { classes, models, ids, labels, sheets } = data;
const [before, after] = data.predicted;
const rowOf = new Map(ids.map((id, row) => [id, row]));
const allRows = ids.map((_, row) => row).sort((a, b) => ids[a] - ids[b]);
const commas = (count) => count.toLocaleString("en");
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const score = (model, row, place) => data.scores[model][row][place] / data.steps;
const confidence = (model, row) => percent(Math.max(...data.scores[model][row]) / data.steps);

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const target = event.target.closest?.(selector);
    if (target) handle(target, event);
  });
}

function loadImage(src) {
  return new Promise((resolve) => {
    const image = Object.assign(new Image(), { src, onload: () => resolve(image) });
  });
}

// Pictures

const loadedSheets = [];

function picture(row) {
  if (!sheets || row >= sheets.count) return "";
  const { width, height, each } = sheets;
  const canvas = element("canvas", Math.max(width, height) <= 64 ? "coarse" : "");
  Object.assign(canvas, { width, height, role: "img", ariaLabel: `Image ${ids[row]}` });
  const sheet = Math.floor(row / each);
  loadedSheets[sheet] ??= loadImage(sheets.urls[sheet]);
  loadedSheets[sheet].then((image) => {
    canvas.getContext("2d").drawImage(image, 0, -height * (row % each));
  });
  return canvas;
}

function tile(row, ...lines) {
  const spans = lines.map(([className, text]) => element("span", className, text));
  const made = element("button", "tile", picture(row), ...spans);
  made.title = lines.map(([, text]) => text).join("\n");
  made.dataset.id = ids[row];
  return made;
}

function answerLine(model, row, prefix) {
  const predicted = data.predicted[model][row];
  return [predicted === labels[row] ? "better" : "worse", `${prefix} ${classes[predicted]}`];
}

// The explorer

const filters = {
  all: () => true,
  wrong: (row) => after[row] !== labels[row],
  changed: (row) => after[row] !== before[row],
};
const radios = [...$("filter").elements];
let listed = [];

function applyFilters() {
  const only = $("true-class").value;
  const rows = allRows.filter((row) => only === "" || labels[row] === Number(only));
  for (const radio of radios) {
    const matching = rows.filter(filters[radio.value]);
    radio.nextElementSibling.textContent = commas(matching.length);
    if (radio.checked) listed = matching;
  }
  $("slider").max = Math.max(listed.length - 1, 0);
  show(0);
}

function showNothing(reason) {
  $("nothing").textContent = reason;
  $("nothing").hidden = !reason;
  $("chosen").hidden = Boolean(reason);
}

function show(position) {
  const row = listed[position];
  $("slider").value = position;
  $("previous").disabled = position <= 0;
  $("next").disabled = position >= listed.length - 1;
  $("image-id").value = ids[row] ?? "";
  $("position").textContent = `${commas(listed.length && position + 1)} of ${commas(listed.length)}`;
  showNothing(row === undefined ? "No image matches." : "");
  if (row === undefined) return;

  const verdicts = [1, 0].map((model) => {
    const predicted = data.predicted[model][row];
    const [tone, word] = predicted === labels[row] ? ["good", "right"] : ["bad", "wrong"];
    const badge = element("span", `badge ${tone}`, word);
    return element("p", "", badge, `${models[model]}: ${classes[predicted]}`);
  });
  const truth = element("p", "", "True class: ", element("b", "", classes[labels[row]]));
  const file = data.files ? element("p", "note", data.files[row]) : "";
  $("about").replaceChildren(picture(row), element("div", "", truth, ...verdicts, file));

  const places = [...data.scored[row].keys()];
  if (places.length < classes.length) {
    places.sort((a, b) => score(1, row, b) - score(1, row, a) || score(0, row, b) - score(0, row, a));
  }
  $("scores").replaceChildren(...places.map((place) => scoreRow(row, place)));
}

function scoreRow(row, place) {
  const index = data.scored[row][place];
  const cells = models.map((_, model) => {
    const bar = element("i", "bar");
    bar.style.setProperty("--share", score(model, row, place));
    const meter = element("div", `meter side${model}`, bar, percent(score(model, row, place)));
    return element("td", "", meter);
  });
  const name = element("th", "text", classes[index]);
  return element("tr", index === labels[row] ? "true" : "", name, ...cells);
}

function showId(id) {
  const row = rowOf.get(id);
  if (row === undefined) {
    const known = Number.isInteger(id) && id >= 0 && id < data.total;
    return showNothing(known ? `Image ${id} is not in the sample.` : `Ids run from 0 to ${data.total - 1}.`);
  }
  if (!listed.includes(row)) {
    radios[0].checked = true;
    $("true-class").value = "";
    applyFilters();
  }
  show(listed.indexOf(row));
}

on("change", "#filter, #true-class", applyFilters);
on("input", "#slider", (slider) => show(slider.valueAsNumber));
on("input", "#image-id", (input) => input.value && showId(input.valueAsNumber));
on("click", "#previous", () => show($("slider").valueAsNumber - 1));
on("click", "#next", () => show($("slider").valueAsNumber + 1));
on("click", "[data-id]", (target) => {
  $("cell").close();
  showId(Number(target.dataset.id));
  $("explorer").scrollIntoView();
});

// Confusion cells

const TILES_AT_ONCE = 60;
let waiting = [];

function showMore() {
  const tiles = waiting.splice(0, TILES_AT_ONCE).map((row) => {
    const lines = ["was", "now"].map((word, model) => answerLine(model, row, word));
    const same = answerLine(1, row, confidence(1, row));
    return tile(row, ["heading", `#${ids[row]}`], ...(filters.changed(row) ? lines : [same]));
  });
  $("cell-images").append(...tiles);
  $("cell-more").hidden = !waiting.length;
}

const cellName = ({ dataset }) => `${classes[dataset.true]} as ${classes[dataset.predicted]}`;

function openCell(cell) {
  const matrix = cell.closest("[data-matrix]").dataset.matrix;
  const [label, predicted, count] = ["true", "predicted", "count"].map((key) => Number(cell.dataset[key]));
  const [was, is] = [before, after].map((answers) => (row) => answers[row] === predicted);
  const inCell = { baseline: was, model: is, difference: (row) => was(row) !== is(row) }[matrix];
  waiting = allRows.filter((row) => labels[row] === label && inCell(row));
  if (sheets) waiting.sort((a, b) => (a >= sheets.count) - (b >= sheets.count));

  const entered = waiting.filter(is).length;
  const note = matrix === "difference"
    ? `${commas(entered)} entered this cell and ${commas(waiting.length - entered)} left it, from the baseline to the ${models[1]} model.`
    : `${commas(count)} ${count === 1 ? "image" : "images"} for the ${models[Number(matrix === "model")]} model.`;
  $("cell-title").textContent = cellName(cell);
  $("cell-note").textContent = note + (ids.length < data.total ? " Only those in the sample are listed." : "");
  $("cell-images").replaceChildren();
  showMore();
  $("cell").showModal();
  $("cell").scrollTop = 0;
}

on("click", "[data-predicted]", openCell);
on("keydown", "rect[data-predicted]", (cell, event) => {
  if (event.key !== "Enter" && event.key !== " ") return;
  event.preventDefault();
  openCell(cell);
});
// With many classes there are thousands of cells, so each gets its name when it is first needed.
for (const type of ["mouseover", "focusin"]) {
  on(type, "rect[data-predicted]:empty", (cell) => {
    const title = document.createElementNS(cell.namespaceURI, "title");
    title.textContent = `${cellName(cell)}: ${cell.dataset.count}`;
    cell.append(title);
  });
}
on("click", "#cell-more", showMore);
on("click", "#cell", (dialog, { clientX: x, clientY: y, target }) => {
  const box = dialog.getBoundingClientRect();
  if (target === dialog && (x < box.left || x > box.right || y < box.top || y > box.bottom)) dialog.close();
});

// Tables and plots

on("click", ".sortable thead th", (heading) => {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const body = heading.closest("table").tBodies[0];
  const value = (row) => Number(row.cells[heading.cellIndex].dataset.value) || 0;
  body.append(...[...body.rows].sort((a, b) => sign * (value(a) - value(b))));
});

on("click", ".legend button", (button) => {
  const alone = button.ariaPressed !== "true";
  const series = button.closest("figure").querySelectorAll(".series");
  [...button.parentNode.children].forEach((other, index) => {
    other.ariaPressed = alone && other === button;
    series[index].classList.toggle("faded", alone && other !== button);
  });
});

// An SVG drawn as an image sees no style sheet, so its copy carries these styles inline.
const SVG_STYLES = ["fill", "fill-opacity", "stroke", "stroke-width", "opacity", "vector-effect",
  "font-family", "font-size", "text-anchor", "dominant-baseline", "shape-rendering"];

on("click", ".save", async (button) => {
  const figure = button.closest("figure");
  const svg = figure.querySelector("svg");
  const copy = svg.cloneNode(true);
  const copies = copy.querySelectorAll("*");
  svg.querySelectorAll("*").forEach((node, index) => {
    const style = getComputedStyle(node);
    for (const name of SVG_STYLES) copies[index].style.setProperty(name, style.getPropertyValue(name));
  });
  const image = await loadImage(`data:image/svg+xml,${encodeURIComponent(new XMLSerializer().serializeToString(copy))}`);

  const keys = [...figure.querySelectorAll(".legend button")].slice(0, 30);
  const [width, margin, line] = [1200, 40, 36];
  const height = (width * svg.viewBox.baseVal.height) / svg.viewBox.baseVal.width;
  const below = margin + 2 * line + height;
  const canvas = element("canvas", "");
  canvas.width = width + 2 * margin;
  canvas.height = below + line * Math.ceil(keys.length / 4) + margin;
  const style = getComputedStyle(figure);
  const context = Object.assign(canvas.getContext("2d"), { font: `26px ${style.fontFamily}`, textBaseline: "top" });
  const write = (text, colour, ...place) => Object.assign(context, { fillStyle: colour }).fillText(text, ...place);
  context.fillStyle = style.backgroundColor;
  context.fillRect(0, 0, canvas.width, canvas.height);
  write(figure.querySelector("h3").textContent, style.color, margin, margin);
  context.drawImage(image, margin, margin + 1.5 * line, width, height);
  keys.forEach((key, index) => {
    const [x, y] = [margin + ((index % 4) * width) / 4, below + line * Math.floor(index / 4)];
    write(`● ${key.textContent}`, key.firstChild.style.backgroundColor, x, y, width / 4 - 10);
  });
  Object.assign(element("a", ""), { href: canvas.toDataURL(), download: `${button.dataset.name}.png` }).click();
});

$("worst")?.append(...data.worst.map((id) => rowOf.get(id)).map((row) => tile(
  row, ["heading", `#${ids[row]} · ${confidence(1, row)}`], ["", classes[labels[row]]], answerLine(1, row, "as"),
)));
$("samples")?.append(...data.samples.map((id) => rowOf.get(id)).map((row) => tile(row, ["", classes[labels[row]]])));
applyFilters();
