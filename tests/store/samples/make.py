"""Makes the sample of the present schema version: `python -m tests.store.samples.make`.

A sample is a state file as the real engine and store left it, beside a record of what they had been given. It stands
for users' own files, so it is never rewritten. Its cloud is simulated and its tokens come from a fixed seed.
Schema 1 had no teams, disks or ledger; its sample was made by that version's code, from the other steps here.
"""

import hashlib
import json
import shutil
import sys
from base64 import urlsafe_b64encode
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from nodemanager.fleet import commands, events
from nodemanager.model.budgets import Budget, Period
from nodemanager.model.commands import CommandOutcome, CommandReport, CommandState, CommandStatus
from nodemanager.model.disks import DiskMode, Import
from nodemanager.model.quantities import GIB
from nodemanager.model.quota import Amounts, Quota, Reservation
from nodemanager.model.settings import Caps
from nodemanager.model.sizes import Estimate
from nodemanager.simulation.daemon import Delivery
from nodemanager.simulation.guest import HOST_KEY
from nodemanager.simulation.store import MemoryStore
from nodemanager.store.schema import VERSION
from nodemanager.store.sqlite import FILE_NAME, SqliteStore
from tests.support.scenario import SUBNETS, TIMED_OUT, Scenario, job, refused
from tests.support.sizes import SIZES, SMALL

SAMPLES = Path(__file__).parent
IDENTITY = {"cluster": "sample", "region": "us-east-1", "endpoint": "AWS", "account": "123456789012"}
VOLUMES = ("attached", "unmounting", "detaching", "attaching", "reserved")  # each named for how it is left
ELASTIC = replace(SMALL, id="elastic", instance_price=9.0, max_scratch_bytes=4096 * GIB)  # too dear to get unasked


class Witness(MemoryStore):
    """Stands before a real store, and remembers what that was given."""

    def __init__(self, real):
        super().__init__()
        self.real = real

    def load(self):
        return self.real.load()

    def save(self, *batch):
        self.real.save(*batch)
        super().save(*batch)


def measurable(size):
    return replace(
        size, estimate=Estimate(size.ram_bytes, size.scratch_bytes, False, size.instance_type.storage, size.ram_bytes)
    )


def fleet_on(store):
    """Its daemon is down, and will start from this store."""
    fleet = Scenario(sizes=map(measurable, (*SIZES, ELASTIC)), subnets=SUBNETS[:2], caps=Caps(nodes=30))
    fleet.daemon.crash()
    fleet.daemon.store = Witness(store)
    return fleet


def plain(value):
    """As JSON would hold it, but with no help from the store's own codec."""

    def simpler(part):
        if isinstance(part, bytes):
            return urlsafe_b64encode(part).decode()
        return sorted(part) if isinstance(part, frozenset) else asdict(part)

    return json.loads(json.dumps(value, default=simpler))


def serve_requests(fleet):
    fleet.serve("ended", 8, role="bio")
    fleet.release("ended")
    fleet.make_boots(failure="no disk")
    fleet.submit("unlucky", size="m4.large_extra_storage", role="bio")
    fleet.until(lambda: fleet.state.logs)
    fleet.release("unlucky")
    fleet.make_boots()
    fleet.serve("données '\"", 1, scratch=40, ram=1.5, time_limit=9000, role="eng/ml")
    fleet.daemon.call(events.Extend("données '\"", 90_000, "ann"))
    fleet.daemon.call(events.Hold(fleet.serve("held", exclusive=True).id, "ann"))
    fleet.daemon.call(events.Drain(fleet.serve("draining", preemptible=True).id))


def run_a_command(fleet):
    asked = replace(job("command", 1, runs_command=True, role="eng/ml"), ssh_key=HOST_KEY, client_timeout=120.0)
    fleet.daemon.call(events.Submit((asked,), "ann"))
    fleet.until_ready("command")
    status = CommandStatus(CommandState.FINISHED, CommandOutcome.EXITED, 3, has_downloads=True)
    fleet.daemon.call(events.ReportCommand("command", CommandReport(status, "\x1b[1mterminé\n")))


def share_among_teams(fleet):
    fleet.daemon.call(events.SetWeights({"eng": 2.5, "eng/ml": 0.5}, "ann"))
    fleet.daemon.call(events.SetQuota(Quota("eng", Amounts(cores=4), Amounts(scratch_bytes=2**42, price=12.5))))
    fleet.daemon.call(events.SetQuota(Quota("barred", limit=Amounts(nodes=0))))
    fleet.daemon.call(events.SetBudget(Budget("barred", 0.0, Period.WEEK)))
    fleet.daemon.call(events.SetReservation(Reservation("class", "teaching", "m4.large", 1, until=86_400)))
    fleet.submit("waiting", role="barred")


def use_disks(fleet):
    cloud = fleet.cloud
    for name in VOLUMES:
        volume = cloud.find_volume(cloud.volumes.add(zone="zone-b"))
        spec = Import(name, volume.id, mount_point=f"/data/{name}", shared_with=("eng/%",))
        fleet.daemon.call(events.ImportDisk(spec, volume))
    snapshot = cloud.find_snapshot(cloud.volumes.add_snapshot())
    spec = Import("genomes", snapshot_id=snapshot.id, mode=DiskMode.BLOCK, read_only=True)
    fleet.daemon.call(events.ImportDisk(spec, snapshot))

    fleet.serve("with-disks", 4, disks=("attached", "genomes"))
    for name in ("unmounting", "detaching"):
        fleet.serve(name, 1, disks=(name,))
    fleet.guest_of("unmounting").busy.add("unmounting")
    fleet.meddle(commands.AttachVolume, then=refused(TIMED_OUT))
    fleet.meddle(commands.DetachVolume, then=Delivery(there=10_000))
    fleet.submit("attaching", 1, disks=("attaching",))
    fleet.release("unmounting")
    fleet.release("detaching")
    fleet.run(10)
    fleet.submit("reserved", 8, disks=("reserved",))


def begin_to_grow(fleet):
    fleet.serve("growing", size="elastic", scratch=100, role="ops")
    fleet.meddle(commands.CreateVolume, then=Delivery(there=10_000))
    fleet.daemon.call(events.Extend("growing", None, "ann", 300 * GIB, None))
    fleet.until(lambda: fleet.state.growths)


def leave_calls_under_way(fleet, node_to_stop):
    fleet.meddle(commands.TerminateInstances, then=refused(TIMED_OUT))
    fleet.daemon.call(events.Drain(node_to_stop.id, force=True))
    fleet.submit("booting", role="ops")
    fleet.until(lambda: fleet.request("booting").node and fleet.node_of("booting").instance_id)
    fleet.meddle(commands.StartInstances, then=Delivery(back=10_000))
    machines = len(fleet.cloud.machines)
    fleet.submit("unanswered", 8, role="ops")
    fleet.until(lambda: len(fleet.cloud.machines) > machines)


def leave_a_batch_half_admitted(fleet):
    jobs = tuple(job(f"batch-{number}", role="barred") for number in range(fleet.state.setup.work_per_step + 1))
    for calls in ([events.Submit(jobs, "ann")], []):
        fleet.daemon.engine.step(calls, fleet.now, fleet.daemon.clock)


def record_of(fleet):
    stored = fleet.daemon.store
    return {
        "now": fleet.now,
        "identity": IDENTITY,
        "rows": [[kind, key, row] for kind, table in stored.rows.items() for key, row in table.items()],
        "journal": stored.entries,
        "charges": stored.charges,
        # What the cloud held at that moment, so that a test can go on from it:
        "volumes": [[disk.spec.volume_id, disk.zone] for disk in fleet.state.disks.values() if disk.zone],
        "snapshots": [disk.spec.snapshot_id for disk in fleet.state.disks.values() if not disk.zone],
        "machines": [machine_record(fleet, machine) for machine in fleet.cloud.machines.values()],
    }


def machine_record(fleet, machine):
    guest = fleet.nodes.guests[machine.id]
    return {
        "id": machine.id,
        "order": machine.order,
        "running": machine.ended_at is None,
        "has_agent": guest.has_agent,
        "directories": guest.directories,
        "mounted": guest.mounted,
        "devices": fleet.cloud.volumes.devices_of(machine.id),
    }


def with_a_row_to_a_line(record):
    def written(value):
        if isinstance(value, list) and value:
            return "[\n" + ",\n".join(map(json.dumps, value)) + "\n]"
        return json.dumps(value)

    return "{\n" + ",\n".join(f'"{name}": {written(value)}' for name, value in plain(record).items()) + "\n}\n"


def main():
    folder = SAMPLES / f"schema-{VERSION}"
    if folder.exists():
        sys.exit(f"{folder} exists, and a sample is never rewritten.")
    with TemporaryDirectory() as state_dir:
        with closing(SqliteStore(Path(state_dir))) as store:
            store.bind(IDENTITY)
            fleet = fleet_on(store)
            fleet.daemon.start()
            serve_requests(fleet)
            run_a_command(fleet)
            doomed = fleet.serve("stopped", role="bio")
            share_among_teams(fleet)
            begin_to_grow(fleet)
            use_disks(fleet)
            leave_calls_under_way(fleet, doomed)
            leave_a_batch_half_admitted(fleet)
        folder.mkdir()
        shutil.copyfile(Path(state_dir, FILE_NAME), folder / FILE_NAME)
    digest = hashlib.sha256((folder / FILE_NAME).read_bytes()).hexdigest()
    (folder / "record.json").write_text(with_a_row_to_a_line({"sha256": digest, **record_of(fleet)}))


if __name__ == "__main__":
    main()
