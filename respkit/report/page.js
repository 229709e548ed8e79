"use strict";
// Recorded text goes only into text nodes. Long lists are drawn a page at a time, and details when they are opened.

const run = JSON.parse(document.getElementById("run").textContent);
const PAGE = 50;
const SIGNS = { fails: "\u2717", undecided: "?", ok: "\u2713", "tried elsewhere": "=", "not tried": "\u2013" };

function make(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat().filter((child) => child !== "" && child != null));
  return element;
}

function counted(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

function section(id, title, ...children) {
  document.querySelector("nav").append(make("a", { href: `#${id}` }, title));
  document.querySelector("main").append(make("section", { id }, make("h2", {}, title), ...children));
}

function lazily(attributes, summary, draw) {
  const details = make("details", attributes, make("summary", {}, summary));
  const fill = () => details.children.length === 1 && details.append(...draw().filter(Boolean));
  details.addEventListener("toggle", fill);
  if (details.open) fill();
  return details;
}

function rows(pairs) {
  const shown = pairs.filter(([, value]) => value);
  return make("dl", {}, shown.flatMap(([name, value]) => [make("dt", {}, name), make("dd", {}, value)]));
}

// Returns a box that filters the tests by name, and a button for more of them.
function paged(label, tests, container, draw) {
  const input = make("input", { type: "search" });
  const more = make("button", { type: "button" });
  let matching = tests;
  function showMore() {
    const from = container.children.length;
    container.append(...matching.slice(from, from + PAGE).map(draw));
    more.hidden = container.children.length >= matching.length;
    more.textContent = `Show more, of ${counted(matching.length, "test")}`;
    return container.children[from];
  }
  input.addEventListener("input", () => {
    matching = tests.filter((test) => test.name.toLowerCase().includes(input.value.toLowerCase()));
    container.replaceChildren();
    showMore();
  });
  more.addEventListener("click", () => {
    const first = showMore();
    if (more.hidden) (first.querySelector("summary, a") ?? input).focus();
  });
  showMore();
  return [tests.length > 5 ? make("label", {}, `${label} `, input) : "", more];
}

function testList(names) {
  if (names.length === 1) return make("p", { class: "faint" }, names[0]);
  return lazily({}, `In ${counted(names.length, "test")}`, () => [make("pre", {}, names.join("\n"))]);
}

function change({ lines, tests }) {
  const kinds = { "-": "removed", "+": "added" };
  const shown = lines.map((line) => make("span", { class: kinds[line[0]] ?? "" }, line));
  return make("div", { class: "card" }, make("pre", {}, shown), testList(tests));
}

function timeline({ number, quirks, beats }) {
  const items = beats.map(({ name, detail, mark }) =>
    make("li", { class: mark }, name, detail && ` ${detail}`, mark && make("b", {}, ` \u2190\u00a0${mark}`)),
  );
  const title = `${number ? `Response ${number}` : "The handshake"}, under ${quirks.join(" and ")}`;
  return make("div", {}, make("h3", {}, title), make("ol", { class: "timeline" }, items));
}

function finding(bug, number) {
  const title = [make("b", {}, `${bug.known ? "Known: the" : "The"} client ${bug.title} `), make("code", {}, bug.case)];
  const attributes = { id: `finding-${number}`, ...(number === 0 ? { open: "" } : {}) };
  return lazily(attributes, title, () => {
    const facts = rows([
      ...bug.server.map((line) => ["server", line]),
      ["sent by", bug.sent_by],
      ["client", bug.client],
      ...bug.frames.map((frame) => ["at", make("code", {}, frame)]),
      ["should", bug.should],
      ["also under", bug.quirks.slice(1).join(", ")],
      ["run it", make("code", {}, bug.command)],
    ]);
    return [make("div", { class: "sides" }, make("div", {}, bug.streams.map(timeline)), facts), testList(bug.tests)];
  });
}

function cell(quirk, outcome) {
  if (outcome === undefined) return make("td", {});
  if (typeof outcome !== "number") return make("td", { class: outcome, title: `${quirk}: ${outcome}` }, SIGNS[outcome]);
  const label = `${quirk}: the client ${run.findings[outcome].title}`;
  return make("td", { class: "fails" }, make("a", { href: `#finding-${outcome}`, title: label, "aria-label": label }, SIGNS.fails));
}

function grid(tests) {
  const weights = new Map();
  const weight = (outcome) => (typeof outcome === "number" ? 1e6 : outcome === "undecided" ? 1 : 0);
  for (const test of tests) {
    test.weight = 0;
    for (const [quirk, outcome] of Object.entries(test.quirks)) {
      weights.set(quirk, (weights.get(quirk) ?? 0) + weight(outcome));
      test.weight += weight(outcome);
    }
  }
  const quirks = [...weights.keys()].sort((one, other) => weights.get(other) - weights.get(one));
  const head = make("tr", {}, make("th", {}), quirks.map((quirk) => make("th", { scope: "col" }, make("span", {}, quirk))));
  const body = make("tbody", {});
  const row = (test) =>
    make("tr", {}, make("th", { scope: "row", title: test.name }, test.name.split("::").pop()), quirks.map((quirk) => cell(quirk, test.quirks[quirk])));
  const [filter, more] = paged("Find a test", tests.sort((one, other) => other.weight - one.weight), body, row);
  const legend = Object.entries(SIGNS).map(([name, sign]) => make("span", { class: name }, `${sign} ${name}`));
  const table = make("table", {}, make("thead", {}, head), body);
  const scrolls = make("div", { class: "scrolls", tabindex: 0, role: "region", "aria-label": "Tests and quirks" }, table);
  return [make("p", { class: "legend" }, legend, "An empty cell does not apply."), filter, scrolls, more];
}

function conversation(test) {
  const prefix = `test-${run.tests.indexOf(test)}`;
  const backIn = new Map();
  test.conversation.forEach((turn, at) => turn.sent.forEach((said) => backIn.has(said.issued_as) || backIn.set(said.issued_as, at + 1)));

  function line({ speaker, text, issued_as: place }, isSent) {
    if (!place) return [speaker, text];
    const [here, there] = (isSent ? ["back", "issued"] : ["issued", "back"]).map((end) => `${prefix}-${end}-${place}`);
    const words = isSent ? `issued in response ${place.split(".")[0]}` : `goes back in turn ${backIn.get(place)}`;
    const link = isSent || backIn.has(place) ? make("a", { href: `#${there}` }, words) : make("span", { class: "faint" }, "not sent again");
    return [speaker, make("span", { id: here, class: "reasoning", tabindex: -1 }, text && `${text} \u00b7 `, link)];
  }

  return test.conversation.map((turn, at) => {
    const price = turn.dollars === null ? "" : ` \u00b7 $${turn.dollars.toFixed(4)}`;
    const said = [...turn.sent.map((each) => line(each, true)), ...turn.received.map((each) => line(each, false))];
    return make("div", {}, make("h3", {}, `${at + 1}. ${turn.heading}`), rows([...said, ["end", turn.ending + price]]));
  });
}

function testEntry(test) {
  const sum = (name) => test.conversation.reduce((total, turn) => total + (turn[name] ?? 0), 0);
  const facts = [counted(test.conversation.length, "turn"), counted(sum("input_tokens") + sum("output_tokens"), "token")];
  if (sum("dollars")) facts.push(`$${sum("dollars").toFixed(4)}`);
  const flags = [test.failure && make("span", { class: "fails" }, " fails "), test.stale && make("span", { class: "undecided" }, " stale ")];
  const summary = [make("code", {}, test.name), make("span", { class: "faint" }, ` ${facts.join(", ")} `), ...flags.filter(Boolean)];
  const attributes = run.tests.length === 1 ? { open: "" } : {};
  return lazily(attributes, summary, () => [test.failure && make("pre", {}, test.failure), ...conversation(test)]);
}

function openTarget() {
  const target = document.getElementById(location.hash.slice(1));
  if (target instanceof HTMLDetailsElement) {
    target.open = true;
    target.querySelector("summary").focus();
  }
}

document.querySelector("main").append(...run.summary.map((line) => make("p", {}, line)));
if (run.changes.length) {
  const approve = run.approve && make("p", {}, "To approve them, run ", make("code", {}, run.approve));
  section("changes", "Changed requests", run.changes.map(change), approve);
}
if (run.findings.length) section("findings", "Findings", run.findings.map(finding));
const fuzzed = run.tests.filter((test) => Object.keys(test.quirks).length);
if (fuzzed.length) section("grid", "Tests and quirks", ...grid(fuzzed));
const talking = run.tests.filter((test) => test.conversation.length || test.failure);
if (talking.length) {
  const list = make("div", {});
  talking.sort((one, other) => Boolean(other.failure) - Boolean(one.failure));
  const [filter, more] = paged("Find a conversation", talking, list, testEntry);
  section("conversations", "Conversations", filter, list, more);
}
if (run.notes.length) section("notes", "Notes", make("pre", {}, run.notes.join("\n")));
addEventListener("hashchange", openTarget);
openTarget();
