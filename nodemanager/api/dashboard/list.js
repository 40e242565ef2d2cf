// A panel that shows one page of a list. The daemon filters and pages, so the browser never holds more than that.

import { pathOf } from "./api.js";
import { element, render } from "./dom.js";
import { Pager } from "./pager.js";
import { sectionOf } from "./section.js";
import { empty } from "./widgets.js";

const TYPING_MILLISECONDS = 250;

export class ListPanel {
  #list;
  #pager;
  #typing;

  /**
   * `list` has the API's `noun`, the page's word for one `item`, a fixed `query`, the `label` and `hint` of its
   * `search` box, and `draw(rows)` and `drawEmpty()`, which make the content. It may have `noMatch`, the advice for a
   * filter that finds nothing.
   */
  constructor(id, seconds, list) {
    this.section = sectionOf(id);
    const { label, hint } = list.search;
    const box = { type: "search", "aria-label": label, placeholder: hint, maxlength: 256, autocomplete: "off" };
    this.section.querySelector(".heading").append(element("input", box));
    this.seconds = seconds;
    this.#list = list;
    this.#pager = new Pager(this.section);
  }

  watchControls(refresh) {
    this.#pager.watch(refresh);
    this.section.addEventListener("input", () => {
      clearTimeout(this.#typing);
      this.#typing = setTimeout(() => {
        this.#pager.reset();
        refresh();
      }, TYPING_MILLISECONDS);
    });
  }

  reset() {
    clearTimeout(this.#typing);
    this.#pager.reset();
  }

  path() {
    const [search, state] = this.#controls().map((control) => control?.value.trim());
    return pathOf(this.#list.noun, { search, state, ...this.#list.query, page: this.#pager.wanted });
  }

  show(reply) {
    const { noun, item, draw } = this.#list;
    const content = reply[noun].length ? draw(reply[noun]) : this.#empty();
    render(this.section.querySelector(".content"), content, this.#pager.draw(reply.page, item));
    this.#pager.reveal();
  }

  #controls() {
    return ["input", "select"].map((control) => this.section.querySelector(control));
  }

  #empty() {
    const [search, choice] = this.#controls();
    const { drawEmpty, noMatch = "Change or clear the filter." } = this.#list;
    return search.value.trim() || choice?.selectedIndex ? empty("Nothing matches", noMatch) : drawEmpty();
  }
}
