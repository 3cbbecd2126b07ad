const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const [BLUE, ORANGE, GREY] = ["#1d4ed8", "#c2410c", "#9aa5b1"];
const whole = (value) => Math.round(value).toLocaleString("en-US");
const percent = (value) => `${(100 * value).toFixed(1)}%`;
// Plotly reads tags in its labels, so a user's name is escaped first.
const asText = (name) => name.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

const [positives, negatives] = [data.hits[0], data.alarms[0]];
const recalls = data.hits.map((hits) => hits / positives);
const alarmRates = data.alarms.map((alarms) => alarms / negatives);
const precisions = data.hits.map((hits, i) => hits / (hits + data.alarms[i]));

function draw(id, traces, xaxis, yaxis, layout = {}) {
  const axis = ({ title, ...rest }) => ({ title: { text: title }, automargin: true, zeroline: false, ...rest });
  const margin = { l: 10, r: 14, t: 14, b: 10 };
  const all = { xaxis: axis(xaxis), yaxis: axis(yaxis), margin, showlegend: false, ...layout };
  Plotly.newPlot(id, traces, all, { displayModeBar: false, responsive: true });
}

const line = (x, y, mode = "lines") => ({ x, y, mode, line: { color: BLUE }, hoverinfo: "x+y" });
const guide = (x, y) => ({ x, y, mode: "lines", line: { color: GREY, dash: "dot" }, hoverinfo: "skip" });
const dot = () => ({ x: [], y: [], mode: "markers", marker: { color: ORANGE, size: 12 }, hoverinfo: "x+y" });
const share = (title) => ({ title, range: [-0.02, 1.02], tickformat: ".0%" });

function drawBars(id, pairs, xaxis, format) {
  const [names, values] = [pairs.map(([name]) => name), pairs.map(([, value]) => value)];
  const places = names.map((_, place) => place);
  const ticktext = names.map((name) => asText(name.length > 28 ? `${name.slice(0, 27)}…` : name));
  const bars = { type: "bar", orientation: "h", x: values, y: places, marker: { color: BLUE } };
  const labels = { text: values.map(format), hovertext: names.map(asText), hoverinfo: "text" };
  draw(id, [{ ...bars, ...labels }], xaxis, { tickvals: places, ticktext, autorange: "reversed" });
}

function drawCharts() {
  const rate = positives / (positives + negatives);
  draw("precision-recall", [line(recalls, precisions), dot(), guide([0, 1], [rate, rate])], share("Recall"), share("Precision"));
  draw("roc", [line(alarmRates, recalls), dot(), guide([0, 1], [0, 1])], share("Negatives flagged"), share("Recall"));

  const { predicted, observed } = data.calibration;
  const top = Math.max(...predicted, ...observed);
  draw("calibration", [line(predicted, observed, "lines+markers"), guide([0, top], [0, top])],
    { title: "Predicted rate", tickformat: ".0%" }, { title: "Observed rate", tickformat: ".0%" });

  const bars = (name, y, color) => ({ type: "bar", name, x: data.histogram.logOdds, y, marker: { color }, opacity: 0.65 });
  const ticks = [1e-8, 1e-6, 1e-4, 0.01, 0.1, 0.5, 0.9, 0.99, 0.9999];
  draw("scores", [bars("Negative", data.histogram.negatives, BLUE), bars("Positive", data.histogram.positives, ORANGE)],
    { title: "Probability", tickvals: ticks.map((p) => Math.log(p / (1 - p))), ticktext: ticks.map(String) },
    { title: "Share of the class", tickformat: ".0%" },
    { barmode: "overlay", showlegend: true, legend: { x: 1, xanchor: "right" } });

  drawBars("importances", data.importances, { tickformat: ".0%" }, percent);
  const { shed, seen, cnn, tomek } = data.selection;
  drawBars("selection", [["Left out as easy", shed], ["Kept", seen - cnn - tomek], ["Redundant", cnn], ["Borderline or noisy", tomek]],
    { title: "Majority rows" }, whole);
}

function update() {
  const i = byId("slider").valueAsNumber;
  const [hits, alarms] = [data.hits[i], data.alarms[i]];
  byId("threshold").textContent = data.thresholds[i].toPrecision(3);
  byId("alerts").textContent = whole(data.alerts[i]);
  byId("precision").textContent = hits + alarms ? percent(precisions[i]) : "-";
  byId("recall").textContent = percent(recalls[i]);
  byId("cost").textContent = whole(alarms * byId("alarm-cost").value + (positives - hits) * byId("miss-cost").value);
  Plotly.restyle("precision-recall", { x: [[recalls[i]]], y: [[precisions[i]]] }, 1);
  Plotly.restyle("roc", { x: [[alarmRates[i]]], y: [[recalls[i]]] }, 1);
}

byId("title").textContent = `Finding ${data.label ?? "label"} = ${data.positive.join(", ")}`;
byId("subject").textContent = data.subject;
byId("saved").textContent = `The model's threshold is ${data.thresholds[data.saved].toPrecision(3)}, for the goal ${data.goal}.`;
byId("notes").append(...data.notes.map((note) => Object.assign(document.createElement("li"), { textContent: note })));
byId("notes").hidden = !data.notes.length;
byId("slider").max = data.thresholds.length - 1;
byId("slider").value = data.saved;
[byId("alarm-cost").value, byId("miss-cost").value] = data.costs;
document.querySelectorAll("input").forEach((input) => input.addEventListener("input", update));
drawCharts();
update();
