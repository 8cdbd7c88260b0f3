import json

from kuberay_core.sim import Environment, NodePool, World
from tests.sim.test_world import cluster, job, play

POOL = "version: 2\nenvironment: {pools: [{name: gpu, nodes: %d, resources: {nvidia.com/gpu: 8}}]}"


def rows(result):
    return [" ".join(line.split()) for line in result.stdout.splitlines()]


def test_two_scenarios_run_the_same_jobs_side_by_side(cli, tmp_path):
    for name, nodes in (("two", 2), ("one", 1)):
        (tmp_path / f"{name}.yaml").write_text(POOL % nodes)
    jobs = "arrival,length,gpus\r\n0,583,8\r\n0,583,8\r\n".encode("utf-16")
    options = "--jobs", "-", "--csv", tmp_path / "out.csv", "--plot", tmp_path / "out.png"
    result = cli("simulate", tmp_path / "two.yaml", "--versus", tmp_path / "one.yaml", *options, given=jobs)
    assert {"two one", "worst 15s 10m10s"} <= set(rows(result))
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 5
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


def test_a_dump_is_asked_about_a_lost_node_and_a_new_job(cli, tmp_path):
    pool = NodePool(name="n", nodes=3, resources={"pods": 1})
    world = play(World.start([cluster()], environment=Environment(pools=[pool])), 30)
    (dump := tmp_path / "dump.json").write_text(json.dumps({"kind": "List", "items": list(world.objects)}))
    full = "0/3 nodes are available: 1 node(s) had untolerated taint(s), 2 Too many pods."
    assert f"RayCluster demo can never fit: {full}" in rows(cli("simulate", dump, "--lose-node", "n-1"))
    assert "there is no Node n1; there are n-0, n-1, n-2" in cli("simulate", dump, "--lose-node", "n1").stderr
    fits = rows(cli("simulate", dump, "-", given=job("HTTPMode")))
    assert "RayJob demo still waits: 0/3 nodes are available: 3 Too many pods." in fits


def test_seeds_give_a_trace_each(cli):
    traces = json.loads(cli("simulate", "min-replicas", "--seed", 4, "--seeds", 2, "-o", "json").stdout)
    assert {name: trace["seed"] for name, trace in traces.items()} == {"seed 4": 4, "seed 5": 5}


def test_the_loss_of_a_node_does_not_cut_a_long_job_short(cli, tmp_path):
    (pool := tmp_path / "pool.yaml").write_text(POOL % 2)
    long = job("HTTPMode")
    long["metadata"]["annotations"] = {"kuberay-core/sim-run": "2h"}
    assert "complete 1" in rows(cli("simulate", pool, "-", "--lose-node", "gpu-0", given=long))


def test_runs_of_one_name_each_keep_their_column(cli):
    again = ["--versus", "min-replicas"] * 3
    assert len(json.loads(cli("simulate", "min-replicas", *again, "-o", "json").stdout)) == 4


def test_the_table_shows_the_wait_of_a_job_that_never_started(cli, tmp_path):
    (pool := tmp_path / "pool.yaml").write_text(POOL % 1)
    jobs = b"arrival,length,gpus\n0,2h,8\n10m,1h,8\n"
    table = rows(cli("simulate", pool, "--jobs", "-", "--until", "1h", given=jobs))
    assert {"worst 15s", "Longest wait with no start 50m"} <= set(table)
