// The nodes, each with a bar of the disks that make up its scratch.

import { now } from "./api.js";
import { element } from "./dom.js";
import { GIB, age, bytes, counted, dotted, number, price } from "./format.js";
import { ListPanel } from "./list.js";
import { aside, bar, captioned, empty, name, sentence, state, table } from "./widgets.js";

export const nodes = new ListPanel("nodes", 3, {
  noun: "nodes",
  item: "node",
  query: { limit: 20 },
  search: { label: "Filter nodes", hint: "Filter by id, team or size" },
  draw(page) {
    const largest = Math.max(...page.map((node) => node.instance_storage_bytes + volumeBytes(node)));
    return table(columns(largest), page, (node) => node.id);
  },
  drawEmpty() {
    const command = element("code", {}, "nodemanager request --cores 2 --scratch 1T --for 1h");
    return empty("No nodes are running", "One is launched when a request needs it: ", command);
  },
});

function columns(largest) {
  return [
    ["Node", "lead", (node) => [name(node.id), aside(node.slurm_name ?? node.address ?? node.instance_id)]],
    ["State", "status", condition],
    ["Team", "team", (node) => name(node.role)],
    ["Size", "size", size],
    ["Scratch", "wide", (node) => scratch(node, largest)],
    ["Price", "figure", (node) => price(node.price)],
    ["Reason", "reason", (node) => sentence(node.reason, node.role, ...node.requests)],
  ];
}

function condition(node) {
  return [state(node.state), aside(dotted(node.held && "Held", !node.known && "Unknown", work(node)))];
}

function size({ size, cores, gpus, ram_bytes: ram, preemptible }) {
  const facts = dotted(counted(cores, "core"), gpus && counted(gpus, "GPU"), bytes(ram), preemptible && "spot");
  return [name(size), aside(facts)];
}

function work(node) {
  if (node.requests.length) return counted(node.requests.length, "request");
  return node.state === "ready" && node.idle_since && `Idle for ${age(now() - Date.parse(node.idle_since))}`;
}

function volumesOf(node) {
  return [...node.volumes, ...node.added_volumes];
}

function volumeBytes(node) {
  return volumesOf(node).reduce((total, volume) => total + volume.size_gib * GIB, 0);
}

function scratch(node, largest) {
  const [local, volumes] = [node.instance_storage_bytes, volumeBytes(node)];
  if (!local && !volumes) return element("span.muted", {}, "None");
  // Instance storage is in decimal GB, as AWS lists it.
  const sources = [
    local && `${number(Math.round(local / 1e9))} GB local`,
    volumes && `${bytes(volumes)} ${volumesOf(node)[0].volume_type}`,
  ];
  const picture = bar([["instance", local], ["volumes", volumes]], largest);
  return captioned(bytes(node.scratch_bytes), sources.filter(Boolean).join(" + "), picture);
}
