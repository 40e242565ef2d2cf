"""Every later version opens the state files of earlier ones whole. If one of these fails, mend the code."""

import hashlib
import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from nodemanager.fleet.commands import StartInstances
from nodemanager.fleet.events import RemoveReservation, Resume
from nodemanager.fleet.state.state import STORED_TABLES
from nodemanager.model.cloud import LaunchOrder
from nodemanager.model.cost import HOUR, CostQuery, Grouping
from nodemanager.model.disks import AttachmentState
from nodemanager.model.nodes import NodeState
from nodemanager.model.requests import RequestState
from nodemanager.store.codec import decode
from nodemanager.store.schema import VERSION
from nodemanager.store.sqlite import FILE_NAME, ForeignStateError, SqliteStore
from tests.store.samples.make import SAMPLES, fleet_on, plain

FOLDERS = sorted(SAMPLES.glob("schema-*"))


def read_record(folder):
    return json.loads((folder / "record.json").read_text())


def rows_in(record, table):
    return {key: row for kind, key, row in record["rows"] if kind == table}


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def folder(request):
    return request.param


@pytest.fixture
def record(folder):
    return read_record(folder)


@pytest.fixture
def store(folder, tmp_path):
    shutil.copyfile(folder / FILE_NAME, tmp_path / FILE_NAME)
    with closing(SqliteStore(tmp_path)) as store:
        yield store


@pytest.fixture
def fleet(record, store):
    """The cloud is as it was when the sample was made, and the daemon is yet to start."""
    fleet = fleet_on(store)
    fleet.run(record["now"] - fleet.now)
    volumes = fleet.cloud.volumes
    assert [[volumes.add(zone=zone), zone] for _, zone in record["volumes"]] == record["volumes"]
    assert [volumes.add_snapshot() for _ in record["snapshots"]] == record["snapshots"]
    fleet.make_boots(boot_seconds=1)
    for machine in record["machines"]:
        bring_back(fleet, machine)
    return fleet


def bring_back(fleet, machine):
    cloud, instance_id = fleet.cloud, machine["id"]
    cloud.launch(decode(LaunchOrder, json.dumps(machine["order"])))
    guest = fleet.nodes.guests[instance_id]
    guest.directories, guest.mounted = machine["directories"], machine["mounted"]
    guest.has_agent = machine.get("has_agent", False)  # nodes had none before schema 3
    for device, volume_id in machine["devices"].items():
        if volume_id in cloud.loose_volumes:
            cloud.attach_volume(volume_id, instance_id, device)
    if not machine["running"]:
        cloud.terminate([instance_id])


def as_far_as(recorded, value):
    """The value, without the fields that have been added since the record was made."""
    if isinstance(recorded, dict) and isinstance(value, dict):
        return {name: as_far_as(recorded[name], value[name]) for name in recorded if name in value}
    if isinstance(recorded, list) and isinstance(value, list) and len(recorded) == len(value):
        return list(map(as_far_as, recorded, value))
    return value


def test_every_schema_version_has_a_sample():
    expected = {f"schema-{version}" for version in range(1, VERSION + 1)}
    assert {folder.name for folder in FOLDERS} == expected, "run python -m tests.store.samples.make"


def test_a_sample_is_of_its_version_and_as_it_was_written(folder, record):
    path = folder / FILE_NAME
    assert hashlib.sha256(path.read_bytes()).hexdigest() == record["sha256"]
    with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as database:
        assert folder.name == "schema-{}".format(*database.execute("PRAGMA user_version").fetchone())


def test_the_latest_sample_has_rows_in_every_table_and_state():
    """A new table or state calls for a new version, if only an empty step, as an older release can't read it."""
    record = read_record(SAMPLES / f"schema-{VERSION}")
    assert {kind for kind, _, _ in record["rows"]} == set(STORED_TABLES)
    for table, states in {"requests": RequestState, "nodes": NodeState, "attachments": AttachmentState}.items():
        assert {row["state"] for row in rows_in(record, table).values()} == set(states)
    assert {charge["idle"] for charge in record["charges"]} == {True, False}
    assert any(charge["shares"] for charge in record["charges"])


def test_every_stored_value_is_still_there_and_in_order(record, store):
    for table, rows in store.load().items():
        recorded = rows_in(record, table)
        assert list(rows) == list(recorded)
        assert as_far_as(recorded, plain(rows)) == recorded
    assert {kind for kind, _, _ in record["rows"]} <= set(STORED_TABLES)
    assert as_far_as(record["journal"], plain(store.entries(0, 10_000))) == record["journal"]
    store.check(record["identity"])
    for name in record["identity"]:
        with pytest.raises(ForeignStateError):
            store.check({name: "another"})


@pytest.mark.parametrize("by", [Grouping.ROLE, Grouping.SIZE, Grouping.NODE])
def test_the_ledger_comes_to_the_recorded_charges(record, store, by):
    now, expected = record["now"], {}
    for charge in (*record["charges"], *rows_in(record, "meters").values()):
        hours = ((charge["end"] or now) - charge["start"]) / HOUR
        price = charge["instance_price"] + charge["volumes_price"]
        expected[charge[by]] = expected.get(charge[by], 0) + hours * price
    for until in (now + 1, 2 * HOUR):  # a part of an hour is read from the charges, and whole hours from their sums
        costs = store.costs(CostQuery(0, until, now, by)).rows
        assert {name: cost.total for name, cost in costs.items()} == pytest.approx(expected)


def test_live_nodes_are_charged_from_their_launch_even_if_the_file_had_no_ledger(record, store, fleet):
    fleet.daemon.start()
    node = fleet.node_of("held")
    costs = store.costs(CostQuery(0, HOUR, fleet.now, Grouping.NODE)).rows
    assert costs[node.id].total == pytest.approx(node.shape.price * (fleet.now - node.launched_at) / HOUR)


def test_requests_go_on_being_charged_and_the_parts_add_up(record, store, fleet):
    fleet.daemon.start()
    fleet.run(60)
    fleet.release("held")
    page = store.costs(CostQuery(0, HOUR, fleet.now, Grouping.REQUEST))
    assert sum(cost.total for cost in page.rows.values()) == pytest.approx(page.total.total)
    (held,) = (page.rows[key].total for key, holder in page.holders.items() if holder.request == "held")
    is_known = "settled_cost" in rows_in(record, "requests")["held"]
    assert fleet.request("held").settled_cost == (pytest.approx(held) if is_known else None)


def test_the_core_goes_on_with_its_work_and_doubles_and_leaks_nothing(record, store, fleet):
    requests, unanswered = rows_in(record, "requests"), fleet.cloud.machines[record["machines"][-1]["id"]]
    in_flight = [name for name, request in requests.items() if request["state"] in ("placed", "ready")]
    unanswered.visible_at += 30  # so that only the stored call, made again, can settle its launch
    fleet.daemon.start()
    fleet.until_ready(*in_flight)
    assert all(job["id"] in fleet.state.requests for part in rows_in(record, "intake").values() for job in part["jobs"])
    assert [fleet.request(name).node for name in in_flight] == [requests[name]["node"] for name in in_flight]
    assert fleet.is_running(*in_flight) and fleet.machine_of("unanswered") is unanswered
    assert [call.order for _, call in fleet.commands if isinstance(call, StartInstances)] == [unanswered.order]
    assert len(fleet.cloud.machines) == len(record["machines"])
    growing = {name: wanted for name, request in requests.items() if (wanted := request.get("wanted_scratch_bytes"))}
    fleet.until(lambda: all(fleet.request(name).scratch_bytes == wanted for name, wanted in growing.items()))
    assert len(fleet.cloud.volumes.created) == len(growing)

    assert fleet.serve("new", exclusive=True, role="newcomer").id not in rows_in(record, "nodes")
    fleet.daemon.call(Resume(fleet.node_of("held").id))
    for reservation in rows_in(record, "reservations"):
        fleet.daemon.call(RemoveReservation(reservation))
    fleet.wind_down()
    fleet.until(lambda: not fleet.state.attachments)
    assert [[each.id, each.zone] for each in fleet.cloud.volumes.all() if each.available] == record["volumes"]
    assert not fleet.cloud.volumes.detached_while_mounted
    assert len(store.entries(0, 10_000)) == len(record["journal"]) + len(fleet.daemon.store.entries)
