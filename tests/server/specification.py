"""Writes openapi.yaml from the app: `make openapi`."""

import yaml

from mattestream.server.app import create_routes
from tests.needs import ROOT

PATH = ROOT / "openapi.yaml"


class _NoAliases(yaml.SafeDumper):
    def ignore_aliases(self, data):
        return True


def generate_yaml():
    return yaml.dump(create_routes().openapi(), Dumper=_NoAliases, sort_keys=False, width=120)


if __name__ == "__main__":
    PATH.write_text(generate_yaml())
