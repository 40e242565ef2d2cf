import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from nodemanager.fleet.commands import StartInstances
from nodemanager.fleet.engine import StoreError
from nodemanager.fleet.state.rows import BatchPart, Growth, GrowthPart
from nodemanager.fleet.state.state import STORED_TABLES
from nodemanager.model.budgets import Budget, BudgetState, Period
from nodemanager.model.disks import Attachment, AttachmentState, Disk, Import
from nodemanager.model.growth import VolumeOrder
from nodemanager.model.measurements import Measurement
from nodemanager.model.quota import Amounts, Quota, Reservation
from nodemanager.simulation.daemon import Delivery
from nodemanager.store import sqlite
from nodemanager.store.schema import VERSION
from nodemanager.store.sqlite import SqliteStore
from tests.support.scenario import Scenario, job


@pytest.fixture(scope="module")
def lived_in():
    """A store with rows in every table, an unsettled launch among them."""
    world = Scenario()
    world.serve("ünï '\"", scratch=400, time_limit=9000)
    world.nodes.prepare = lambda guest, machine: setattr(guest, "failure", "no disk")
    world.submit("b")
    world.run(100)
    world.meddle(StartInstances, then=Delivery(there=1000))
    world.submit("c", cores=8)
    world.run(1)
    profile = world.node_of("ünï '\"").shape.volumes[0].profile
    shape = world.node_of("ünï '\"").shape
    part = GrowthPart(VolumeOrder("token", "zone-a", 10, profile, {"Name": "a"}), "/dev/sdg")
    teams_and_disks = {
        "growths": {"growth-1": Growth("growth-1", "node-1", (part,), shape, 4.0)},
        "measurements": {"m4.large ami-1": Measurement(3.0, 2**32)},
        "outputs": {"b": "\x00\x1b[1mé\n"},
        "intake": {"1": BatchPart("1", (job("d", disks=("ref",)),), "ann")},
        "weights": {"eng": 2.5},
        "budgets": {"%": Budget("%", 12.5, Period.DAY, ((86400.0, BudgetState.WARNING),))},
        "quotas": {"eng": Quota("eng", Amounts(cores=8), Amounts(nodes=0, price=1.5))},
        "reservations": {"warm": Reservation("warm", "eng", "m4.large", 2)},
        "disks": {"ref": Disk(Import("ref", "vol-1", shared_with=("bio/%",)), profile, 100, "zone-a", 1.0)},
        "attachments": {"ref": Attachment("ref", "node-1", "/dev/sdp", AttachmentState.ATTACHED, 2.0)},
    }
    world.daemon.store.save(teams_and_disks, [])
    assert {name for name, rows in world.daemon.store.rows.items() if rows} == set(STORED_TABLES)
    return world.daemon.store


def test_what_is_saved_is_loaded_by_the_next_process_in_order(tmp_path, lived_in):
    with closing(SqliteStore(tmp_path)) as store:
        store.save(lived_in.rows, lived_in.entries)
    with closing(SqliteStore(tmp_path)) as store:
        assert store.load() == lived_in.rows
        assert list(store.load()["requests"]) == list(lived_in.rows["requests"])
        assert store.entries(0, 1000) == lived_in.entries
        assert store.entries(None, 2) == lived_in.entries[-2:]
        assert store.entries(3, 1) == [lived_in.entries[3]]


def test_a_request_that_takes_an_id_is_loaded_in_its_own_turn(tmp_path, lived_in):
    with closing(SqliteStore(tmp_path)) as store:
        store.save(lived_in.rows, [])
        store.save({"requests": {"b": replace(lived_in.rows["requests"]["b"], serial=99)}}, [])
        assert list(store.load()["requests"])[-2:] == ["c", "b"]


def test_a_save_is_all_or_nothing(tmp_path, lived_in):
    with closing(SqliteStore(tmp_path)) as store:
        with pytest.raises(StoreError):
            store.save(lived_in.rows, lived_in.entries[:1] * 2)
        assert not any(store.load().values())


def test_dropped_rows_and_old_entries_go(tmp_path, lived_in, monkeypatch):
    monkeypatch.setattr(sqlite, "KEPT_ENTRIES", 3)
    with closing(SqliteStore(tmp_path)) as store:
        store.save(lived_in.rows, lived_in.entries)
        store.save({"requests": {"b": None}}, [])
        assert set(store.load()["requests"]) == set(lived_in.rows["requests"]) - {"b"}
        assert store.entries(0, 1000) == lived_in.entries[-3:]


def test_only_its_owner_may_read_the_state(tmp_path):
    with closing(SqliteStore(tmp_path)):
        assert {path.stat().st_mode & 0o077 for path in tmp_path.glob("state.db*")} == {0}


def test_a_second_store_on_the_same_state_is_refused(tmp_path):
    with closing(SqliteStore(tmp_path)), pytest.raises(StoreError, match="another nodemanager is already running"):
        SqliteStore(tmp_path)


def test_a_state_is_bound_to_its_place(tmp_path):
    with closing(SqliteStore(tmp_path)) as store:
        store.bind({"region": "us-east-1"})
        store.bind({"region": "us-east-1"})
        with pytest.raises(StoreError, match="belongs to region us-east-1, not eu-west-1"):
            store.bind({"region": "eu-west-1"})


def test_a_later_releases_file_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "state.db")) as database:
        database.execute(f"PRAGMA user_version = {VERSION + 1}")
    with pytest.raises(StoreError, match=f"schema version {VERSION + 1}"):
        SqliteStore(tmp_path)


def test_a_file_that_is_not_a_state_is_named_and_left_as_it_is(tmp_path):
    (tmp_path / "state.db").write_text("precious" * 100)
    with pytest.raises(StoreError, match=r"state\.db: file is not a database"):
        SqliteStore(tmp_path)
    assert (tmp_path / "state.db").read_text() == "precious" * 100
