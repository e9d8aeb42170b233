"""The launchers, against stand-ins for gcloud, sbatch and kubectl. The stand-ins run what they are sent."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml

LAUNCH = Path(__file__).parents[2] / "launch"
ARGUMENTS = ["train", "--workdir", 'it\'s  a "run"; touch pwned $(touch pwned) `touch pwned` $HOME *\nEND\n☃ 😀', ""]

PREAMBLE = f"""#!{sys.executable}
import json, os, pathlib, shutil, subprocess, sys, time
root, name, args = pathlib.Path(os.environ["STAND_IN"]), pathlib.Path(sys.argv[0]).name, sys.argv[1:]
with open(root / "calls", "a") as calls:
    print(json.dumps([name, *args]), file=calls)
"""
STAND_INS = {
    # Each run takes the next outcome: an exit status, and the state in which it leaves the slice.
    "ttig": """
outcome, _, rest = (root / "outcomes").read_text().partition(",")
(root / "outcomes").write_text(rest)
print("training on", os.environ.get("CUDA_VISIBLE_DEVICES"), os.environ.get("JAX_COMPILATION_CACHE_DIR"), flush=True)
time.sleep(60 * (outcome == "hang"))
status, _, state = outcome.partition(" ")
if state:
    (root / "state").write_text(state)
sys.exit(int(status or 0))
""",
    "gcloud": """
verb, state = args[3], root / "state"
if verb == "create":
    if (root / "no_capacity").exists():
        (root / "no_capacity").unlink()
        sys.exit(1)
    state.write_text("READY")
    (root / "worker/ttig/.venv").mkdir(parents=True)
    (root / "worker/ttig/.venv/bin").symlink_to(root / "bin")
elif verb == "delete":
    state.unlink()
    shutil.rmtree(root / "worker")
elif verb == "list":
    print("slice-2\\tPREEMPTED" + ("\\nslice\\t" + state.read_text() if state.exists() else ""))
elif verb == "scp":
    assert "--quiet" in args and os.environ.get("SSH_AUTH_SOCK") and (root / "agent").read_text()
    shutil.copy(args[4], root / "worker" / args[5].partition(":")[2])
elif verb == "ssh":
    command = next(arg for arg in args if arg.startswith("--command=")).partition("=")[2]
    os.chdir(root / "worker")
    os.execvp("bash", ["bash", "-c", "python3() { :; }; export -f python3; " + command])  # Installs nothing.
""",
    "ssh-keygen": "pathlib.Path(args[-1]).write_text('key')",
    "ssh-agent": """
(root / "agent").write_text("") if args == ["-s"] else (root / "agent").unlink()
print("export SSH_AUTH_SOCK=stand-in")
""",
    "ssh-add": """
if args[0] == "-T" or pathlib.Path(args[-1]).read_text() == "locked":
    sys.exit(1)
(root / "agent").write_text("key")
""",
    "sbatch": "os.execvpe('bash', ['bash', '-c', sys.stdin.read()], os.environ | {'SLURM_JOB_ID': '7'})",
    "srun": "os.execvp('ttig', args[args.index('ttig'):])",
    "scontrol": "",
    "kubectl": "(root / 'manifest').write_text(sys.stdin.read())",
}


class Cloud:
    def __init__(self, root):
        self.root = root
        (root / "bin").mkdir()
        for name, body in STAND_INS.items():
            (root / "bin" / name).write_text(PREAMBLE + body)
            (root / "bin" / name).chmod(0o755)
        (root / "calls").touch()
        self.expect("")

    def expect(self, outcomes):
        (self.root / "outcomes").write_text(outcomes)

    def start(self, script, *args, **settings):
        env = {"PATH": f"{self.root / 'bin'}:{os.environ['PATH']}", "STAND_IN": str(self.root), "RETRY_SECONDS": "0"}
        env["HOME"] = str(self.root)
        env |= {"TPU_NAME": "slice", "ZONE": "zone", "JOB": "job", "IMAGE": "image", "LC_ALL": "C.UTF-8"} | settings
        return subprocess.Popen(
            [LAUNCH / script, *args], env=env, cwd=self.root, stdout=subprocess.PIPE, text=True, start_new_session=True
        )

    def launch(self, *args, status=0, **settings):
        process = self.start(*args, **settings)
        output, _ = process.communicate(timeout=60)
        assert process.returncode == status
        assert not list(self.root.rglob("pwned"))
        return output

    def calls(self, program):
        lines = map(json.loads, (self.root / "calls").read_text().splitlines())
        return [args for name, *args in lines if name == program]

    def verbs(self):
        return " ".join(args[3] for args in self.calls("gcloud") if args[3] != "list")


@pytest.fixture
def cloud(tmp_path):
    return Cloud(tmp_path)


def test_a_preempted_slice_is_made_again_and_the_command_arrives_as_typed(cloud):
    cloud.expect("143 PREEMPTED,75,0")
    (cloud.root / "no_capacity").touch()
    output = cloud.launch("tpu.sh", "supervise", *ARGUMENTS, XLA_CACHE="cache folder")
    assert cloud.verbs() == "create create scp ssh ssh delete create scp ssh ssh scp ssh ssh"
    assert cloud.calls("ttig") == [[*ARGUMENTS, "--distributed"]] * 3
    assert output.count("training on None cache folder") == 3
    assert "--spot" in cloud.calls("gcloud")[1]
    assert (cloud.root / "worker/ttig/configs/coco.py").exists()


@pytest.mark.parametrize(("outcomes", "status", "runs"), [("1", 1, 1), ("143", 143, 1), ("134,134,134,134", 134, 3)])
def test_a_failure_on_a_healthy_slice_is_not_retried_for_ever(cloud, outcomes, status, runs):
    cloud.expect(outcomes)
    cloud.launch("tpu.sh", "supervise", "train", status=status)
    assert len(cloud.calls("ttig")) == runs


def test_a_job_outlives_its_connection_and_can_be_stopped(cloud):
    cloud.expect("hang")
    cloud.launch("tpu.sh", "create", SPOT="false")
    cloud.launch("tpu.sh", "setup")
    with cloud.start("tpu.sh", "run", "train") as first:
        assert "training" in first.stdout.readline()
        os.killpg(first.pid, signal.SIGHUP)
    cloud.launch("tpu.sh", "run", "evaluate", status=1)
    with cloud.start("tpu.sh", "run", "train") as second:
        assert "training" in second.stdout.readline()
        cloud.launch("tpu.sh", "stop")
        assert second.wait(30) == 143
    assert len(cloud.calls("ttig")) == 1
    assert "--spot" not in cloud.calls("gcloud")[0]


@pytest.mark.parametrize(("status", "requeued"), [(0, []), (1, []), (143, [["requeue", "7"]])])
def test_slurm_requeues_only_a_job_that_saved_and_stopped(cloud, status, requeued):
    cloud.expect(str(status))
    cloud.launch("slurm.sh", *ARGUMENTS, NODES="3", GPUS_PER_NODE="4", status=status)
    assert {"--nodes=3", "--ntasks-per-node=4", "--gpus-per-node=4"} <= set(cloud.calls("sbatch")[0])
    assert cloud.calls("ttig") == [[*ARGUMENTS, "--distributed"]]
    assert cloud.calls("scontrol") == requeued


def test_the_jobset_has_a_pod_for_each_host(cloud):
    cloud.launch("gke.sh", *ARGUMENTS, TOPOLOGY="2x4x4", IMAGE="a: b # c")
    job = yaml.safe_load((cloud.root / "manifest").read_text())["spec"]["replicatedJobs"][0]["template"]["spec"]
    (container,) = job["template"]["spec"]["containers"]
    assert (job["parallelism"], job["completions"], container["resources"]["limits"]["google.com/tpu"]) == (8, 8, 4)
    assert container["image"] == "a: b # c"
    assert container["args"] == [argument.replace("$", "$$") for argument in [*ARGUMENTS, "--distributed"]]


def test_a_local_job_runs_in_the_background(cloud):
    cloud.launch("local.sh", *ARGUMENTS, GPUS="2,3")
    deadline = time.monotonic() + 30
    while "training on 2,3" not in (cloud.root / "ttig-train.log").read_text():
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert cloud.calls("ttig") == [ARGUMENTS]


@pytest.mark.parametrize("command", [["tpu.sh", "supervise"], ["slurm.sh"], ["gke.sh"], ["local.sh"]])
def test_a_dry_run_prints_its_commands_and_runs_none(cloud, command):
    output = cloud.launch(command[0], "--dry-run", *command[1:], *ARGUMENTS)
    assert "--workdir" in output
    assert subprocess.run(["bash", "-n"], input=output, text=True).returncode == 0
    assert (cloud.root / "calls").read_text() == ""


def test_setup_never_prompts_for_gclouds_key_and_leaves_no_agent(cloud):
    cloud.launch("tpu.sh", "create")
    cloud.launch("tpu.sh", "setup")
    (cloud.root / ".ssh/google_compute_engine").write_text("locked")
    cloud.launch("tpu.sh", "setup", status=1)
    assert cloud.verbs() == "create scp ssh"
    assert len(cloud.calls("ssh-keygen")) == 1
    assert not (cloud.root / "agent").exists()
