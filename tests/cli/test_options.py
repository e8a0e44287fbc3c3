"""A refused option is named as the user wrote it."""

import pytest


@pytest.mark.parametrize(
    ("arguments", "start"),
    [
        ("run p.plan --max-in-flight 0", "`--max-in-flight` must be"),
        ("run p.plan --run-id=", "`--run-id` must be"),
        ("resume r --grace -1", "`--grace` must be a number of seconds from 0 up"),
        ("ask goal --max-replans -1", "`--max-replans` must be"),
        ("runs --engine temporal --temporal-address=", "`--temporal-address` must be"),
        ("resolve r c --retry --fail", "Give exactly one of `--result`, `--retry`, `--fail` and `--from`."),
        ("ask goal --config c.toml", "In `c.toml`, `agent.max_replans` must be"),
    ],
)
def test_an_option_is_named_as_it_was_written(cli, arguments, start):
    cli.write("p.plan", "step a = 1")
    cli.write("c.toml", "[agent]\nmax_replans = 5000")
    (error,) = cli.json(*arguments.split())["errors"]
    assert error["message"].startswith(start)
