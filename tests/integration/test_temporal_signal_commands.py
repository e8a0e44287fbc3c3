"""The commands say the same of a run on Temporal as of a local one."""

from integration.temporal_cluster.fixtures import TOOLS, module_cluster

cluster = module_cluster()

PLAN = 'step p = publish(name: "a")\nstep w = wait "guest" as integer within "3d"\nstep s = sleep "1d"'


def test_a_run_is_approved_signalled_and_cancelled(cli, cluster):
    cluster.start_workers(1, "main", "--tools", TOOLS)
    flags = cluster.flags("main")
    cli("run", cli.write("p.plan", PLAN), "--tools", TOOLS, "--run-id", "r", "--scope", "t1", *flags)
    cli("approve", "r", "--by", "dana", "--note", "Fine.", *flags)
    waiting = cli("resume", "r", *flags)
    assert "pacc signal r guest JSON" in waiting.err and "Its time is up at" in waiting.err
    assert "Did you mean `guest`?" in cli("signal", "r", "gest", *flags).err
    assert "does not fit" in cli("signal", "r", "guest", "true", *flags).err
    assert "Delivered" in cli("signal", "r", "guest", "7", *flags).err
    assert [each["reason"] for each in cli.json("resume", "r", *flags)["waiting"]] == ["timer"]
    assert cli("cancel", "r", *flags).status == 0
    assert "was cancelled" in cli("resume", "r", *flags).err
    assert "was cancelled" in cli("replay", "r", *flags).err
    shown = cli("show", "r", *flags).out
    assert all(
        text in shown for text in ("r: cancelled", "Scope: t1", "dana", "Fine.", "received", "given up")
    )
    assert "not ended yet" not in shown
