"""Install an environment.yml into a folder with py-rattler, so that no conda is needed."""

import asyncio
import os
import sys
from pathlib import Path

import yaml
from rattler import VirtualPackage, VirtualPackageOverrides, install, solve


async def create(environment_file: Path, prefix: Path) -> None:
    environment = yaml.safe_load(environment_file.read_bytes())
    channels = [name for name in environment["channels"] if name != "nodefaults"]
    machine = VirtualPackage.detect(VirtualPackageOverrides.from_env())
    packages = await solve(channels, environment["dependencies"], virtual_packages=machine)
    await install(packages, target_prefix=prefix.absolute(), show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(create(Path(sys.argv[1]), Path(sys.argv[2])))
    os._exit(0)  # rattler's threads can crash Python as it shuts down, which would stop make.
