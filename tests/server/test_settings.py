"""Environment variables, and the rule for listening on a non-loopback address."""

import subprocess

import pytest

from mattestream.server.server import resolve_listen_address
from mattestream.settings import Settings, find_unknown_variables
from tests.servers import COMMAND, create_environment

SERVICE_LINKS = {
    "MATTESTREAM_PORT": "tcp://192.0.2.1:80",
    "MATTESTREAM_PORT_80_TCP": "tcp://192.0.2.1:80",
    "MATTESTREAM_PORT_80_TCP_ADDR": "192.0.2.1",
    "MATTESTREAM_SERVICE_HOST": "192.0.2.1",
    "MATTESTREAM_SERVICE_PORT_HTTP": "80",
    "MATTESTREAM_CANARY_PORT": "tcp://192.0.2.2:80",
    "MATTESTREAM_CANARY_SERVICE_PORT": "80",
}


@pytest.mark.parametrize(
    ("host", "variables", "expected_text"),
    [
        ("0.0.0.0", {}, "MATTESTREAM_ALLOW_ANONYMOUS"),
        ("::", {"api_key": ""}, "unset or empty"),
        ("0", {"allow_anonymous": "false"}, "not a loopback address"),
        ("0.0.0.0", {"apikey": "s3cret"}, "MATTESTREAM_APIKEY is not a setting"),
        ("127.0.0.1", {"api_key": " \n"}, "MATTESTREAM_API_KEY"),
    ],
)
def test_server_does_not_start_without_usable_key(host, variables, expected_text):
    command = [*COMMAND, "serve", "--host", host, "--port", "0"]
    process = subprocess.run(command, env=create_environment(**variables), capture_output=True, text=True, timeout=60)
    assert process.returncode == 1
    assert expected_text in process.stderr
    assert "s3cret" not in process.stderr


@pytest.mark.parametrize(
    ("settings", "expected_address"),
    [
        ({"host": "localhost"}, "127.0.0.1"),
        ({"host": "::1"}, "::1"),
        ({"host": "0.0.0.0", "api_key": "key"}, "0.0.0.0"),
        ({"host": "0.0.0.0", "allow_anonymous": True}, "0.0.0.0"),
    ],
)
def test_permitted_listen_addresses(settings, expected_address):
    assert resolve_listen_address(Settings(**settings))[1][:2] == (expected_address, 8000)


def test_keywords_override_variables_without_listening_rule(monkeypatch):
    for name, value in {"HOST": "0.0.0.0", "WORKERS": "3", "MAX_VIDEOS": "", "CACHE_BYTES": "1MiB"}.items():
        monkeypatch.setenv(f"MATTESTREAM_{name}", value)
    settings = Settings(workers=5)
    assert (settings.host, settings.workers, settings.max_videos, settings.cache_bytes) == ("0.0.0.0", 5, 8, 1 << 20)


def test_kubernetes_service_links_are_ignored(monkeypatch):
    for name, value in (SERVICE_LINKS | {"MATTESTREAM_HTTP_PORT": "80"}).items():
        monkeypatch.setenv(name, value)
    assert (Settings().port, find_unknown_variables()) == (8000, ["MATTESTREAM_HTTP_PORT"])
