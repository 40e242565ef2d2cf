"""`nodemanager check`: is the config good, and what would each size launch?"""

from typing import Annotated

import typer

from nodemanager.cli.common import ConfigOption, JsonOption, print_json, say, warn


def check(
    config_path: ConfigOption,
    cloud: Annotated[
        bool, typer.Option("--cloud", help="Ask the cloud about the types, images and subnets, and cache its answer.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Validate the config and show its sizes, volumes and prices. Uses no network without --cloud."""
    from nodemanager.cli.size_table import print_sizes
    from nodemanager.config.reading import read_config
    from nodemanager.loading import load_offline, load_online
    from nodemanager.model.quantities import counted
    from nodemanager.model.shaping import shape_of
    from nodemanager.model.sizes import shape_json

    config = read_config(config_path)
    if cloud:
        from nodemanager.cloud.ec2.session import AwsSession

        loaded = load_online(config, AwsSession(config.settings.cloud))
    else:
        loaded = load_offline(config)
    sizes = loaded.setup.sizes
    if as_json:
        print_json({"sizes": [shape_json(shape_of(size)) for size in sizes], "warnings": list(loaded.warnings)})
        return
    print_sizes(sizes)
    say()
    for warning in loaded.warnings:
        warn(warning)
    say(f"{config.path} is valid: {counted(len(sizes), 'size')}, {counted(len(loaded.warnings), 'warning')}.")
