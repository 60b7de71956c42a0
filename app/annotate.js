// The labelling page. The next clip is fetched while this one plays, and answers are sent in order behind the scenes.
"use strict";

const $ = id => document.getElementById(id);
const KEYS = "1234567890abcdefghijklmopqrtwxyz"; // without those of the actions
const RATE = 16000, WAV_HEADER = 44;
const player = new Audio();

if (location.hash) {
  sessionStorage.token = decodeURIComponent(location.hash.slice(1));
  history.replaceState(null, "", location.pathname);
}
let rater, current = null, turning = false, unsaved = 0, sending = Promise.resolve(), polling;
const ahead = []; // promises of questions with their audio, or of the reason that there is none
const chosen = new Set();

const pause = milliseconds => new Promise(resolve => setTimeout(resolve, milliseconds));

function notify(text) {
  $("notice").hidden = !text;
  $("notice").textContent = text ?? "";
}

// Tries again until the server answers. A refusal is thrown.
async function post(action, fields) {
  for (let failed = false; ; failed = true) {
    const reply = await fetch(`api/${action}`, {
      method: "POST",
      headers: { "X-Voxmine-Token": sessionStorage.token ?? "none" },
      body: JSON.stringify({ rater, ...fields }),
    }).catch(() => null);
    if (reply && reply.status < 500) {
      if (failed) notify(null);
      if (!reply.ok) throw Object.assign(new Error((await reply.json()).error), { status: reply.status });
      if (action === "audio") return reply.arrayBuffer();
      const result = await reply.json(), count = number => number.toLocaleString("en");
      if (action === "next" && !fields.afresh) return result; // its counts may be older than an answer's
      $("counts").textContent = `${rater}: ${count(result.answered)} saved · ${count(result.spent)} of ${count(result.budget)} in all`;
      return result;
    }
    if (action === "undo") throw new Error("The server did not confirm the undo."); // a second might take back two
    const cause = await reply?.json().then(body => body.error, () => null);
    notify(`${cause ?? "The server does not answer."} Trying again…`);
    await pause(1000);
  }
}

async function withAudio({ question, why }) {
  if (!question) return { why };
  try {
    return { question, audio: await post("audio", { question: question.id }) };
  } catch (error) {
    if (error.status !== 409) throw error;
    return fetchQuestion();
  }
}

const fetchQuestion = afresh => post("next", { afresh }).then(withAudio);

async function advance() {
  clearTimeout(polling);
  turning = true;
  try {
    let next = await ahead.shift();
    if (!next?.question) next = await sending.then(() => fetchQuestion());
    show(next);
    if (next.question && !ahead.length) ahead.push(fetchQuestion().catch(() => null));
    if (!next.question) polling = setTimeout(advance, 2000);
  } catch (error) {
    notify(error.message);
  } finally {
    turning = false;
  }
}

// A server that has been restarted knows none of the questions that the page has.
async function beginAfresh() {
  while (turning) await pause(20);
  ahead.splice(0, Infinity, fetchQuestion(true));
  advance();
}

function answer(fields) {
  if (!current || turning || unsaved > 2) return;
  const question = current.question.id;
  notify(null);
  unsaved++;
  sending = sending
    .then(() => post("answer", { question, ...fields }))
    .catch(error => {
      if (error.status === 409) beginAfresh();
      notify(`The last answer was not saved. ${error.message}`);
    })
    .finally(() => unsaved--);
  advance();
}

async function undo() {
  if (turning) return;
  turning = true;
  clearTimeout(polling);
  try {
    const earlier = await sending.then(() => post("undo")).then(withAudio);
    if (current) ahead.unshift(current);
    show(earlier);
  } catch (error) {
    notify(error.message);
  }
  turning = false;
  if (!current) polling = setTimeout(advance, 2000);
}

function show(next) {
  current = next.question ? next : null;
  $("welcome").hidden = true;
  $("actions").hidden = false;
  $("asking").hidden = !current;
  $("idle").hidden = !!current;
  $("why").textContent = next.why ?? "";
  if (!current) return player.pause();

  const { id, attribute, level, kind, classes, open, range: [low, high] } = next.question;
  const name = attribute.replaceAll("_", " "), whose = level === "speaker" ? "the speaker's" : "the";
  $("asking").dataset.question = id;
  $("prompt").textContent = kind === "tags" ? `${name[0].toUpperCase()}${name.slice(1)}: choose all that apply` : `What is ${whose} ${name}?`;
  chosen.clear();
  $("choices").replaceChildren();
  classes.forEach(addChoice);
  $("other").hidden = kind === "number" || !open;
  $("typed").placeholder = $("typed").ariaLabel = classes.length ? "Something else" : `Type the first ${name}`;
  $("typed").value = $("number").value = "";
  $("confirm").hidden = kind !== "tags";
  $("scale").hidden = kind !== "number";
  document.activeElement.blur();
  if (kind === "number") {
    Object.assign($("slider"), { min: low, max: high, step: 10 ** Math.floor(Math.log10((high - low) / 20)) });
    Object.assign($("slider"), { value: (low + high) / 2, className: "unset" });
    Object.assign($("number"), { min: low, max: high });
    [$("low").textContent, $("high").textContent] = [low, high];
    if (matchMedia("(pointer: fine)").matches) $("number").focus();
  }

  current.samples = new Int16Array(next.audio, WAV_HEADER);
  current.peaks = [];
  $("length").textContent = `${(current.samples.length / RATE).toFixed(1)} s`;
  URL.revokeObjectURL(player.src);
  player.src = URL.createObjectURL(new Blob([next.audio], { type: "audio/wav" }));
  replay();
}

function addChoice(text) {
  const button = document.createElement("button"), key = KEYS[$("choices").childElementCount];
  if (key) button.append(Object.assign(document.createElement("kbd"), { textContent: key }));
  button.append(text);
  button.dataset.key = key ?? "";
  button.onclick = () => {
    if (current.question.kind === "class") return answer({ value: text });
    if (!chosen.delete(text)) chosen.add(text);
    button.ariaPressed = chosen.has(text);
  };
  $("choices").append(button);
  return button;
}

function replay() {
  if (!current) return;
  player.currentTime = 0;
  player.play().catch(error => error.name === "NotAllowedError" && notify("Tap the waveform to play the clip."));
  draw();
}

function draw() {
  if (!current) return;
  const canvas = $("wave"), pen = canvas.getContext("2d"), bar = Math.round(3 * devicePixelRatio);
  [canvas.width, canvas.height] = [canvas.clientWidth, canvas.clientHeight].map(size => size * devicePixelRatio);
  const { samples } = current, count = Math.floor(canvas.width / bar), each = samples.length / count;
  if (current.peaks.length !== count) {
    const peak = (_, i) => samples.subarray(i * each, (i + 1) * each).reduce((most, x) => Math.max(most, x, -x), 1);
    current.peaks = Array.from({ length: count }, peak);
  }
  const top = Math.max(...current.peaks), played = player.currentTime * RATE / each, style = getComputedStyle(canvas);
  current.peaks.forEach((peak, i) => {
    const height = Math.max(canvas.height * peak / top, devicePixelRatio);
    pen.fillStyle = style.getPropertyValue(i < played ? "--accent" : "--wave");
    pen.fillRect(i * bar, (canvas.height - height) / 2, bar * 2 / 3, height);
  });
}

function follow() {
  draw();
  if (!player.paused) requestAnimationFrame(follow);
}

function onSubmit(id, action) {
  $(id).onsubmit = event => {
    event.preventDefault();
    action();
  };
}

const actions = {
  " ": replay,
  s: () => answer({}),
  n: () => answer({ flag: "not speech" }),
  v: () => answer({ flag: "several speakers" }),
  u: undo,
};
for (const button of $("actions").children) button.onclick = actions[button.dataset.key];
$("replay").onclick = replay;
$("confirm").onclick = () => answer({ value: [...chosen].join(";") || "none" });
$("slider").oninput = () => { $("number").value = $("slider").value; $("slider").className = ""; };
$("number").oninput = () => { $("slider").value = $("number").value; $("slider").className = ""; };
$("name").value = localStorage.rater ?? "";
player.onplaying = follow;
onresize = draw;
onbeforeunload = event => { if (unsaved) event.preventDefault(); };

onSubmit("scale", () => answer({ value: $("number").value }));
onSubmit("other", () => {
  const text = $("typed").value.trim();
  if (!text) return;
  $("typed").value = "";
  $("typed").blur();
  for (const waiting of ahead) Promise.resolve(waiting).then(next => {
    const { attribute, classes } = next?.question ?? {};
    if (attribute === asked && !classes.includes(text)) classes.push(text);
  });
  const asked = current.question.attribute;
  addChoice(text).click();
});
onSubmit("welcome", () => {
  if (turning || !(rater = localStorage.rater = $("name").value.trim())) return;
  notify(null);
  beginAfresh();
});

onkeydown = event => {
  const { target } = event, key = event.key === "Backspace" && target === document.body ? "u" : event.key.toLowerCase();
  if (!$("welcome").hidden || target === $("typed") || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (key === "enter" && target === $("slider")) return $("scale").requestSubmit();
  const buttons = [...document.querySelectorAll(current ? "[data-key]" : "#actions [data-key]")];
  const confirms = key === "enter" && current?.question.kind === "tags" && !target.matches(":focus-visible");
  const button = confirms ? $("confirm") : buttons.find(each => each.dataset.key === key);
  if (button) {
    event.preventDefault();
    button.click();
  }
};
