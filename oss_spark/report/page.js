// The threshold chooser. Everything else on the page is plain HTML and SVG.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { thresholds, hits, alarms, alerts } = data;
const [positives, negatives] = [hits[0], alarms[0]];
const CONTROLS = ["slider", "most-alerts", "alarm-cost", "miss-cost"].map(byId);
const [slider, mostAlerts, alarmCost, missCost] = CONTROLS;
const NOTHING = "–";

const digits = (value, most) => value.toLocaleString("en-US", { maximumSignificantDigits: most });
const amount = (value) => (value < 100 ? digits(value, 3) : Math.round(value).toLocaleString("en-US"));
const percent = (share) => `${share > 0 && share < 0.01 ? digits(100 * share, 2) : (100 * share).toFixed(1)}%`;
// A probability near 1 needs more digits to differ from it.
const probability = (value) => digits(value, value > 0.99 ? 8 : 3);

const isCost = (box) => box.valueAsNumber > 0;
const isCount = (box) => Number.isInteger(box.valueAsNumber) && box.valueAsNumber >= 0;
const hasCosts = () => isCost(alarmCost) && isCost(missCost);
const costAt = (i) => alarms[i] * alarmCost.valueAsNumber + (positives - hits[i]) * missCost.valueAsNumber;
// Of equally cheap thresholds, the one with the fewest alerts.
const cheapest = () => thresholds.reduce((best, _, i) => (costAt(i) <= costAt(best) ? i : best), 0);

function showFigures(i) {
  const precision = hits[i] / (hits[i] + alarms[i]);
  const recall = hits[i] / positives;
  const texts = {
    threshold: probability(thresholds[i]),
    alerts: amount(alerts[i]),
    precision: Number.isNaN(precision) ? NOTHING : percent(precision),
    recall: percent(recall),
    cost: hasCosts() ? amount(costAt(i)) : NOTHING,
  };
  for (const [id, text] of Object.entries(texts)) byId(id).textContent = text;
  slider.ariaValueText = `${texts.threshold}: ${texts.alerts} alerts, recall ${texts.recall}`;
  moveDot("precision-recall-dot", recall, precision);
  moveDot("roc-dot", alarms[i] / negatives, recall);
}

function moveDot(id, x, y) {
  byId(id).setAttribute("visibility", Number.isNaN(y) ? "hidden" : "visible");
  byId(id).setAttribute("cx", `${100 * x}%`);
  byId(id).setAttribute("cy", `${100 * (1 - y) || 0}%`);
}

function showProblems() {
  const problems = [];
  if (!isCount(mostAlerts)) problems.push("The number of alerts must be a whole number, 0 or more.");
  if (!hasCosts()) problems.push("Each cost must be a number above 0.");
  byId("problem").textContent = problems.join(" ");
  mostAlerts.ariaInvalid = !isCount(mostAlerts);
  for (const box of [alarmCost, missCost]) box.ariaInvalid = !isCost(box);
  byId("to-cheapest").disabled = !hasCosts();
}

function aboutCheapest() {
  const [best, alarm, miss] = [cheapest(), alarmCost.valueAsNumber, missCost.valueAsNumber];
  const breakEven = alarm / (alarm + miss);
  const near = thresholds.findIndex((threshold) => threshold >= breakEven);
  const choice = alerts[best]
    ? `threshold on these rows is ${probability(thresholds[best])}, with ${amount(alerts[best])} alerts`
    : "choice on these rows is to flag none";
  return (
    `The cheapest ${choice}, at a cost of ${amount(costAt(best))}. ` +
    `The goal cost=${alarm}:${miss} takes ${probability(breakEven)} instead, the probability at which ` +
    `an alert breaks even, and costs about ${amount(costAt(near))} here. The cheapest is found with ` +
    "hindsight, so prefer the goal unless the gap is wide; then check the calibration."
  );
}

function showCommands(i) {
  const own = `threshold=${thresholds[i]}`;
  const goal = i === data.saved ? data.goal : { shell: own, python: `"${own}"` };
  byId("command").textContent = `${data.command} --goal ${goal.shell}`;
  byId("python").textContent = `model = model.with_goal(${goal.python})`;
}

// All that is shown follows from the controls, so the two cannot disagree.
function show() {
  showFigures(slider.valueAsNumber);
  showProblems();
  showCommands(slider.valueAsNumber);
  byId("cheapest").textContent = hasCosts() ? aboutCheapest() : "";
}

function choose(i) {
  slider.value = i;
  mostAlerts.value = alerts[i];
  show();
}

// The choice is kept with the page's entry in the browser's history, for Back and for Reload.
// A newer report at the same address has other thresholds, and starts afresh.
const fingerprint = JSON.stringify([thresholds, alerts]);
const remember = () => history.replaceState({ fingerprint, values: CONTROLS.map((own) => own.value) }, "");

slider.max = thresholds.length - 1;
byId("to-saved").hidden = data.saved === null;
[alarmCost.value, missCost.value] = data.costs;
choose(data.saved ?? cheapest());
if (history.state?.fingerprint === fingerprint) {
  CONTROLS.forEach((control, place) => (control.value = history.state.values[place]));
  show();
}

slider.addEventListener("input", () => choose(slider.valueAsNumber));
mostAlerts.addEventListener("input", () => {
  if (isCount(mostAlerts)) slider.value = alerts.findIndex((count) => count <= mostAlerts.valueAsNumber);
  show();
});
for (const box of [alarmCost, missCost]) box.addEventListener("input", show);
byId("to-cheapest").addEventListener("click", () => choose(cheapest()));
byId("to-saved").addEventListener("click", () => choose(data.saved));
for (const kind of ["change", "click", "keyup"]) byId("chooser").addEventListener(kind, remember);

// Paper cannot unfold a table.
addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((own) => (own.open = true)));
