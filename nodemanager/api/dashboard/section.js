// The parts that every panel has under its heading.

import { element } from "./dom.js";

/** Gives the panel's section, with a line for why it is not up to date and, unless it has its own, its content. */
export function sectionOf(id) {
  const section = document.getElementById(id);
  const output = (tag) => element(tag, { "data-output": "" });
  const parts = section.querySelector(".content") ? ["p.failure"] : ["p.failure", "div.content"];
  section.querySelector(".heading").after(...parts.map(output));
  return section;
}
