"""The manifests, given to a real API server. It has no nodes, so no pod runs."""

import json
import secrets

import pytest
import yaml

from mattestream.settings import Settings
from tests.deploy.programs import DEPLOY, free_port, output, run, running
from tests.servers import wait_until

MANIFESTS = DEPLOY / "kubernetes"


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    """The start of a command line that reaches the API server."""
    directory, token, port = tmp_path_factory.mktemp("cluster"), secrets.token_hex(), free_port()
    store, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    (directory / "tokens").write_text(f"{token},admin,admin,system:masters\n")
    output("openssl", "genrsa", "-out", directory / "key", "2048")
    etcd = f"""--data-dir={directory}/etcd --listen-client-urls={store} --advertise-client-urls={store}
        --listen-peer-urls={peer} --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}"""
    api_server = f"""--etcd-servers={store} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port}
        --endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24 --cert-dir={directory}
        --token-auth-file={directory}/tokens --service-account-issuer=https://127.0.0.1
        --service-account-key-file={directory}/key --service-account-signing-key-file={directory}/key"""
    command = f"""kubectl --server=https://127.0.0.1:{port} --certificate-authority={directory}/apiserver.crt
        --token={token} --kubeconfig=/dev/null --cache-dir={directory}/cache --warnings-as-errors""".split()
    with running("etcd", *etcd.split()), running("kube-apiserver", *api_server.split()) as process:
        wait_until(lambda: process.poll() is not None or run(*command, "get", "--raw=/readyz").returncode == 0, 180)
        yield command


@pytest.fixture(scope="module", params=["cpu", "ascend"])
def device(request):
    return request.param


@pytest.fixture(scope="module")
def stored(kubectl, device):
    """Each object by its kind and name suffix, from a namespace with the strictest usable pod security profile."""
    output(*kubectl, "create", "namespace", device)
    profile = "restricted" if device == "cpu" else "privileged"  # the Ascend driver is a hostPath volume
    output(*kubectl, "label", "namespace", device, f"pod-security.kubernetes.io/warn={profile}")
    applied = output(*kubectl, "apply", "-n", device, "--validate=strict", "-k", MANIFESTS / device, "-o", "json")
    items = json.loads(applied)["items"]
    return {item["kind"] + item["metadata"]["name"].removeprefix("mattestream"): item for item in items}


@pytest.fixture
def pod(stored):
    return stored["Deployment"]["spec"]["template"]["spec"]


def variables(pod):
    return {each["name"]: each.get("value") for each in pod["containers"][0]["env"]}


def test_object_references_resolve(stored):
    labels = stored["Deployment"]["spec"]["template"]["metadata"]["labels"]
    assert stored["Service"]["spec"]["selector"] == labels
    assert stored["PodDisruptionBudget"]["spec"]["selector"]["matchLabels"] == labels
    target = stored["HorizontalPodAutoscaler"]["spec"]["scaleTargetRef"]
    assert target["name"] == stored[target["kind"]]["metadata"]["name"]


def test_a_pod_gets_its_device(pod, device):
    (container,) = pod["containers"]
    assert (container["image"], variables(pod)["MATTESTREAM_DEVICE"]) == (f"mattestream:{device}", device)
    assert container["resources"]["limits"].get("huawei.com/Ascend310P") == {"cpu": None, "ascend": "1"}[device]


@pytest.mark.parametrize(("overlay", "expected_scheduler"), [("ascend", None), ("ascend-volcano", "volcano")])
def test_ascend_pod_mounts_the_driver_read_only(overlay, expected_scheduler):
    objects = yaml.safe_load_all(output("kubectl", "kustomize", MANIFESTS / overlay))
    deployments = {each["metadata"]["name"]: each for each in objects if each["kind"] == "Deployment"}
    pod = deployments["mattestream"]["spec"]["template"]["spec"]
    host_volumes = {volume["name"] for volume in pod["volumes"] if "hostPath" in volume}
    read_only = {mount["name"] for mount in pod["containers"][0]["volumeMounts"] if mount.get("readOnly")}
    assert host_volumes == read_only == {"driver", "driver-info"}
    assert pod.get("schedulerName") == expected_scheduler


def test_grace_period_exceeds_drain_timeout(pod):
    drain = float(variables(pod)["MATTESTREAM_DRAIN_DELAY"]) + Settings.model_fields["drain_timeout"].default
    assert pod["terminationGracePeriodSeconds"] > drain


def test_pods_share_jobs(stored, pod):
    mounts = {each["mountPath"]: each["name"] for each in pod["containers"][0]["volumeMounts"]}
    (volume,) = (
        each for each in pod["volumes"] if each["name"] == mounts[variables(pod)["MATTESTREAM_DATA_DIRECTORY"]]
    )
    claim, service = stored["PersistentVolumeClaim-jobs"], stored["Service-database"]
    assert volume["persistentVolumeClaim"]["claimName"] == claim["metadata"]["name"]
    assert claim["spec"]["accessModes"] == ["ReadWriteMany"]
    assert f"@{service['metadata']['name']}/" in variables(pod)["MATTESTREAM_DATABASE_URL"]
    labels = stored["StatefulSet-database"]["spec"]["template"]["metadata"]["labels"]
    assert service["spec"]["selector"] == labels != stored["Service"]["spec"]["selector"]


def test_pod_requires_api_key(pod):
    (key,) = (each for each in pod["containers"][0]["env"] if each["name"] == "MATTESTREAM_API_KEY")
    assert key["valueFrom"]["secretKeyRef"] == {"name": "mattestream", "key": "api-key"}
    assert "MATTESTREAM_ALLOW_ANONYMOUS" not in variables(pod)


def test_api_server_rejects_unknown_field(kubectl):
    manifests = output(*kubectl, "kustomize", MANIFESTS / "cpu").replace("readinessProbe", "readyProbe")
    rejected = run(*kubectl, "apply", "--validate=strict", "--dry-run=server", "-f", "-", input=manifests)
    assert rejected.returncode != 0
    assert "readyProbe" in rejected.stderr
