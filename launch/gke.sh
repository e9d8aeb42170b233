#!/usr/bin/env bash
# Runs ttig on a GKE TPU node pool, as the JobSet of launch/jobset.yaml.
#
#   launch/gke.sh [--dry-run] TTIG_ARGUMENTS...
#
#   JOB, IMAGE       required: the JobSet's name, and an image built from launch/Dockerfile
#   ACCELERATOR      tpu-v5-lite-podslice
#   TOPOLOGY         4x8
#   CHIPS_PER_HOST   4
#   SERVICE_ACCOUNT  default; it must be allowed to write to the bucket
#   RESTARTS         20
set -euo pipefail
# shellcheck source=launch/common.sh
source "$(dirname "$0")/common.sh"
(($#)) || usage
: "${JOB:?names the JobSet}" "${IMAGE:?names the container image}"

# Each value goes in as JSON, which YAML reads as data. Kubernetes would expand $(NAME) in an argument, but not $$(NAME).
manifest=$(python3 - "$(dirname "$0")/jobset.yaml" "$@" --distributed <<'END'
import json, math, os, pathlib, string, sys

setting = os.environ.get
topology, chips = setting("TOPOLOGY", "4x8"), int(setting("CHIPS_PER_HOST", 4))
values = {
    "name": setting("JOB"),
    "image": setting("IMAGE"),
    "accelerator": setting("ACCELERATOR", "tpu-v5-lite-podslice"),
    "topology": topology,
    "chips": chips,
    "hosts": math.ceil(math.prod(map(int, topology.split("x"))) / chips),
    "service_account": setting("SERVICE_ACCOUNT", "default"),
    "restarts": int(setting("RESTARTS", 20)),
    "arguments": [argument.replace("$", "$$") for argument in sys.argv[2:]],
}
template = string.Template(pathlib.Path(sys.argv[1]).read_text())
print(template.substitute({key: json.dumps(value, ensure_ascii=False) for key, value in values.items()}))
END
)
run_with_input "$manifest" kubectl create --filename=-
