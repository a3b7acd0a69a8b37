"use strict";
// Helpers for elements and numbers. Text only ever enters the page through element(), as text.

const byId = (id) => document.getElementById(id);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function swatch(colour) {
  return element("span", { className: "swatch", style: `background: ${colour}` });
}

function colourOf(number) {
  const first = ["#0969da", "#e16f24", "#1a7f37", "#bf3989", "#8250df", "#1b9aaa", "#9a6700", "#57606a"];
  return first[number] ?? `hsl(${(number * 137.5) % 360}, 60%, 45%)`;
}

function brief(value) {
  if (value === null || value === undefined) return "-";
  if (typeof value === "object") return JSON.stringify(value);
  if (typeof value !== "number") return String(value);
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-4 || size >= 1e10)) return Number(value.toPrecision(4)).toExponential();
  return String(Number.isInteger(value) ? value : Number(value.toPrecision(5)));
}

function inUnits(value, base, units, digits = 4) {
  const power = Math.min(Math.floor(Math.log(Math.max(Math.abs(value), 1)) / Math.log(base) + 1e-9), units.length - 1);
  return brief(Number((value / base ** power).toPrecision(digits))) + units[power];
}

const asCount = (value) => inUnits(value, 1000, ["", "k", "M", "G"]);
const asBytes = (value) => inUnits(value, 1000, [" B", " kB", " MB", " GB", " TB"]);
const asDuration = (seconds) => inUnits(seconds, 60, [" s", " min", " h"], 3);
