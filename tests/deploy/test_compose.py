"""The compose files, as `docker-compose config` resolves them."""

import json
import shutil
import subprocess

import pytest
import yaml

from mattestream.server.server import resolve_listen_address
from mattestream.settings import Settings
from tests.deploy.balancer import run_balancer
from tests.deploy.programs import DEPLOY, output, run
from tests.servers import Server

STACKS = ["compose.yaml", "compose.ascend.yaml", "compose.chips.yaml", "compose.cuda.yaml"]


@pytest.fixture
def directory(tmp_path):
    """A copy without the developer's own .env, and with a file for two chips."""
    copy = shutil.copytree(DEPLOY, tmp_path / "deploy", ignore=shutil.ignore_patterns(".env"))
    chips = subprocess.check_output([DEPLOY / "replica-per-chip.sh", "/dev/davinci0", "/dev/davinci3"], text=True)
    (copy / "compose.chips.yaml").write_text(chips)
    return copy


def config(directory, *files):
    return "docker-compose", *(f"--file={directory / file}" for file in files), "config", "--format=json"


def resolve(directory, *files):
    """The proxy, and a list of the replicas."""
    services = json.loads(output(*config(directory, *files)))["services"]
    del services["database"]
    return services.pop("proxy"), list(services.values())


@pytest.mark.parametrize("stack", STACKS)
def test_a_stack_is_published_on_loopback_only(directory, stack):
    proxy, servers = resolve(directory, stack)
    assert [port["host_ip"] for port in proxy["ports"]] == ["127.0.0.1"]
    assert proxy["environment"]["HAS_API_KEY"] == ""
    for server in servers:
        assert "ports" not in server
        assert server["networks"]["default"]["aliases"] == ["replica"]


@pytest.mark.parametrize("stack", STACKS)
def test_a_public_stack_needs_a_key(directory, stack):
    for env in ({}, {"MATTESTREAM_API_KEY": ""}):
        rejected = run(*config(directory, stack, "compose.public.yaml"), env=env)
        assert rejected.returncode != 0
        assert "needs an API key" in rejected.stderr

    (directory / ".env").write_text("MATTESTREAM_API_KEY=secret\n")
    proxy, servers = resolve(directory, stack, "compose.public.yaml")
    assert [port.get("host_ip") for port in proxy["ports"]] == [None]
    assert proxy["environment"]["HAS_API_KEY"] == "yes"
    assert {server["environment"]["MATTESTREAM_API_KEY"] for server in servers} == {"secret"}


@pytest.mark.parametrize("stack", STACKS)
def test_replica_can_listen_without_key(directory, stack, monkeypatch):
    (directory / ".env").write_text("MATTESTREAM_ALLOWED_HOSTS=matte.test\n")
    proxy, (server, *_) = resolve(directory, stack)
    for name, value in server["environment"].items():
        monkeypatch.setenv(name, value)
    settings = Settings(host="0.0.0.0")
    assert resolve_listen_address(settings)[1] == ("0.0.0.0", 8000)
    assert (settings.allowed_hosts, proxy["environment"]["HAS_ALLOWED_HOSTS"]) == (["matte.test"], "yes")


@pytest.mark.parametrize("stack", [*STACKS, "compose.cuda.yaml"])
def test_replicas_share_jobs(directory, stack):
    services = json.loads(output(*config(directory, stack)))["services"]
    database, _ = services.pop("database"), services.pop("proxy")
    assert database["network_mode"] == "none"
    for server in services.values():
        mounts, variables = {each["target"]: each.get("source") for each in server["volumes"]}, server["environment"]
        assert mounts[variables["MATTESTREAM_DATA_DIRECTORY"]] == "jobs"
        socket_directory = variables["MATTESTREAM_DATABASE_URL"].partition("?host=")[2]
        assert (mounts[socket_directory], socket_directory) in [(v["source"], v["target"]) for v in database["volumes"]]


def test_proxy_forwards_allowed_hosts():
    with Server(allowed_hosts="matte.test") as server, run_balancer(server, HAS_ALLOWED_HOSTS="yes") as balancer:
        for host, expected_status in (("matte.test", 200), ("other.test", 403)):
            response = balancer.http.get("/v1/devices", headers={"Host": host, "Origin": f"http://{host}"})
            assert response.status_code == expected_status


def test_each_chip_gets_one_replica(directory):
    _, servers = resolve(directory, "compose.chips.yaml")
    shared = {"/dev/davinci_manager", "/dev/devmm_svm", "/dev/hisi_hdc"}
    nodes = [{device["source"] for device in server["devices"]} for server in servers]
    assert nodes == [shared | {"/dev/davinci0"}, shared | {"/dev/davinci3"}]
    assert {server["environment"]["MATTESTREAM_DEVICE"] for server in servers} == {"ascend"}


def test_ascend_replica_sees_only_its_chips(directory):
    command = [DEPLOY / "replica-per-chip.sh", "--pool", "/dev/davinci1", "/dev/davinci2"]
    (directory / "compose.pool.yaml").write_bytes(subprocess.check_output(command))
    for stack, expected in (("compose.ascend.yaml", ["0"]), ("compose.pool.yaml", ["1", "2"])):
        _, (server,) = resolve(directory, stack)
        indices = [device["source"].removeprefix("/dev/davinci") for device in server["devices"]]
        assert sorted(filter(str.isdigit, indices)) == expected
        volumes = {volume["target"]: volume.get("source") for volume in server["volumes"]}
        assert "/dev" not in volumes
        assert volumes[server["environment"]["ASCEND_CACHE_PATH"]] == "compiled-models"


def test_grace_period_exceeds_drain_timeout():
    server = yaml.safe_load((DEPLOY / "parts.yaml").read_text())["services"]["cpu"]
    drain = server["environment"]["MATTESTREAM_DRAIN_DELAY"] + Settings.model_fields["drain_timeout"].default
    assert int(server["stop_grace_period"].removesuffix("s")) > drain


@pytest.mark.parametrize("stack", STACKS)
def test_replicas_that_share_a_host_have_one_process_each(directory, stack):
    assert {server["environment"]["MATTESTREAM_PROCESSES"] for server in resolve(directory, stack)[1]} == {"1"}
