"""Importing volumes and snapshots, and asking for them in requests."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from nodemanager.model.volumes import Profile
from tests.api.client import bad_fields
from tests.support.faults import Hang, Refuse
from tests.support.running_fleet import running_fleet
from tests.support.sizes import BIG, SIZES
from tests.support.waiting import wait_for

ABSENT = {"volume_id": "vol-0123456789abcdef0"}


@pytest.fixture
def running(tmp_path):
    sizes = (*SIZES, replace(BIG, id="aligner", disks=("genomes",)))
    with running_fleet(tmp_path, sizes=sizes, zones=2, profiles=(Profile(), Profile("fast", "gp3"))) as running:
        yield running


def make_ready(api, running, request_id):
    """Play its node, which mounts whatever it is told to."""
    node, mounted = running.booting_node(request_id), set()

    def check_in():
        report = {"instance_id": node.instance_id, "ok": True, "scratch_bytes": node.shape.scratch_bytes}
        told = api("POST", "/v1/reports", {**report, "mounted": list(mounted)}, token=running.token_of(node)).json()
        mounted.update(mount["name"] for mount in told["mount"])
        return api.fleet.request(request_id).state == "ready"

    wait_for(check_in, f"{request_id} to be ready")
    return node


def test_a_volume_is_imported_and_forgotten_and_outlives_both(api, running):
    api.add_principal("ann", ["eng"], ["view", "import"])
    volume = running.add_volume(VolumeType="gp3")
    body = {"volume_id": volume, "profile": "fast", "read_only": True, "shared_with": ["ops/%", "hr"]}
    made = api("PUT", "/v1/disks/ref", body, token="ann")
    assert made.status_code == 201
    assert made.json() == {
        "name": "ref",
        "volume_id": volume,
        "snapshot_id": None,
        "role": "eng",
        "profile": "fast",
        "mode": "mount",
        "mount_point": "/disks/ref",
        "read_only": True,
        "shared_with": ["hr", "ops/%"],
        "size_gib": 10,
        "zone": running.cloud.zones[0],
        "volume_type": "gp3",
        "state": "available",
        "node": None,
        "reason": "No node has it.",
    }
    assert api.get("/v1/disks", token="ann") == {"disks": [made.json()], "next": None}
    assert [profile["name"] for profile in api.get("/v1/profiles", token="ann")["profiles"]] == ["default", "fast"]

    assert api("DELETE", "/v1/disks/ref", token="ann").json() == made.json()
    assert api("GET", "/v1/disks/ref", token="ann").status_code == 404
    assert running.cloud.leftovers() == [volume]
    assert [entry.role for entry in api.changes("ann")] == ["eng", "eng"]


@pytest.mark.slow
def test_a_request_shows_its_disks_and_a_repeated_import_needs_no_cloud(api, running):
    body = {"volume_id": running.add_volume(), "mount_point": "/data/ref"}
    copied = {"snapshot_id": running.add_snapshot(), "mode": "block"}
    api("PUT", "/v1/disks/ref", body)
    assert api("PUT", "/v1/disks/db", copied).json()["zone"] is None
    assert api("POST", "/v1/explain", {"cores": 1, "disks": "db"}).json()["shape"]["disks"] == ["db"]
    asked = api("PUT", "/v1/requests/a", {"cores": 1, "disks": "ref, db"}).json()
    assert (asked["disks"], asked["disk_paths"]) == (["db", "ref"], {})

    node = make_ready(api, running, "a")
    assert api.get("/v1/requests/a")["disk_paths"] == {"db": "/disks/db", "ref": "/data/ref"}
    assert api.get(f"/v1/nodes/{node.id}")["disks"] == ["db", "ref"]
    wait_for(lambda: api.get("/v1/disks/ref")["state"] == "attached", "the attachment to be confirmed")
    assert api("DELETE", "/v1/disks/ref").status_code == 409

    running.cloud.inject("*", Refuse("UnauthorizedOperation", 403))
    again = api("PUT", "/v1/disks/ref", body)
    assert (again.status_code, again.json()["node"]) == (200, node.id)
    assert api("PUT", "/v1/disks/db", {**copied, "mount_point": "/disks/db"}).status_code == 200
    assert api("PUT", "/v1/disks/ref", {**body, "read_only": True}).status_code == 409
    denied = api("PUT", "/v1/disks/new", ABSENT)
    assert denied.status_code == 503 and "UnauthorizedOperation" in denied.text


@pytest.mark.slow
def test_a_shared_disk_is_seen_and_used_but_stays_its_owners(api, running):
    api("PUT", "/v1/disks/ref", {"volume_id": running.add_volume(), "role": "eng", "shared_with": ["ops/%", "hr"]})
    teams = {"owner": "eng", "child": "eng/ml", "guest": "ops/db", "guests": "ops/db/%", "parent": "ops"}
    for name, role in teams.items():
        api.add_principal(name, [role], ["view", "request", "import"])
    seen = {name: [disk["shared_with"] for disk in api.get("/v1/disks", token=name)["disks"]] for name in teams}
    assert seen == {
        "owner": [["hr", "ops/%"]],
        "child": [[]],
        "guest": [["ops/%"]],
        "guests": [["ops/%"]],
        "parent": [],
    }
    assert [api("DELETE", "/v1/disks/ref", token=name).status_code for name in ("guest", "child")] == [403, 403]

    hidden, absent = (
        api("PUT", "/v1/requests/a", {"cores": 1, "disks": [name]}, token="parent") for name in ("ref", "nil")
    )
    assert not hidden.ok and hidden.text.replace("ref", "nil") == absent.text.replace("ref", "nil")

    api("PUT", "/v1/requests/guests-job", {"cores": 1, "disks": ["ref"]}, token="guest")
    node = make_ready(api, running, "guests-job")
    assert api.get("/v1/disks/ref", token="guest")["node"] == node.id
    assert "another role's node" in api.get("/v1/disks/ref", token="owner")["reason"]
    for method, path in (("GET", "/v1/disks"), ("DELETE", "/v1/disks/ref"), ("GET", "/v1/events")):
        text = api(method, path, token="owner").text
        assert node.id not in text and "guests-job" not in text, text


def test_a_disk_that_a_size_names_is_imported_and_forgotten_only_with_every_role(api, running):
    api.add_principal("ann", ["eng", "eng/%"], ["import"])
    api.add_principal("admin", ["%"], ["import"])
    body = {"snapshot_id": running.add_snapshot(), "role": "eng"}
    for method, sent, status in (("PUT", body, 201), ("DELETE", None, 200)):
        before = api.holdings()
        refused = api(method, "/v1/disks/genomes", sent, token="ann")
        assert refused.status_code == 403 and "config names disk genomes" in refused.text
        assert api.holdings() == before
        assert api(method, "/v1/disks/genomes", sent, token="admin").status_code == status


def test_what_the_cloud_or_the_config_rules_out_is_named_and_changes_nothing(api, running):
    cloud, taken, busy = running.cloud, running.add_volume(), running.add_volume()
    api("PUT", "/v1/disks/taken", {"volume_id": taken})
    launched = cloud.client().run_instances(
        ImageId=cloud.image_id, InstanceType="m4.large", MinCount=1, MaxCount=1, SubnetId=cloud.subnet_ids[0]
    )
    cloud.client().attach_volume(VolumeId=busy, InstanceId=launched["Instances"][0]["InstanceId"], Device="/dev/sdf")
    before = api.holdings()
    for body, status, cause in (
        (ABSENT, 400, ABSENT["volume_id"]),
        ({"snapshot_id": "snap-0123456789abcdef0"}, 400, "snap-0123456789abcdef0"),
        ({"volume_id": running.add_volume(), "profile": "slow"}, 400, "slow"),
        ({"volume_id": running.add_volume(VolumeType="gp3")}, 400, "gp3"),
        ({"volume_id": running.add_volume(Encrypted=False)}, 400, "encrypted"),
        ({"volume_id": running.add_volume(AvailabilityZone=cloud.zones[2])}, 422, cloud.zones[2]),
        ({"volume_id": running.add_volume(), "mount_point": "/scratch/ref"}, 400, "/scratch"),
        ({"volume_id": busy}, 409, "attached"),
        ({"volume_id": taken}, 409, taken),
    ):
        reply = api("PUT", "/v1/disks/ref", body)
        assert (reply.status_code, cause in reply.json()["detail"]) == (status, True), reply.text
    assert api.holdings() == before


def test_a_snapshot_that_the_policy_hides_is_refused_with_the_cure(api, running):
    snapshot_id = running.add_snapshot()
    with running.cloud.inject("DescribeSnapshots", Refuse("UnauthorizedOperation", 403)):
        assert f"iam-policy --disk {snapshot_id}" in api("PUT", "/v1/disks/a", {"snapshot_id": snapshot_id}).text


def test_a_cloud_that_hangs_holds_up_only_new_imports_and_not_for_ever(api, running, monkeypatch):
    bodies = {name: {"snapshot_id": running.add_snapshot()} for name in ("old", "a", "b")}
    api("PUT", "/v1/disks/old", bodies["old"])
    fault = running.cloud.inject("DescribeSnapshots", Hang())
    with ThreadPoolExecutor(1) as pool:
        stuck = pool.submit(api, "PUT", "/v1/disks/a", bodies["a"])
        wait_for(lambda: fault.calls, "the call to hang")
        assert api("PUT", "/v1/disks/old", bodies["old"]).status_code == 200
        assert api("PUT", "/v1/weights", [{"role": "eng", "weight": 2}]).status_code == 200
        monkeypatch.setattr("nodemanager.actors.system.INSPECT_SECONDS", 0.05)
        behind = api("PUT", "/v1/disks/b", bodies["b"])
        assert behind.status_code == 503 and "nothing was changed" in behind.text
        fault.lift()
        assert stuck.result().status_code == 201
    assert list(api.fleet.disks()) == ["old", "a"]


def test_imports_go_on_after_a_bug_in_asking_the_cloud(api, running, monkeypatch):
    body = {"volume_id": running.add_volume()}
    struck = []

    def find(inspector, _):
        struck.append(inspector.actor_ref)
        raise ZeroDivisionError

    with monkeypatch.context() as patch:
        patch.setattr("nodemanager.actors.system.INSPECT_SECONDS", 0.2)
        patch.setattr("nodemanager.actors.inspector.Inspector._find", find)
        assert api("PUT", "/v1/disks/ref", body).status_code == 503
    # The caller may give up before the actor has ended, and what is sent to it until then gets no answer.
    wait_for(lambda: running.fleet._actors["inspector"] not in struck, "another actor to take over")
    assert api("PUT", "/v1/disks/ref", body).status_code == 201


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        *(("volume_id", bad, "like vol-") for bad in ("snap-0123456789abcdef0", "vol-", "vol-0123456789abcdef0\n", 7)),
        ("snapshot_id", "vol-0123456789abcdef0", "like snap-"),
        ("name", "other", "differs from the name in the path"),
        ("role", "eng/", "single slashes"),
        ("profile", "", "empty"),
        *(("mode", bad, "mount or block") for bad in ("format", ["mount"])),
        ("read_only", "perhaps", "true or false"),
        ("readonly", True, "did you mean read_only?"),
        ("shared_with", "ops", "a list"),
        *(("shared_with", [bad], "not a role") for bad in ("ops%", "%/a", "", "a\x1b")),
        ("shared_with", ["a"] * 101, "at most 100"),
        *(("mount_point", bad, "absolute path") for bad in ("data", "/my data", "/a;b", "/$(id)", "/é")),
        *(("mount_point", bad, "did you mean /data?") for bad in ("/data/", "//data", "/etc/../data", "/./data")),
        *(("mount_point", bad, "the system's") for bad in ("/etc", "/etc/cron.d", "/lib64", "/usr/local", "/run/a")),
        *(("mount_point", bad, "would hide") for bad in ("/", "/var", "/var/lib", "/home", "/root", "/tmp", "/disks")),
        *(("mount_point", f"/opt{bad}", "own scripts") for bad in ("", "/nodemanager-node", "/nodemanager-node/a")),
        ("mount_point", "/" + "a" * 200, "at most 200"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_a_bad_field_is_refused_before_the_cloud_is_asked(idle_api, field, value, cause):
    idle_api.fleet.inspect = pytest.fail
    problems = bad_fields(idle_api("PUT", "/v1/disks/ref", {**ABSENT, field: value}))
    assert list(problems) == [field] and cause in problems[field]


def test_a_disk_needs_a_plain_name_and_one_source(idle_api):
    for name in ("", "-a", ".a", "a/b", "a%20b", "a%0A", "a" * 65):
        assert list(bad_fields(idle_api("PUT", f"/v1/disks/{name}", ABSENT))) == ["name"]
    for body in ({}, {**ABSENT, "snapshot_id": "snap-0123456789abcdef0"}):
        assert "either volume_id or snapshot_id" in bad_fields(idle_api("PUT", "/v1/disks/ref", body))["body"]
    assert idle_api.get("/v1/disks")["disks"] == []


def test_a_folder_under_or_beside_the_systems_will_do(api, running):
    for number, path in enumerate(("/var/lib/db", "/home/shared", "/etcetera", "/data/usr", "/opt/nodemanager-nodes")):
        body = {"snapshot_id": running.add_snapshot(), "mount_point": path}
        assert api("PUT", f"/v1/disks/d{number}", body).json()["mount_point"] == path
