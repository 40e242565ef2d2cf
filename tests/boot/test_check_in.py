"""A real guest's reports, and what it does with the replies."""

import ssl
import subprocess

import pytest

from nodemanager.model.quantities import GIB
from nodemanager.model.reports import REPORT_PATH
from tests.boot.guest import HOST_ADDRESS, HOST_URL
from tests.boot.launches import TOKEN, disks_for, shape_with, user_data

pytestmark = [pytest.mark.boot, pytest.mark.timeout(900)]


def listing(*names):
    return lambda report: report["directories"] == list(names)


def test_a_node_reports_until_heard_and_keeps_request_directories_as_told(guest, listener):
    shape = shape_with(2)
    guest.plug(*disks_for(guest, shape))
    listener.status, listener.reply = 503, "make refused\n"
    guest.run_user_data(user_data(shape, node_url=HOST_URL), "i-heard")

    listener.next_report()
    report = listener.next_report()
    assert (report["instance_id"], report["ok"], report["directories"]) == ("i-heard", True, [])
    assert report["scratch_bytes"] >= 2 * GIB > report["ram_bytes"] > GIB / 2
    assert report["path"] == REPORT_PATH
    assert report["headers"]["Authorization"] == f"Bearer {TOKEN}"
    assert report["headers"]["Accept"] == "text/plain"

    listener.reply = "make a\nmake ../out\nmake $(reboot)\nmake c d\nremove ..\nremove *\ndance\n\nmake b.1"
    listener.status = 200
    listener.next_report(listing("a", "b.1"))
    assert guest.run("ls /scratch") == "requests"

    guest.run("""
        mkdir /scratch/precious; echo data >/scratch/precious/file; cd /scratch/requests/a
        setpriv --reuid job sh -ec 'mkdir mounted; touch junk; ln -s /scratch/precious link; ! mv ../a ../moved'
        mount --bind /scratch/precious mounted""")
    listener.reply = "remove a\n"
    guest.wait_until("[[ $(ls /scratch/requests/a) == mounted ]]")
    assert listener.next_report()["directories"] == ["a", "b.1"]
    guest.run("umount /scratch/requests/a/mounted")
    listener.next_report(listing("b.1"))
    assert guest.run("cat /scratch/precious/file") == "data"

    guest.run("umount --lazy /scratch")
    listener.reply = "make c\n"
    assert "no longer mounted" in listener.next_report(lambda report: not report["ok"])["message"]
    assert listener.next_report()["directories"] == []


def test_a_failure_arrives_as_text_of_limited_length(guest, listener):
    mount_point = '/proc/"\\é\n$(reboot)' + "/x" * 600
    shape = shape_with(2)
    guest.plug(*disks_for(guest, shape))
    guest.run_user_data(user_data(shape, node_url=HOST_URL, mount_point=mount_point), "i-text")

    report = listener.next_report()

    assert not report["ok"]
    assert '/proc/"\\' in report["message"]
    assert len(report["message"]) <= 1000


def test_a_private_authority_is_trusted_only_when_given(guest, listener, tmp_path, monkeypatch):
    command = f"openssl req -x509 -newkey ed25519 -nodes -subj /CN=head -addext subjectAltName=IP:{HOST_ADDRESS}"
    subprocess.run([*command.split(), "-keyout", "key", "-out", "cert"], cwd=tmp_path, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    monkeypatch.setattr(listener, "tls", tls)
    guest.run(f"date -s @{int((tmp_path / 'cert').stat().st_mtime) + 1}")  # a slow guest's clock lags
    url = f"https://{HOST_ADDRESS}:80"

    guest.run_user_data(user_data(shape_with(0), node_url=url), "i-wary")
    guest.wait_until("journalctl -u nodemanager-report | grep -q certificate")
    guest.run_user_data(user_data(shape_with(0), node_url=url, node_ca=(tmp_path / "cert").read_text()), "i-trusting")

    assert listener.next_report()["instance_id"] == "i-trusting"
    assert not any(report["instance_id"] == "i-wary" for report in listener.reports)
