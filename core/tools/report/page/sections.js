const data = JSON.parse(byId("data").textContent);
const runs = data.runs.map((run, number) => ({ ...run, colour: colourOf(number), isShown: true }));
runs.forEach((run, number) => run.marks.forEach((mark, at) => (mark.id = `mark-${number}-${at}`)));

const named = (run) => [swatch(run.colour), run.label];
const ofRun = (run) => (runs.length > 1 ? [...named(run), ": "] : []);

function fill(id, children) {
  byId(id).append(...children);
  byId(id).closest("section").hidden = children.length === 0;
}

function showRuns() {
  document.title = byId("title").textContent = data.title;
  const isLive = runs.some((run) => run.state === "running");
  byId("made").textContent = `Made by Stoker ${data.stoker} on ${data.made}${isLive ? ", while running" : ""}.`;
  const box = (checked, act) => element("input", { type: "checkbox", checked, onchange: (event) => act(event.target.checked) });
  const boxes = runs.map((run) => box(true, (isShown) => {
    run.isShown = isShown;
    drawCharts();
  }));
  const all = box(true, (isShown) => {
    runs.forEach((run, number) => (run.isShown = boxes[number].checked = isShown));
    drawCharts();
  });
  const keys = Object.keys(data.columns);
  byId("runs").append(
    element("tr", {}, element("th", {}, element("label", {}, all, " run")), ...keys.map((key) => element("th", {}, key))),
    ...runs.map((run, number) => element("tr", {},
      element("td", {}, element("label", {}, boxes[number], " ", ...named(run))),
      ...keys.map((key) => element("td", { className: key === "state" ? run.state : "" }, brief(data.columns[key][number]))))),
  );
  byId("notes").append(...runs.flatMap((run) => run.notes.map((note) => element("li", {}, `${run.label}: ${note}`))));
}

function chartsOf(kind, rankOf) {
  const names = [...new Set(runs.flatMap((run) => Object.keys(run[kind])))];
  names.sort((a, b) => rankOf(a) - rankOf(b) || a.localeCompare(b));
  byId(kind).closest("section").hidden = names.length === 0;
  return names.map((name) => new Chart(byId(kind), name, runs, kind));
}

function drawCharts() {
  for (const chart of charts) {
    chart.draw(chart.isByStep ? byId("smoothing").valueAsNumber : 0, chart.isByStep && byId("log").checked);
  }
}

function showTime() {
  const colours = ["#3d5a80", "#d4a017", "#9b5de5", "#2a9d8f", "#cf222e", "#8c959f"];
  const bars = runs.flatMap((run) => {
    const total = Object.values(run.time).reduce((sum, seconds) => sum + seconds);
    const parts = Object.entries(run.time).map(([name, seconds], at) => {
      const percent = (100 * seconds) / (total || 1);
      const style = `width: ${percent}%; background: ${colours[at]}`;
      return element("span", { title: `${name}: ${asDuration(seconds)}`, style }, percent >= 4 ? `${percent.toFixed(0)}%` : "");
    });
    return [element("div", {}, ...named(run)), element("div", { className: "bar" }, ...parts), element("div", {}, asDuration(total))];
  });
  const key = Object.keys(runs[0].time).map((name, at) => element("span", {}, swatch(colours[at]), name));
  byId("time").append(element("p", { className: "key" }, ...key), element("div", { className: "split" }, ...bars));
  byId("advice").append(...runs.flatMap((run) => run.advice.map((line) => element("li", {}, ...ofRun(run), line))));
}

function marksOf(run) {
  const shown = run.marks.map((mark) => {
    const elsewhere = mark.report ? `The report is ${run.folder}/incidents/${mark.report}.` : "";
    const details = mark.details ?? `After ${asDuration(mark.milliseconds / 1000)}. ${elsewhere}`;
    const summary = element("summary", {}, ...ofRun(run), element("b", {}, `${mark.kind} at step ${mark.step}`), `: ${mark.text}`);
    return element("details", { id: mark.id }, summary, element("pre", {}, details));
  });
  const rest = `${run.marked - run.marks.length} more are in \`stoker logs\`.`;
  return run.marked > run.marks.length ? [...shown, element("p", { className: "faint" }, ...ofRun(run), rest)] : shown;
}

function imageCard(run, name) {
  const shots = run.images.shown.filter((shot) => shot.name === name).sort((a, b) => a.step - b.step);
  const image = element("img", { alt: name });
  const step = element("span");
  const show = (at) => {
    image.src = `data:image/png;base64,${shots[at].png}`;
    step.textContent = ` step ${shots[at].step}`;
  };
  const slider = element("input", { type: "range", max: shots.length - 1, hidden: shots.length === 1 });
  slider.value = slider.max;
  slider.oninput = () => show(slider.valueAsNumber);
  show(shots.length - 1);
  return element("figure", { className: "card" }, element("h3", {}, ...ofRun(run), name), image, slider, step);
}

function mediaOf(run) {
  const { shown, logged } = run.images;
  const rest = `${logged - shown.length} more images are in ${run.folder}/artifacts.`;
  return [
    ...[...new Set(shown.map((shot) => shot.name))].map((name) => imageCard(run, name)),
    ...run.texts.map(({ name, step, text }) =>
      element("figure", { className: "card" }, element("h3", {}, ...ofRun(run), `${name}, at step ${step}`), element("pre", {}, text))),
    ...(logged > shown.length ? [element("p", { className: "faint" }, rest)] : []),
  ];
}

function configOf(run) {
  const commands = run.commands.map((command) => `# ${command}\n`).join("");
  return element("details", { open: runs.length === 1 }, element("summary", {}, ...named(run)), element("pre", {}, commands + run.config));
}

showRuns();
const charts = [
  ...chartsOf("curves", (name) => (name === "train/loss" ? 0 : name.endsWith("/loss") ? 1 : name.startsWith("train/") ? 3 : 2)),
  ...chartsOf("readings", (name) => (/memory|open_files/.test(name) ? 0 : 1)),
];
showTime();
fill("marks", runs.flatMap(marksOf));
fill("media", runs.flatMap(mediaOf));
fill("configs", runs.map(configOf));
drawCharts();
byId("smoothing").oninput = byId("log").onchange = drawCharts;
window.onhashchange = () => byId(location.hash.slice(1))?.setAttribute("open", "");
